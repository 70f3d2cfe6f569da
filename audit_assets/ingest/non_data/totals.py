"""Whether a row that looks like a total is one, by the sums of the rows above it."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum

from audit_assets.ingest.formats.records import Record
from audit_assets.ingest.non_data import patterns
from audit_assets.ingest.values.cells import ErrorCell, drop_blanks
from audit_assets.ingest.values.columns import ColumnReader
from audit_assets.ingest.values.numbers import read_number


class RowKind(Enum):
    """A bad row's verdict is its problem."""

    TOTALS = "totals"
    DATA = "data"
    DOUBTFUL = "might be a subtotal or data"
    WRONG = "looks like a totals row, but is not the sum of the rows above"


@dataclass(frozen=True)
class RowSums:
    """The loaded rows between two rows of a file."""

    rows: int
    sums: Sequence[Decimal]
    """One for each declared column; zero unless it is numeric."""

    def __add__(self, other: "RowSums") -> "RowSums":
        sums = [mine + theirs for mine, theirs in zip(self.sums, other.sums, strict=True)]
        return RowSums(self.rows + other.rows, sums)

    def is_totalled_by(self, column: int, readings: Set[Decimal]) -> bool:
        # A sum of doubles depends on their order.
        return self.rows > 0 and any(
            abs(self.sums[column] - figure) <= abs(figure) * Decimal("1e-12") for figure in readings
        )


@dataclass(frozen=True)
class ColumnProfile:
    """What a file's ordinary rows have in common, by position."""

    ids: Set[int]
    """The columns that hold nothing but codes, where words are out of place."""
    filled: Set[int]


def has_words(record: Record) -> bool:
    """Whether anything but figures follows the row's label."""
    _, *rest = drop_blanks(record.cells).items()
    return not all(
        isinstance(record.cells[at], ErrorCell)
        or read_number(text)[0]
        or patterns.COUNTED.fullmatch(text)
        for at, text in rest
    )


class TotalsClassifier:
    """Goes down one file, judging its possible totals in order."""

    def __init__(self, columns: Sequence[ColumnReader], usual: ColumnProfile) -> None:
        self._columns, self._profile = columns, usual
        self._above = self._section = self._nothing = RowSums(0, [Decimal(0)] * len(columns))
        self._were_data: set[str] = set()
        """Labels that have turned out to be values, which no later sum can undo."""

    def add(self, stretch: RowSums) -> None:
        self._above += stretch
        self._section += stretch

    def judge(self, record: Record, label: str, *, is_last: bool, has_gaps: bool) -> RowKind:
        values = drop_blanks(record.cells)
        figures = {
            number: readings
            for number, at in enumerate(record.layout.positions)
            if at is not None and at in values and self._columns[number].is_numeric
            if (readings := set(read_number(values[at])[0].values()))
        }
        if not label:
            verdict = self._by_sums_alone(label, figures, is_last and self._lacks_id(values))
        elif has_words(record):
            verdict = RowKind.DOUBTFUL if self._adds_up(figures) else RowKind.DATA
        elif patterns.TOTALS_LABEL.fullmatch(label) or patterns.FREE_LABEL.match(label):
            verdict = self._by_label(record, values, figures, is_last)
        else:
            verdict = self._by_sums_alone(label, figures, may_be_totals=False)
        if verdict is RowKind.DATA:
            self._were_data.add(label)
            own = [figures.get(number, set()) for number in range(len(self._columns))]
            self.add(RowSums(1, [min(one) if len(one) == 1 else Decimal(0) for one in own]))
        else:
            self._section = self._nothing
        # Without the rows that were set aside, no sum can come out right.
        return RowKind.TOTALS if verdict is RowKind.WRONG and is_last and has_gaps else verdict

    def _by_label(
        self,
        record: Record,
        values: dict[int, str],
        figures: dict[int, set[Decimal]],
        is_last: bool,
    ) -> RowKind:
        (label_at, label), *_ = values.items()
        positions = zip(record.layout.positions, self._columns, strict=True)
        bound = {at: column for at, column in positions if at is not None}
        worded = {at for at, column in bound.items() if not column.is_numeric} - {label_at}
        could_be_a_value = label_at not in bound or bound[label_at].type.name == "text"
        if could_be_a_value and label_at not in self._profile.ids and not record.problem:
            texts = (values[at] for at in worded & values.keys())
            has_own_id = any(text.isdigit() and not self._is_count(text) for text in texts)
            if has_own_id or worded & self._profile.filled <= values.keys():
                verdict = self._by_sums_alone(label, figures, is_last and not has_own_id)
                is_in_doubt = is_last and label not in self._were_data and self._adds_up(figures)
                return RowKind.DOUBTFUL if verdict is RowKind.DATA and is_in_doubt else verdict
        is_count = patterns.COUNT_LABEL.match(label) and any(map(self._is_count, values.values()))
        is_nil = not self._above.rows and not any(map(any, figures.values()))
        is_right = not figures or is_count or is_nil or self._adds_up(figures)
        return RowKind.TOTALS if is_right else RowKind.WRONG

    def _by_sums_alone(
        self, label: str, figures: dict[int, set[Decimal]], may_be_totals: bool
    ) -> RowKind:
        """The proof must be full: every figure, several rows, and not all zero."""
        is_sum = any(
            part.rows > 1
            and any(part.sums[number] for number in figures)
            and all(part.is_totalled_by(*figure) for figure in figures.items())
            for part in (self._above, self._section)
        )
        if not is_sum or (label in self._were_data and not may_be_totals):
            return RowKind.DATA
        is_sure = may_be_totals and label not in self._were_data
        return RowKind.TOTALS if is_sure else RowKind.DOUBTFUL

    def _adds_up(self, figures: dict[int, set[Decimal]]) -> bool:
        """Any figure will do, as others may be averages. A zero proves nothing beside them."""
        telling = [figure for figure in figures.items() if any(figure[1])] or figures.items()
        parts = (self._above, self._section)
        return any(part.is_totalled_by(*one) for one in telling for part in parts)

    def _is_count(self, text: str) -> bool:
        return text.replace(".", "").replace(",", "") in (
            str(self._above.rows),
            str(self._section.rows),
        )

    def _lacks_id(self, values: dict[int, str]) -> bool:
        return bool((self._profile.ids & self._profile.filled) - values.keys())
