"""Rows that surround a table: telling titles, totals and notes from what might be data."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from audit_assets.ingest.cells import BadValueError, Faulty, UnreadableError, filled, shown, text_of
from audit_assets.ingest.headers import Binder, Layout, name_key
from audit_assets.ingest.numbers import read_number
from audit_assets.ingest.records import Reader, Record
from audit_assets.ingest.values import AmbiguousError, ColumnReader

_TOTALS = (
    r"(?:(?:grand|sub|valor)[- ]?)?tota(?:ls?|is)(?: (?:geral|gerais|general|d[eoa] \w+))?"
    r"|soma|sum"
)
_NOTE = (
    r"(?:sources?|fontes?|notes?|notas?|obs\.?|observa\S+|filters?|filtros?|usu.rio|user|per.odo"
    r"|(?:grand |sub)?tota(?:ls?|is)(?: \w+){0,3}|rows|records|registros|linhas|count) ?:"
    r"|(?:\S+ )?(?:generated|exported|printed|extracted|downloaded|created|updated|gerado|emitido"
    r"|exportado|impresso|extra.do|atualizado)(?::| (?:on|at|by|from|em|por|pel[oa])\b)"
    r"|(?:page|p.gina) \d|\(?\d[\d.,]* (?:rows?|records?|linhas?|registros?)\b"
    r"|end of (?:report|file|data|export)|fim d[oa] (?:relat.rio|arquivo|listagem)"
    r"|no (?:records|rows|data|results) (?:found|available)|nenhum \w+ (?:foi )?encontrado"
    r"|[-=*_]{3}|[*#©] |confiden[ct]ial$"
)
_FREE_TOTALS = (
    r"(?:grand |sub[- ]?)?tota(?:ls?|is)(?: ?[.:=(>]| - | (?:d[eoa]s?|em|no|por|of|for|geral|gerais"
    r"|pedidos|vendas|itens|resultado|result|orders|sales|items)\b)"
)
"""The start of `Total (2 pedidos)` but not of `Total Express`. A label only in a column of ids."""
_WORDED = rf"(?:{_TOTALS})[\s:]*$|{_NOTE}"
MARGIN_START = rf"(?i)^[\s\xa0]*(?:{_WORDED}|{_FREE_TOTALS})"
"""Matches the first value of every labelled totals row and worded note, for the engine."""

_ANY_START = re.compile(MARGIN_START)
_MARGIN_START = re.compile(rf"(?i)\s*(?:{_WORDED})")
_FREE_LABEL = re.compile(f"(?i){_FREE_TOTALS}")
_PAGE = re.compile(r"(?i)\f?(?:page|p.gina|p.g\.?|folha):? \d+(?: ?(?:of|de|/) ?\d+)?")
_TOTALS_LABEL = re.compile(rf"(?i)(?:{_TOTALS}) ?:?")
_MOST_HELD = 5_000
_ROWS_TO_LEARN_FROM = 20
_CONTROLS = (("\x1a",), ("",))
"""DOS's end of file, and a form feed, which `_wording` strips."""
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")


@dataclass(frozen=True)
class Stretch:
    """The loaded rows between two rows of a file."""

    rows: int
    sums: Sequence[Decimal]
    """One for each declared column; zero unless it is numeric."""

    def __add__(self, other: "Stretch") -> "Stretch":
        sums = [mine + theirs for mine, theirs in zip(self.sums, other.sums, strict=True)]
        return Stretch(self.rows + other.rows, sums)

    def is_totalled_by(self, column: int, figure: Decimal) -> bool:
        # A sum of doubles depends on their order.
        noise = abs(figure) * Decimal("1e-12")
        return self.rows > 0 and abs(self.sums[column] - figure) <= noise


class Margins:
    """One file's rows that are not data."""

    def __init__(self, new_columns: Callable[[], list[ColumnReader]], binder: Binder) -> None:
        self._new_columns, self._binder = new_columns, binder
        self.skipped: Counter[str] = Counter()
        self.held: list[Record] = []
        """Possible totals and footers, judged when all other rows are in."""
        self._starts_with_codes = True
        self._learned = 0
        self._titles: set[tuple[str, ...]] = set()

    @property
    def _has_ids(self) -> bool:
        """Rows have shown that the first column holds codes, where words are out of place."""
        return self._starts_with_codes and self._learned > 0

    @cached_property
    def _columns(self) -> list[ColumnReader]:
        """Not the file's own readers, whose conventions a title must not settle."""
        return self._new_columns()

    def learn(self, record: Record) -> None:
        """See what the first column of an ordinary row looks like."""
        if self._starts_with_codes and self._learned < _ROWS_TO_LEARN_FROM and not record.problem:
            first = text_of(record.cells[0])
            is_header = first.lower() == record.layout.names[0].lower()
            if first and any(record.cells[1:]) and not (is_header or _ANY_START.match(first)):
                self._learned += 1
                self._starts_with_codes &= _is_code(first)

    def count_titles(self, reader: Reader, layout: Layout) -> None:
        for line, cells in reader.above_header:
            values = filled(cells)
            if values and self._might_be_data(values, layout):
                raise UnreadableError(
                    f"{shown(reader.separator.join(values.values()))} stands above the header"
                    " and might be data",
                    line=line,
                    remedy="Move it below the header, or remove it",
                )
            self.skipped["title" if values else "blank"] += 1
            self._titles.add(_wording(values))

    def claims(self, record: Record) -> bool:
        """Whether the record is skipped, or held until `release`."""
        values = filled(record.cells)
        if not values or _wording(values) in _CONTROLS or self._is_ruler(record, values):
            self.skipped["blank"] += 1
        elif self._is_repeated_header(record, values):
            self.skipped["repeated_header"] += 1
        elif kind := self._page_furniture(values):
            self.skipped[kind] += 1
        elif len(record.layout.names) > 1 and (
            self._looks_like_totals(record, values)
            or self._looks_like_note(record, values)
            or (len(self.held) < _MOST_HELD // 2 and self._is_bare_figures(record, values))
        ):
            self.held.append(record)
            if len(self.held) > _MOST_HELD:
                raise UnreadableError(f"over {_MOST_HELD:,} of its rows look like totals or notes")
        else:
            self.learn(record)
            return False
        return True

    def release(self, stretches: Sequence[Stretch], last_bad_line: int) -> Iterator[Record]:
        """The held rows that are not margins, given the stretches before each and after all."""
        nothing = Stretch(0, [Decimal(0)] * len(self._columns))
        above = section = nothing
        below = sum(stretch.rows for stretch in stretches)
        for record, stretch in zip(self.held, stretches, strict=False):
            above, section, below = above + stretch, section + stretch, below - stretch.rows
            is_last = not below and record.line > last_bad_line
            values = filled(record.cells)
            if self._looks_like_totals(record, values):
                adds_up = self._adds_up(record, values, (above, section))
                is_among_codes = self._starts_with_codes and self._learned > 1 and 0 in values
                if self._is_whole_row(record, values) and not is_among_codes:
                    is_totals = bool(adds_up) and is_last
                    problem = (
                        "might be a subtotal or data" if adds_up and section.rows > 1 else None
                    )
                else:
                    # Without the rows that were set aside, no sum can come out right.
                    is_totals = adds_up is not False or (is_last and last_bad_line > 0)
                    problem = "looks like a totals row, but is not the sum of the rows above"
                if is_totals:
                    self.skipped["totals"] += 1
                else:
                    yield record._replace(problem=problem)
                section = nothing
            elif self._is_bare_figures(record, values):
                if not any(self._is_sum_of(part, record, values) for part in (above, section)):
                    own = self._as_stretch(record, values)
                    above, section = above + own, section + own
                    yield record
                elif is_last:
                    self.skipped["totals"] += 1
                else:
                    section = nothing
                    yield record._replace(problem="might be a subtotal or data")
            elif not self._looks_like_note(record, values):
                yield record
            elif is_last:
                self.skipped["footer"] += 1
            elif self._has_ids and not record.problem and _is_worded(next(iter(values.values()))):
                yield record._replace(problem="looks like a note, but rows follow it")
            else:
                yield record

    def _bound(self, layout: Layout) -> Iterator[tuple[int, ColumnReader]]:
        for at, column in zip(layout.positions, self._columns, strict=True):
            if at is not None:
                yield at, column

    def _might_be_data(self, values: dict[int, str], layout: Layout) -> bool:
        first, width = next(iter(values.values())), len(layout.names) - len(layout.unnamed)
        if first.endswith(":") or first.lower().startswith("sep=") or _MARGIN_START.match(first):
            return False
        typed = 0
        for at, column in zip(layout.positions, self._new_columns(), strict=True):
            if at is not None and at in values and column.type.name != "text":
                try:
                    with suppress(AmbiguousError):
                        column.read(values[at])
                    typed += 1
                except BadValueError:
                    return len(values) >= width > 2 and _is_code(first)
        if width == 1:
            return bool(typed) or (_is_code(first) and " " not in first)
        return len(values) > 1 and (typed > 0 or len(values) >= width)

    def _is_ruler(self, record: Record, values: dict[int, str]) -> bool:
        """Only dashes. In a table of nothing but text, those might be values."""
        if any(text.strip("-–—=") for text in values.values()) or len(record.layout.names) == 1:
            return False
        return any(column.type.name != "text" for _, column in self._bound(record.layout))

    def _is_repeated_header(self, record: Record, values: dict[int, str]) -> bool:
        layout, first = record.layout, next(iter(values.values()))
        if first[0].isdigit() and not layout.names[0][0].isdigit():
            return False
        own = {at: name for at, name in enumerate(layout.names) if at not in layout.unnamed}
        if len(values) == len(own) and all(
            name_key(values.get(at, "")) == name_key(name) for at, name in own.items()
        ):
            return len(own) > 1 or first == layout.names[0]
        will_do, count = self._binder.rank(record.cells)
        if not will_do or count < 2:
            return False
        if self._binder.layout(tuple(map(text_of, record.cells))) == layout:
            return True
        raise UnreadableError(
            "a second header has other columns than the first",
            line=record.line,
            remedy="Split the file there",
        )

    def _looks_like_totals(self, record: Record, values: dict[int, str]) -> bool:
        label, *figures = values
        text = values[label]
        is_free = label == 0 and self._has_ids and _FREE_LABEL.match(text) and not _is_code(text)
        if not figures or not (is_free or _TOTALS_LABEL.fullmatch(text)):
            return False
        worded = sum(at in values and not c.is_numeric for at, c in self._bound(record.layout))
        return worded <= 2 and all(
            isinstance(record.cells[at], Faulty) or read_number(values[at])[0] for at in figures
        )

    def _page_furniture(self, values: dict[int, str]) -> str | None:
        """What a printed report repeats between its pages."""
        first = next(iter(values.values()))
        if not self._has_ids:
            return None
        if len(values) == 1 and _PAGE.fullmatch(first):
            return "footer"
        return "title" if _wording(values) in self._titles and not _is_code(first) else None

    def _is_bare_figures(self, record: Record, values: dict[int, str]) -> bool:
        """No id, no label and only numbers, as a spreadsheet's AutoSum leaves them."""
        if 0 in values or record.problem or not self._has_ids:
            return False
        bound = [column for at, column in self._bound(record.layout) if at in values]
        return (
            bool(bound)
            and all(column.is_numeric for column in bound)
            and all(read_number(text)[0] for text in values.values())
        )

    def _figures(self, record: Record, values: dict[int, str]) -> dict[int, set[Decimal]]:
        """The readings of each figure, by declared column."""
        return {
            number: set(read_number(values[at])[0].values())
            for number, at in enumerate(record.layout.positions)
            if at is not None and at in values and self._columns[number].is_numeric
        }

    def _is_sum_of(self, stretch: Stretch, record: Record, values: dict[int, str]) -> bool:
        """Without a label the proof must be full: every figure, several rows, and not all zero."""
        figures = self._figures(record, values)
        return (
            stretch.rows > 1
            and any(stretch.sums[number] for number in figures)
            and all(
                any(stretch.is_totalled_by(number, figure) for figure in readings)
                for number, readings in figures.items()
            )
        )

    def _as_stretch(self, record: Record, values: dict[int, str]) -> Stretch:
        sums = [Decimal(0)] * len(self._columns)
        for number, readings in self._figures(record, values).items():
            if len(readings) == 1:
                sums[number] = readings.pop()
        return Stretch(1, sums)

    def _looks_like_note(self, record: Record, values: dict[int, str]) -> bool:
        first = next(iter(values.values()))
        is_short = len(record.cells) < len(record.layout.names)
        if _TOTALS_LABEL.fullmatch(first) and not first.endswith(":"):
            return len(values) == 1 and self._has_ids
        if _MARGIN_START.match(first):
            is_label = first.endswith(":") and len(values) == 2
            return is_label or len(values) == 1 or (is_short and len(values) <= 3)
        is_alone = 0 in values and len(values) <= 1 + is_short
        is_sentence = len(_WORD.findall(first)) >= (2 if ": " in first else 3)
        return is_alone and is_sentence and self._has_ids

    def _is_whole_row(self, record: Record, values: dict[int, str]) -> bool:
        """Only its sums could tell it from a row about something that is called Total."""
        label = next(iter(values))
        return not record.problem and all(
            column.type.name == "text" if at == label else column.is_numeric or at in values
            for at, column in self._bound(record.layout)
        )

    def _adds_up(
        self, record: Record, values: dict[int, str], stretches: Sequence[Stretch]
    ) -> bool | None:
        """Whether any figure is its column's sum. None if there is none to check."""
        checks = [
            stretch.is_totalled_by(number, figure)
            for number, readings in self._figures(record, values).items()
            for figure in readings
            for stretch in stretches
        ]
        return any(checks) if checks else None


def _wording(values: dict[int, str]) -> tuple[str, ...]:
    return tuple(text.strip("\f") for text in values.values())


def _is_worded(text: str) -> bool:
    return bool(_MARGIN_START.match(text)) and not _is_code(text)


def _is_code(text: str) -> bool:
    """An id, a number or a date: where a column holds only these, a sentence is not data."""
    return any(char.isdigit() for char in text) and len(_WORD.findall(text)) < 2
