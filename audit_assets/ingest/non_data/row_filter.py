"""Decides which rows are titles, repeated headers, totals or footers, and which may be data."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HEADER_SEARCH_ROWS, HeaderMatcher, Layout, fold_name
from audit_assets.ingest.formats.records import Reader, Record
from audit_assets.ingest.non_data import patterns, totals
from audit_assets.ingest.non_data.patterns import is_code
from audit_assets.ingest.values.cells import BLANKS, BadValueError, drop_blanks, show, strip_cell
from audit_assets.ingest.values.columns import NUMERIC, TEMPORAL, AmbiguousError, ColumnReader
from audit_assets.ingest.values.expressions import is_among
from audit_assets.ingest.values.numbers import read_number
from audit_assets.sql.quoting import literal

_OPENER_SQL = literal(rf"(?i)^[\s{BLANKS}]*(?:{patterns.OPENERS}|[{patterns.DASHES}\s{BLANKS}]*$)")
_EDGES_SQL = literal(BLANKS + "\f")
_MOST_DEFERRED = 5_000
_PROFILED_ROWS = 500
_DOUBTFUL_NOTE = "might be a note or data (a note needs a blank line above it)"
_CONTROLS = (("\x1a",), ("",))
"""DOS's end of file, and a form feed, which `_normalize_title` strips."""


class RowFilter:
    """Skips and counts one file's rows that are not data."""

    def __init__(
        self, reader: Reader, new_columns: Callable[[], list[ColumnReader]], matcher: HeaderMatcher
    ) -> None:
        self._reader, self._new_columns, self.matcher = reader, new_columns, matcher
        self.skipped: Counter[str] = Counter()
        self.deferred: list[Record] = []
        """Possible totals and footers, which are decided when all other rows are loaded."""
        self._last_blanks: list[int] = []
        self._loose_texts: dict[int, str] = {}
        """The first words of the rows that were not skipped and may be notes, by line."""
        self._titles = {_normalize_title(drop_blanks(cells)) for _, cells in reader.above_header}

    @cached_property
    def _columns(self) -> list[ColumnReader]:
        """Column readers apart from the load's, so that a title cannot settle its conventions."""
        return self._new_columns()

    @cached_property
    def _lead(self) -> int:
        """The table's first column. A sheet may start at B, and a data frame with its index."""
        layout = self._reader.layout
        return min(set(range(len(layout.names))) - layout.unnamed) if layout else 0

    @cached_property
    def _first_rows(self) -> list[dict[int, str]]:
        """The file's first ordinary rows, read apart so that they are the same on every route."""
        rows = []
        with closing(self._reader.records()) as records:
            for record in islice(records, _PROFILED_ROWS):
                values = drop_blanks(record.cells)
                if (
                    not record.problem
                    and len(values) >= min(2, len(record.layout.names))
                    and (first := values.get(self._lead))
                    and not patterns.OPENER.match(first)
                    and _normalize_title(values) not in self._titles
                    and not self._is_ruler(record, values)
                    and not self._is_repeated_header(record, values)
                ):
                    rows.append(values)
        return rows

    @cached_property
    def _profile(self) -> totals.ColumnProfile:
        rows, layout = self._first_rows, self._reader.layout
        assert layout
        bound = layout.bind(self._columns)
        if not rows:
            return totals.ColumnProfile(frozenset(), bound.keys())
        keys = {at for at, column in bound.items() if not column.is_numeric}
        if self._lead not in bound or bound[self._lead].type.name == "integer":
            keys.add(self._lead)
        return totals.ColumnProfile(
            {at for at in keys if all(is_code(row[at]) for row in rows if at in row)}
            & set().union(*rows),
            set(rows[0]).intersection(*rows),
        )

    @cached_property
    def _doubtful_titles(self) -> set[int]:
        """In a file with no header, the first lines that hold a lone text."""
        lines: set[int] = set()
        if self._reader.conventions.get("header") != "none":
            return lines
        with closing(self._reader.records()) as records:
            for record in islice(records, HEADER_SEARCH_ROWS):
                if values := drop_blanks(record.cells):
                    is_alone = len(values) == 1 < len(record.layout.names)
                    if not is_alone or self._is_like_the_ids(values[min(values)]):
                        break
                    lines.add(record.line)
        return lines

    @property
    def _has_ids(self) -> bool:
        return self._lead in self._profile.ids

    @property
    def title_starts(self) -> set[tuple[int, str]]:
        """The first cell of each title that the engine could take for a row, if it came again."""
        titles = (drop_blanks(cells) for _, cells in self._reader.above_header)
        starts = (next(iter(values.items())) for values in titles if len(values) > 1)
        return {(at, text.strip("\f")) for at, text in starts}

    def count_titles(self, layout: Layout) -> None:
        for line, cells in self._reader.above_header:
            values = drop_blanks(cells)
            if values and self._might_be_data(values, layout):
                raise UnreadableError(
                    f"{show(self._reader.separator.join(values.values()))} stands above"
                    " the header and might be data",
                    line=line,
                    remedy="Move it below the header, or remove it",
                )
            self.skipped["title" if values else "blank"] += 1

    def count_blanks(self, lines: Sequence[int]) -> None:
        self.skipped["blank"] += len(lines)
        for line in lines[-_MOST_DEFERRED:]:
            is_full = len(self._last_blanks) >= _MOST_DEFERRED
            (heapq.heappushpop if is_full else heapq.heappush)(self._last_blanks, line)

    def count_notes(self) -> None:
        """Count the lines that `format.ends_before` cut off, and refuse if one might be a row."""
        with closing(self._reader.notes()) as notes:
            for record in notes:
                values = drop_blanks(record.cells)
                if values and self._might_be_cut_row(record, values):
                    raise UnreadableError(
                        f"{show(self._reader.separator.join(values.values()))} might be data, but"
                        f" format.ends_before ends the rows at {self._reader.unit}"
                        f" {self._reader.notes_line}",
                        line=record.line,
                        remedy="Set it to the whole first cell of a line below the last row",
                    )
                self.skipped["footer" if values else "blank"] += 1

    def find_possible_notes(self, after: int) -> tuple[int, str] | None:
        """Return the first line below `after` that is shaped like a note, and its first cell."""
        return min((found for found in self._loose_texts.items() if found[0] > after), default=None)

    def intercept(self, record: Record) -> bool:
        """Skip or defer a record that may not be data, and return whether that happened."""
        values = drop_blanks(record.cells)
        if len(values) == 1 or record.problem:
            self._note_loose_text(record, values)
        if not values or _normalize_title(values) in _CONTROLS or self._is_ruler(record, values):
            self.count_blanks([record.line])
        elif self._is_repeated_header(record, values):
            self.skipped["repeated_header"] += 1
        elif kind := self._classify_page_line(values):
            self.skipped[kind] += 1
            self._loose_texts.pop(record.line, None)
        elif (
            record.line in self._doubtful_titles
            or self._looks_like_totals(record, values)
            or self._looks_like_note(record, values)
            or (len(self.deferred) < _MOST_DEFERRED // 2 and self._is_bare_numbers(record, values))
        ):
            self.deferred.append(record)
            self._note_loose_text(record, values)
            if len(self.deferred) > _MOST_DEFERRED:
                raise UnreadableError(
                    f"over {_MOST_DEFERRED:,} of its rows look like totals or notes"
                )
        else:
            return False
        return True

    def resolve_deferred(
        self, sums: Sequence[totals.RowSums], last_bad_line: int
    ) -> Iterator[Record]:
        """Yield the deferred rows that are not skipped, given the sums of the rows between them."""
        self.deferred.sort(key=lambda record: record.line)
        classifier = totals.TotalsClassifier(self._columns, self._profile)
        below, has_gaps = sum(part.rows for part in sums), last_bad_line > 0
        labels = [self._find_label(record) for record in self.deferred]
        to_come, blanks, has_ended = Counter(labels), set(self._last_blanks), False
        for record, label, part in zip(self.deferred, labels, sums, strict=False):
            classifier.add(part)
            below -= part.rows
            is_last = not below and record.line > last_bad_line
            first = next(iter(drop_blanks(record.cells).values()))
            if record.line in self._doubtful_titles:
                yield record._replace(problem="might be a title or data, and no header tells")
            elif label is not None:
                to_come[label] -= 1
                is_last &= not to_come[label]
                kind = classifier.classify(record, label, is_last=is_last, has_gaps=has_gaps)
                if kind is totals.RowKind.TOTALS:
                    self.skipped["totals"] += 1
                    self._loose_texts.pop(record.line, None)
                    has_ended |= is_last
                else:
                    problem = record.problem if kind is totals.RowKind.DATA else kind.value
                    yield record._replace(problem=problem)
            elif is_last and self._is_footer(record, has_ended or _is_apart(record.line, blanks)):
                self.skipped["footer"] += 1
                self._loose_texts.pop(record.line, None)
                has_ended = True
            elif is_last:
                yield record._replace(problem=_DOUBTFUL_NOTE)
            elif self._has_ids and not record.problem and not is_code(first):
                yield record._replace(problem="looks like a note or a heading, but rows follow it")
            else:
                yield record

    def _note_loose_text(self, record: Record, values: dict[int, str]) -> None:
        first = next(iter(values.values()), "")
        is_words = any(map(str.isalpha, first)) and (" " in first or not is_code(first))
        is_sparse = 2 * len(values) <= len(record.layout.names) + 1 or patterns.OPENER.match(first)
        if is_words and is_sparse and len(self._loose_texts) < _MOST_DEFERRED:
            self._loose_texts[record.line] = first.splitlines()[0][:60]

    def _might_be_cut_row(self, record: Record, values: dict[int, str]) -> bool:
        """Whether a line among the notes has an id like the rows', or would load as they do."""
        first, width = next(iter(values.values())), len(record.layout.names)
        if record.line == self._reader.notes_line and self._reader.is_whole_marker(first):
            return False
        if len(values) >= min(2, width) and self._is_like_the_ids(values.get(self._lead, "")):
            return True
        bound = record.layout.bind(self._columns)
        is_filled = len(values) > 1 and values.keys() >= self._profile.filled & bound.keys()
        if not is_filled or len(record.cells) < width:
            return False
        try:
            for at, column in record.layout.bind(self._new_columns()).items():
                with suppress(AmbiguousError):
                    column.read(record.cells[at])
        except BadValueError:
            return False
        return True

    def _is_footer(self, record: Record, is_apart: bool) -> bool:
        """Whether a last line that looks like a note cannot be a row: one sign is not enough."""
        values = drop_blanks(record.cells)
        (at, first), *others = values.items()
        is_worded = bool(patterns.WORDED.match(first))
        if patterns.SIGN_OFF.match(first) or (is_apart and (is_worded or not others)):
            return True
        if others and not is_worded:
            return False
        column = record.layout.bind(self._columns).get(at)
        if record.problem or at < self._lead or (column and column.type.name != "text"):
            return True
        is_for_an_id = at == self._lead and self._has_ids and not is_code(first)
        is_alone = not others or first.endswith(":")
        return is_for_an_id and is_alone and (is_worded or first.endswith("."))

    def _find_label(self, record: Record) -> str | None:
        """Return a deferred row's label: empty if it has only numbers, None if it is a note."""
        values = drop_blanks(record.cells)
        if self._looks_like_totals(record, values):
            return next(iter(values.values()))
        return "" if self._is_bare_numbers(record, values) else None

    def _might_be_data(self, values: dict[int, str], layout: Layout) -> bool:
        first, width = next(iter(values.values())), len(layout.names) - len(layout.unnamed)
        if first.endswith(":") or first.lower().startswith("sep=") or patterns.WORDED.match(first):
            return False
        typed = 0
        for at, column in layout.bind(self._new_columns()).items():
            if at in values and column.type.name != "text":
                try:
                    with suppress(AmbiguousError):
                        column.read(values[at])
                    typed += 1
                except BadValueError:
                    return len(values) >= width > 2 and is_code(first)
        if width == 1:
            return bool(typed) or (is_code(first) and " " not in first)
        if len(values) >= width or self._is_like_the_ids(values.get(self._lead, "")):
            return True
        has_words_for_an_id = self._lead in values and not is_code(values[self._lead])
        return len(values) > 1 and typed > 0 and not (has_words_for_an_id and self._has_ids)

    def _is_like_the_ids(self, text: str) -> bool:
        if not is_code(text) or not self._has_ids:
            return False
        return _mask_code(text) in {_mask_code(row[self._lead]) for row in self._first_rows}

    def _is_ruler(self, record: Record, values: dict[int, str]) -> bool:
        """Whether the row is a line of dashes. In a table of only text, those may be values."""
        if any(text.strip(patterns.DASHES) for text in values.values()):
            return False
        if record.problem:
            return len(next(iter(values.values()))) > 2
        bound = record.layout.bind(self._columns).values()
        return len(record.layout.names) > 1 and any(c.type.name != "text" for c in bound)

    def _is_repeated_header(self, record: Record, values: dict[int, str]) -> bool:
        layout, first = record.layout, next(iter(values.values()))
        if first[0].isdigit() and not layout.names[0][0].isdigit():
            return False
        own = {at: name for at, name in enumerate(layout.names) if at not in layout.unnamed}
        if len(values) == len(own) and all(
            fold_name(values.get(at, "")) == fold_name(name) for at, name in own.items()
        ):
            return len(own) > 1 or first == layout.names[0]
        will_do, count = self.matcher.rank(record.cells)
        if not will_do or count < 2:
            return False
        if self.matcher.layout(tuple(map(strip_cell, record.cells))) == layout:
            return True
        raise UnreadableError(
            "a second header has other columns than the first",
            line=record.line,
            remedy="Split the file there",
        )

    def _looks_like_totals(self, record: Record, values: dict[int, str]) -> bool:
        label, *numbers = values
        text = values[label]
        if not numbers or not patterns.OPENER.match(text):
            return False
        bound = record.layout.bind(self._columns).items()
        worded = [c for at, c in bound if at in values and not c.is_numeric]
        if len(worded) > 2 and any(column.type.name in TEMPORAL for column in worded):
            return False
        if len(worded) > 2 or totals.has_words(record):
            is_label = bool(patterns.TOTALS_LABEL.fullmatch(text))
            return is_label and label <= self._lead and self._has_ids and not record.problem
        if patterns.TOTALS_LABEL.fullmatch(text):
            return True
        is_free = patterns.FREE_LABEL.match(text) and (" " in text or not is_code(text))
        is_label = bool(is_free or patterns.DOUBTFUL_LABEL.match(text))
        return is_label and label <= self._lead and self._has_ids

    def _classify_page_line(self, values: dict[int, str]) -> str | None:
        """Return `footer` for a page number, `title` for a repeated title, and otherwise None."""
        first = next(iter(values.values()))
        if len(values) == 1 and patterns.PAGE.fullmatch(first) and self._has_ids:
            return "footer"
        is_title = _normalize_title(values) in self._titles and not is_code(first)
        return "title" if is_title and self._has_ids else None

    def _is_bare_numbers(self, record: Record, values: dict[int, str]) -> bool:
        """Whether the row has only numbers, and no id or label, as AutoSum leaves it."""
        if min(values) <= self._lead or record.problem:
            return False
        bound = [c for at, c in record.layout.bind(self._columns).items() if at in values]
        is_numeric = bool(bound) and all(column.is_numeric for column in bound)
        return is_numeric and all(read_number(text)[0] for text in values.values())

    def _looks_like_note(self, record: Record, values: dict[int, str]) -> bool:
        first = next(iter(values.values()))
        is_short = len(record.cells) < len(record.layout.names)
        if len(record.layout.names) == 1:
            return bool(patterns.WORDED.match(first)) and not is_code(first) and self._has_ids
        if patterns.TOTALS_LABEL.fullmatch(first) and not first.endswith(":"):
            return len(values) == 1 and self._has_ids
        if patterns.WORDED.match(first):
            if len(values) == 1 or (is_short and len(values) <= 3):
                return True
            is_for_an_id = min(values) <= self._lead and not is_code(first) and self._has_ids
            return len(values) == 2 and (first.endswith(":") or is_for_an_id)
        is_alone = min(values) <= self._lead and len(values) <= 1 + is_short
        return is_alone and patterns.is_sentence(first) and self._has_ids


def build_data_row_tests(
    layout: Layout, types: Mapping[int, str], filters: Sequence[RowFilter]
) -> list[str]:
    """Return SQL conditions that hold only for rows which `RowFilter.intercept` would let pass.

    They read text cells c0, c1, ... and typed values v0, v1, ..., with `types` by position. They
    never skip a row: one that fails goes to `RowFilter`, which alone decides what it is.
    """
    width = len(layout.names)
    values, cells = [f"v{at}" for at in range(width)], [f"c{at}" for at in range(width)]
    words = _count_filled([f"v{at}" for at, name in types.items() if name not in NUMERIC])
    # A totals row or a row of dashes may fill any number of text cells, but has no date.
    dated = [f"v{at} is not null" for at, name in types.items() if name in TEMPORAL]
    tests = [
        f"case when {words} > 2 and ({' or '.join(dated[:3]) or 'false'}) then true"
        f" when v0 is null and {words} = 0 then false"
        f" else {_count_filled(values)} >= {min(2, width)}"
        f" and not regexp_matches(coalesce({', '.join(cells)}), {_OPENER_SQL}) end"
    ]
    titles = {pair for row_filter in filters for pair in row_filter.title_starts}
    for at in sorted({at for at, _ in titles if at < width}):
        starts = sorted(text for place, text in titles if place == at)
        tests.append(f"not ({is_among(f'trim(c{at}, {_EDGES_SQL})', starts)})")
    # In other tables a repeated header is declined because it is not a number or a date.
    if set(types.values()) == {"text"}:
        first = f"lower(strip_accents(v{next(iter(types))}))"
        key = f"regexp_replace({first}, '[^\\pL\\pN%]', '', 'g')"
        names = sorted({*map(fold_name, layout.names), *filters[0].matcher.keys})
        tests.append(f"not ({is_among(key, names)})")
    return tests


def _count_filled(values: Sequence[str]) -> str:
    """How many are not null. Halving keeps a wide table's expression shallow."""
    if len(values) < 2:
        return f"cast({values[0]} is not null as integer)" if values else "0"
    half = len(values) // 2
    return f"({_count_filled(values[:half])} + {_count_filled(values[half:])})"


def _is_apart(line: int, blanks: set[int]) -> bool:
    """Whether the line is below a blank one, in a file that has none below every row."""
    return line - 1 in blanks and (line - 2 in blanks or line - 3 not in blanks)


def _mask_code(code: str) -> str:
    return re.sub(r"[^\W_]", "x", code)


def _normalize_title(values: dict[int, str]) -> tuple[str, ...]:
    """Return a title's texts without form feeds and page numbers, so that pages compare equal."""
    texts = (text.strip("\f") for text in values.values())
    return tuple("page" if patterns.PAGE.fullmatch(text) else text for text in texts)
