"""Decides whether a row that looks like a total is one, by the sums of the rows above it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum

from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.records import Record
from audit_assets.ingest.non_data import patterns
from audit_assets.ingest.values.cells import ErrorCell, drop_blanks
from audit_assets.ingest.values.columns import ColumnReader
from audit_assets.ingest.values.numbers import read_number
from audit_assets.sql.quoting import literals, quote


class RowKind(Enum):
    """What a possible totals row is. The last two values are the messages that reject it."""

    TOTALS = "totals"
    DATA = "data"
    DOUBTFUL = "might be a subtotal or data"
    WRONG = "looks like a totals row, but is not the sum of the rows above"


@dataclass(frozen=True)
class RowSums:
    """The count and the column sums of the loaded rows between two lines of a file."""

    rows: int
    sums: Sequence[Decimal]
    """One for each declared column; zero unless it is numeric."""

    def __add__(self, other: "RowSums") -> "RowSums":
        sums = [mine + theirs for mine, theirs in zip(self.sums, other.sums, strict=True)]
        return RowSums(self.rows + other.rows, sums)

    def is_totalled_by(self, column: int, readings: Set[Decimal]) -> bool:
        # A sum of doubles depends on their order.
        return self.rows > 0 and any(
            abs(self.sums[column] - amount) <= abs(amount) * Decimal("1e-12") for amount in readings
        )


@dataclass(frozen=True)
class ColumnProfile:
    """What a file's ordinary rows have in common, by position."""

    ids: Set[int]
    """The columns that hold nothing but codes, where words are out of place."""
    filled: Set[int]


def sum_between_lines(
    con: DuckDBPyConnection,
    table: str,
    columns: Sequence[ColumnReader],
    lines: Mapping[int, Sequence[int]],
) -> dict[int, list[RowSums]]:
    """For each batch id, sum the table's rows before each of its lines, and after the last."""
    cuts = ", ".join(f"({batch_id}, [{literals(own)}])" for batch_id, own in lines.items())
    sums = [
        f"coalesce(sum(t.{quote(c.name)}), 0)::varchar" if c.is_numeric else "0" for c in columns
    ]
    empty = RowSums(0, [Decimal(0)] * len(columns))
    found = {batch_id: [empty] * (len(own) + 1) for batch_id, own in lines.items()}
    for batch_id, part, rows, *totals in con.execute(
        "select t._batch_id, len(list_filter(cuts.lines, lambda line: line < t._line)),"
        f" count(*), {', '.join(sums)} from {table} as t"
        f" join (values {cuts}) as cuts (id, lines) on t._batch_id = cuts.id group by all"
    ).fetchall():
        found[batch_id][part] = RowSums(rows, [Decimal(total) for total in totals])
    return found


def has_words(record: Record) -> bool:
    """Whether anything but amounts follows the row's label."""
    _, *rest = drop_blanks(record.cells).items()
    return not all(
        isinstance(record.cells[at], ErrorCell)
        or read_number(text)[0]
        or patterns.COUNTED.fullmatch(text)
        for at, text in rest
    )


class TotalsClassifier:
    """Classifies one file's possible totals in order, keeping the sums of the rows above."""

    def __init__(self, columns: Sequence[ColumnReader], usual: ColumnProfile) -> None:
        self._columns, self._profile = columns, usual
        self._above = self._section = self._nothing = RowSums(0, [Decimal(0)] * len(columns))
        self._were_data: set[str] = set()
        """Labels that have turned out to be values, which no later sum can undo."""

    def add(self, part: RowSums) -> None:
        self._above += part
        self._section += part

    def classify(self, record: Record, label: str, *, is_last: bool, has_gaps: bool) -> RowKind:
        values = drop_blanks(record.cells)
        amounts = {
            number: readings
            for number, at in enumerate(record.layout.positions)
            if at is not None and at in values and self._columns[number].is_numeric
            if (readings := set(read_number(values[at])[0].values()))
        }
        if not label:
            kind = self._classify_by_sums(label, amounts, is_last and self._lacks_id(values))
        elif has_words(record):
            kind = RowKind.DOUBTFUL if self._adds_up(amounts) else RowKind.DATA
        elif patterns.TOTALS_LABEL.fullmatch(label) or patterns.FREE_LABEL.match(label):
            kind = self._classify_by_label(record, values, amounts, is_last)
        else:
            kind = self._classify_by_sums(label, amounts, may_be_totals=False)
        if kind is RowKind.DATA:
            self._were_data.add(label)
            own = [amounts.get(number, set()) for number in range(len(self._columns))]
            self.add(RowSums(1, [min(one) if len(one) == 1 else Decimal(0) for one in own]))
        else:
            self._section = self._nothing
        # Without the rows that were set aside, no sum can come out right.
        return RowKind.TOTALS if kind is RowKind.WRONG and is_last and has_gaps else kind

    def _classify_by_label(
        self,
        record: Record,
        values: dict[int, str],
        amounts: dict[int, set[Decimal]],
        is_last: bool,
    ) -> RowKind:
        (label_at, label), *_ = values.items()
        bound = record.layout.bind(self._columns)
        worded = {at for at, column in bound.items() if not column.is_numeric} - {label_at}
        could_be_a_value = label_at not in bound or bound[label_at].type.name == "text"
        if could_be_a_value and label_at not in self._profile.ids and not record.problem:
            texts = (values[at] for at in worded & values.keys())
            has_own_id = any(text.isdigit() and not self._is_count(text) for text in texts)
            if has_own_id or worded & self._profile.filled <= values.keys():
                kind = self._classify_by_sums(label, amounts, is_last and not has_own_id)
                is_in_doubt = is_last and label not in self._were_data and self._adds_up(amounts)
                return RowKind.DOUBTFUL if kind is RowKind.DATA and is_in_doubt else kind
        is_count = patterns.COUNT_LABEL.match(label) and any(map(self._is_count, values.values()))
        is_nil = not self._above.rows and not any(map(any, amounts.values()))
        is_right = not amounts or is_count or is_nil or self._adds_up(amounts)
        return RowKind.TOTALS if is_right else RowKind.WRONG

    def _classify_by_sums(
        self, label: str, amounts: dict[int, set[Decimal]], may_be_totals: bool
    ) -> RowKind:
        """Classify a row as a total only if each amount sums several rows, and not all are zero."""
        is_sum = any(
            part.rows > 1
            and any(part.sums[number] for number in amounts)
            and all(part.is_totalled_by(*amount) for amount in amounts.items())
            for part in (self._above, self._section)
        )
        if not is_sum or (label in self._were_data and not may_be_totals):
            return RowKind.DATA
        is_sure = may_be_totals and label not in self._were_data
        return RowKind.TOTALS if is_sure else RowKind.DOUBTFUL

    def _adds_up(self, amounts: dict[int, set[Decimal]]) -> bool:
        """Whether any amount is a sum, as others may be averages. Zeros count only if all are."""
        telling = [amount for amount in amounts.items() if any(amount[1])] or amounts.items()
        parts = (self._above, self._section)
        return any(part.is_totalled_by(*one) for one in telling for part in parts)

    def _is_count(self, text: str) -> bool:
        digits = text.replace(".", "").replace(",", "")
        return digits in (str(self._above.rows), str(self._section.rows))

    def _lacks_id(self, values: dict[int, str]) -> bool:
        return bool((self._profile.ids & self._profile.filled) - values.keys())
