"""Reads CSV and TSV: finds the delimiter and header, and splits records by RFC 4180."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import mode

from audit_assets.ingest.formats.errors import LimitError, UnreadableError
from audit_assets.ingest.formats.headers import HEADER_SEARCH_ROWS, NO_HEADER, HeaderMatcher, Layout
from audit_assets.ingest.formats.line_check import (
    ENGINE_ENCODINGS,
    count_regular_rows,
    holds_records,
)
from audit_assets.ingest.formats.records import Reader, Record
from audit_assets.ingest.formats.scans import LONG_LINE, DirectScan, count_breaks_sql, read_text_sql
from audit_assets.ingest.formats.text import BLOCK, TextFile, read_lines
from audit_assets.ingest.values.cells import BLANKS, show
from audit_assets.project.model.tables import Source

_DELIMITERS = (",", ";", "\t", "|")
_NO_DELIMITER = "\x1f"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_SAMPLED_LINES = 20
_OPENING = re.compile(r' *"')
_QUOTED = r'"[^"\r\n]*(?:""[^"\r\n]*)*"'
_UNTIL_CLOSING = re.compile(r'([^"]*+(?:""[^"]*+)*+)"')
NO_QUOTING = "quote: none"
_NOTES_OR_QUOTES = f"ends_before (the words with which notes begin) or format.{NO_QUOTING}"
_MARKUP = re.compile(
    r"\s*<(?:\?xml|!doctype|html|table|head|meta|style|body|div)\b|MIME-Version:", re.IGNORECASE
)
_LINE_ENDS = frozenset(("\n", "\r\n", "\r"))
_Lines = Iterator[tuple[int, str]]


class DelimitedFile(Reader):
    has_non_data = True

    def __init__(self, path: Path, source: Source, matcher: HeaderMatcher) -> None:
        super().__init__(source.format.ends_before)
        self.file = TextFile(path, source.format)
        self.max_line_bytes = source.format.limits.max_line_bytes
        self.delimiter = source.format.delimiter or ","
        self.lines_before_data = self.rewritten = 0
        self._spare_delimiter = False
        self._has_quoting = source.format.quote != "none"
        self.has_misquoted_rows = False
        self.conventions["encoding"] = self.file.encoding
        if not self._has_quoting:
            self.conventions["quote"] = "none"
        self._refuse_markup(path)
        if source.format.header is not False or not self._read_order(source, matcher):
            self._read_header(source, matcher)
        if self.layout:
            self._settle_delimiter(source, self.layout)

    def records(self) -> Generator[Record, None, None]:
        if self.layout:
            with closing(self._data_lines()) as lines:
                for number, line in self._until_notes(lines):
                    yield self._read_record(number, line, lines, self.layout)

    def filled_records(self) -> Generator[Record, None, None]:
        if self.layout:
            with closing(self._data_lines()) as lines:
                for number, line in self._until_notes(_drop_blank_lines(lines, len)):
                    yield self._read_record(number, line, lines, self.layout)

    def notes(self) -> Generator[Record, None, None]:
        """Split each line on its own, since notes need not close their quotes."""
        if self.layout and self.notes_line:
            with closing(self._lines(self.notes_line - 1)) as lines:
                for number, line in lines:
                    try:
                        yield self._read_record(number, line, iter(()), self.layout)
                    except UnreadableError:
                        cells = line.rstrip("\r\n").replace('"', "").split(self.delimiter)
                        yield Record(number, cells, self.layout, "leaves a quote open")

    def plan_direct_scan(self) -> DirectScan | None:
        """Return how DuckDB can read the file in place, or None if it must be rewritten."""
        file, skip = self.file, self.lines_before_data
        width = len(self.layout.names) if self.layout else 0
        if self._marker:
            return None
        quote = '"' if self._has_quoting else ""
        found = count_regular_rows(
            file, self.delimiter, width, skip, self.max_line_bytes, has_quoting=self._has_quoting
        )
        if not found or (found.breaks and self._escapes_quotes):
            return None
        cells = [f"c{at}" for at in range(width)]

        def build_query(paths: Sequence[Path]) -> str:
            scan = read_text_sql(
                paths,
                cells,
                delim=self.delimiter,
                header=skip > 0,
                skip=max(skip - 1, 0),
                quote=quote,
                escape=quote,
                encoding=ENGINE_ENCODINGS[file.encoding],
                compression="gzip" if file.is_gzipped else "none",
                parallel=not found.breaks,  # From the middle, quotes must be guessed.
            )
            rows = f"select *, cast(file_index as integer) + 1 as file from {scan}"
            return count_breaks_sql(rows, cells) if found.breaks else rows

        dialect = (self.delimiter, skip, file.is_gzipped, file.encoding, found.breaks > 0)
        return DirectScan(
            file.path, found.rows, skip, found.present, dialect, build_query, found.breaks
        )

    def rewrite(
        self, file: int, write: Callable[[str], object], count_blanks: Callable[[range], object]
    ) -> Generator[Record, None, None]:
        """Write each well-formed record after `file` and its line, and yield the others."""
        if not (layout := self.layout):
            return
        delimiter, gaps = self.delimiter, len(layout.names) - 1
        is_regular = self._compile_line_test(_QUOTED)
        start = f"{file}{delimiter}"
        plain_gaps = -1 if self._spare_delimiter else gaps
        with closing(self._data_lines()) as lines:
            for number, line in self._until_notes(_drop_blank_lines(lines, count_blanks)):
                text = line.rstrip("\r\n")
                if len(text) >= LONG_LINE or not (
                    plain_gaps >= 0 and self._has_quoting and is_regular(text)
                    if '"' in text
                    else text.count(delimiter) == plain_gaps
                ):
                    record = self._read_record(number, line, lines, layout)
                    quoted = ('"' + str(cell).replace('"', '""') + '"' for cell in record.cells)
                    text = delimiter.join(quoted)
                    if record.problem or len(text) >= LONG_LINE:
                        yield record
                        continue
                write(f"{start}{number}{delimiter}{text}\n")
                self.rewritten += 1

    def _lines(self, skip: int = 0) -> Generator[tuple[int, str], None, None]:
        with self.file.open_text() as file:
            yield from islice(enumerate(read_lines(file, self.max_line_bytes), 1), skip, None)

    def _data_lines(self) -> Generator[tuple[int, str], None, None]:
        with closing(self._lines(self.lines_before_data)) as lines:
            for number, line in lines:
                if '\\"' in line and self._has_quoting and self._escapes_quotes:
                    self.conventions["quote_escape"] = "backslash"
                    line = line.replace('\\"', '""')
                yield number, line

    def _until_notes(self, lines: _Lines) -> _Lines:
        return self._watch_for_notes(lines) if self._marker else lines

    def _watch_for_notes(self, lines: _Lines) -> _Lines:
        """Pass on the lines with which records start. Those inside a quoted value go unseen."""
        edges = f'{BLANKS}"{self.delimiter}'
        for number, line in lines:
            if self.begins_notes(line) or self.begins_notes(line.lstrip(edges).replace('""', '"')):
                self.notes_line = number
                return
            yield number, line

    @cached_property
    def _escapes_quotes(self) -> bool:
        r"""Whether `\"` can only be a quote inside a value, throughout the file.

        Other backslashes in quotes rule it out: writers differ on whether they double them.
        """
        standard = self._compile_line_test(_QUOTED)
        escaped = self._compile_line_test(r'"(?:[^"\\\r\n]|\\")*"')
        with closing(self._lines(self.lines_before_data)) as lines:
            texts = (line.rstrip("\r\n") for _, line in lines if '"' in line)
            return all(escaped(text) and not ('\\"' in text and standard(text)) for text in texts)

    def _compile_line_test(self, quoted: str) -> Callable[[str], object]:
        """The test for a line of the header's width, given the pattern of a quoted field."""
        delimiter = re.escape(self.delimiter)
        field = f'(?:{quoted}|[^"{delimiter}]*)'
        gaps = len(self.layout.names) - 1 if self.layout else 0
        return re.compile(f"{field}(?:{delimiter}{field}){{{gaps}}}").fullmatch

    def _read_record(self, number: int, line: str, more: _Lines, layout: Layout) -> Record:
        cells, last = self._split(number, line, more, self.delimiter)
        if cells is None:
            self.has_misquoted_rows = True
            return Record(number, [line.rstrip("\r\n")], layout, "has text after a closing quote")
        count, width = len(cells), len(layout.names)
        if last > number and holds_records(cells, self.delimiter):
            raise UnreadableError(
                f"a quote runs to line {last}, over lines that look like records of their own",
                line=number,
                setting=NO_QUOTING,
                remedy="Close the quote",
            )
        if self._spare_delimiter:
            if count == width + 1 and not cells[-1].strip():
                return Record(number, cells[:-1], layout)
        elif count < width and layout.unnamed.issuperset(range(count, width)):
            return Record(number, cells + [""] * (width - count), layout)
        if count == width:
            return Record(number, cells, layout)
        problem = f"has {count} {'field' if count == 1 else 'fields'} where the header has {width}"
        if last > number:  # A stray quote may have swallowed any number of records.
            raise UnreadableError(
                f"a record that runs to line {last} {problem}",
                line=number,
                setting=_NOTES_OR_QUOTES,
            )
        return Record(number, cells, layout, problem)

    def _split(
        self, number: int, line: str, more: _Lines, delimiter: str
    ) -> tuple[list[str] | None, int]:
        """The record's cells, or None if it is misquoted, and the line on which it ends."""
        if '"' not in line or not self._has_quoting:
            return line.rstrip("\r\n").split(delimiter), number
        cells, at, last, size = [], 0, number, len(line)
        while True:
            parts = []
            if opening := _OPENING.match(line, at):
                at = opening.end()
                while not (closed := _UNTIL_CLOSING.match(line, at)):
                    parts.append(line[at:])
                    (last, line), at = next(more, (last, "")), 0
                    if not line:
                        raise UnreadableError(
                            "a quote opens and never closes", line=number, setting=_NOTES_OR_QUOTES
                        )
                    if (size := size + len(line)) > self.max_line_bytes:
                        what = "a quoted value's length (is a quote left open?)"
                        raise LimitError(what, "max_line_bytes", self.max_line_bytes, number)
                parts.append(closed[1])
                at = closed.end()
            end = line.find(delimiter, at)
            rest = line[at:end] if end >= 0 else line[at:].rstrip("\r\n")
            if opening and rest.strip(BLANKS):
                if last > number:
                    raise UnreadableError(
                        f"a quote is left open until line {last}", line=number, setting=NO_QUOTING
                    )
                return None, last
            cells.append("".join(parts).replace('""', '"') if opening else rest)
            if end < 0:
                return cells, last
            at = end + len(delimiter)

    def _refuse_markup(self, path: Path) -> None:
        """Many systems export a web page, or XML, under a spreadsheet's extension."""
        if path.suffix.lower().startswith(".xls"):
            with self.file.open_text() as file:
                if _MARKUP.match(file.read(BLOCK)):
                    raise UnreadableError(
                        "it is a web page or XML under a workbook's extension",
                        remedy="Export CSV, or open it in a spreadsheet and save it as .xlsx",
                    )

    def _read_order(self, source: Source, matcher: HeaderMatcher) -> bool:
        """Find the delimiter of a file with no header. Return False if it has one after all."""
        declared = source.format.delimiter
        with closing(self._lines()) as lines:
            filled = ((number, line) for number, line in lines if line.strip(BLANKS + ",;|\x1a"))
            top = list(islice(self._until_notes(filled), _SAMPLED_LINES))
        if top and top[0][0] == 1 and (hint := _SEP_LINE.fullmatch(top[0][1])):
            declared, self.lines_before_data, top = hint[1], 1, top[1:]
            self.above_header = [(1, [hint[0]])]
        if not top and not self.notes_line:
            return True
        widths = {}
        for delimiter in (declared,) if declared else _DELIMITERS:
            rows = [self._try_split(number, line, delimiter)[0] for number, line in top]
            if any(map(matcher.is_header, rows)):
                return False
            widths[delimiter] = mode(map(len, rows)) if rows else len(source.columns)
        fitting = [d for d, width in widths.items() if width > 1 and width in matcher.list_widths()]
        if len(fitting) > 1 and top:
            problem = f"both {show(fitting[0])} and {show(fitting[1])} could be its delimiter"
            raise UnreadableError(problem, line=top[0][0], setting="delimiter")
        self.delimiter = fitting[0] if fitting else max(widths, key=lambda d: widths[d])
        width = widths[self.delimiter]
        if len(source.columns) == 1 and not declared and self.delimiter == ",":
            width = 1  # As under a header: a comma is part of a number, or makes a bad row.
        elif width == len(source.columns) + 1 and top[0][1].rstrip().endswith(self.delimiter):
            width -= 1
        self.layout = matcher.match_order(width, top[0][0] if top else None)
        self.conventions["header"] = "none"
        return True

    def _read_header(self, source: Source, matcher: HeaderMatcher) -> None:
        declared = source.format.delimiter
        delimiters = (declared,) if declared else _DELIMITERS
        best: tuple[tuple[bool, int], int, int, str, list[str]] | None = None
        seen: list[tuple[int, str]] = []
        with closing(self._lines()) as lines:
            for number, line in islice(lines, HEADER_SEARCH_ROWS):
                seen.append((number, line))
                if number == 1 and (hint := _SEP_LINE.fullmatch(line)):
                    delimiters = (hint[1],)
                    continue
                for delimiter in delimiters if line.strip(BLANKS + ",;|\x1a") else ():
                    cells, last = self._try_split(number, line, delimiter)
                    rank = matcher.rank(cells)
                    is_wider = best and best[:2] == (rank, number) and len(cells) > len(best[4])
                    if not best or rank > best[0] or is_wider:
                        best = (rank, number, last, delimiter, cells)
                if best and matcher.is_certain(best[0]):
                    break
            if best is None:
                if any(line.strip(BLANKS + ",;|") for _, line in lines):
                    raise UnreadableError(f"no header in its first {HEADER_SEARCH_ROWS} lines")
                return
        _, number, self.lines_before_data, self.delimiter, cells = best
        setting = None if matcher.find_columns(cells) else NO_HEADER
        is_unsplit = len(cells) == 1 and len(source.columns) > 1
        self.layout = matcher.match_header(cells, number, "delimiter" if is_unsplit else setting)
        if not self._has_quoting and any(re.fullmatch(r' *".+" *', cell) for cell in cells):
            raise UnreadableError(
                "its header is quoted, and format.quote: none would leave quotes in its values",
                line=number,
                remedy="Remove that setting, or give such files a source of their own",
            )
        if all(re.fullmatch(r" *'.+' *", cell) for cell in cells):
            raise UnreadableError(
                "it is quoted with apostrophes, which would stay in its values",
                line=number,
                remedy="Save it with double quotes",
            )
        self.above_header = [
            (at, self._try_split(at, line, self.delimiter)[0]) for at, line in seen[: number - 1]
        ]

    def _settle_delimiter(self, source: Source, layout: Layout) -> None:
        """Find whether the delimiter divides anything, and whether it also ends each row."""
        self.separator = self.delimiter
        bound = layout.bind(source.columns).items()
        types: dict[int, str] = {at: c.data_type.name for at, c in bound if c.data_type}
        if len(layout.names) > 1:
            self.conventions["delimiter"] = "tab" if self.delimiter == "\t" else self.delimiter
            self._spare_delimiter = self._has_spare_delimiter(types)
        elif not source.format.delimiter and types.get(0, "text") != "text":
            self.delimiter = _NO_DELIMITER  # The comma of 1,5 divides nothing.

    def _try_split(self, number: int, line: str, delimiter: str) -> tuple[list[str], int]:
        with suppress(UnreadableError), closing(self._lines(number)) as more:
            cells, last = self._split(number, line, islice(more, 20), delimiter)
            if cells is not None:
                return cells, last
        return [line.rstrip("\r\n")], number

    def _has_spare_delimiter(self, types: dict[int, str]) -> bool:
        """Whether the records end in a delimiter that the header lacks, and for no worse reason."""
        rows, line = [], 0
        with closing(self.records()) as records:
            for record in islice(records, 20):
                cells = [str(cell).strip() for cell in record.cells]
                if sum(map(bool, cells)) < 2:
                    continue
                if len(cells) != len(record.layout.names) + 1 or cells[-1]:
                    return False
                rows.append(cells)
                line = record.line
        # An unquoted 12,50 also pushes an empty last field over the edge.
        may_be_cents = self.delimiter == "," and any(
            cells[at][-1:].isdigit() and "." not in cells[at] and cells[at + 1].isdigit()
            for cells in rows
            for at, name in types.items()
            if name in ("decimal", "double")
        )
        if len(rows) == 1 and not may_be_cents:
            return self._is_unshifted(rows[0], line, types)
        return bool(rows) and not may_be_cents

    def _is_unshifted(self, cells: list[str], line: int, types: dict[int, str]) -> bool:
        """Whether a lone row shows that no delimiter inside a text has pushed its cells along."""
        with closing(self._lines(line - 1)) as lines:
            text = next(lines)[1]
        if self._has_quoting and (text.startswith('"') or f'{self.delimiter}"' in text):
            return True  # Its writer would have quoted that text too.
        last = max(at for at, cell in enumerate(cells) if cell)
        may_be_address = self.delimiter == "," and any(
            types.get(at, "text") == "text" and cells[at + 1].isdigit() for at in range(last)
        )
        return types.get(last, "text") != "text" and not may_be_address


def _drop_blank_lines(lines: _Lines, count: Callable[[range], object]) -> _Lines:
    """Pass on the lines with which records start, and give each run of empty ones to `count`."""
    first = number = 0
    for number, line in lines:
        if line in _LINE_ENDS:
            first = first or number
            continue
        if first:
            count(range(first, number))
            first = 0
        yield number, line
    if first:
        count(range(first, number + 1))
