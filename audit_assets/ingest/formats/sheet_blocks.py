"""Reads an xlsx sheet a block at a time, which is several times quicker than parsing its XML.

One pattern takes apart the rows that are written in the usual way, and their cells are converted a
column at a time. All text between such rows goes to the XML parser, so none is passed over.
"""

import io
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress, repeat
from operator import eq, length_hint
from typing import NamedTuple, TypeVar
from xml.etree.ElementTree import Element, fromstring

from openpyxl.utils import get_column_letter

from audit_assets.ingest.formats import sheet_cells, workbooks
from audit_assets.ingest.formats.records import CellColumn
from audit_assets.ingest.formats.scans import WIDEST_FOR_SQL
from audit_assets.ingest.formats.spreadsheet_xml import LAST_ROW, WorkbookXml, unescape_text
from audit_assets.ingest.formats.xml_stream import get_tag, stream_elements
from audit_assets.ingest.values.cells import Cell
from audit_assets.project.model.formats import Limits
from audit_assets.project.model.tables import DataType

_BLOCK = 2**18
_LONGEST_TAIL = 2**23
"""What follows the rows, such as merges and links."""
_HEAD = re.compile(
    rb"(?:\xef\xbb\xbf)?"
    rb"(?:<\?xml version=.1\.0.(?: encoding=.(?i:utf-8).)?(?: standalone[^<>]+)?\?>)?"
    rb"\s*(?P<root><worksheet[^<>]*>)(?:[^<]|<(?![!?]|sheetData))*+<sheetData>"
)
_FORMULA = (
    r'<f(?: aca="false")?(?: t="shared")?(?: ref="[A-Z0-9:]+")?(?: si="[0-9]+")?'
    r"(?:/>|>(?:[^<>&\x00-\x1f\ufffe\uffff]|&(?:amp|lt|gt|quot|apos);)*+</f>)"
)
_ATTRIBUTE = re.compile(r'(\w)="(\w+)"')
_NUMERIC = re.compile(r"[0-9.eE+-]+")
_Column = CellColumn | list[Cell]
"""A list if the cells are not all of one kind."""
_T = TypeVar("_T")


class FilledRows(NamedTuple):
    """Rows that follow each other. None is blank, and no cell holds only blanks."""

    columns: Sequence[CellColumn]

    @property
    def height(self) -> int:
        return len(self.columns[0].texts)


Rows = list[Cell] | FilledRows
"""One row or many."""


def list_rows(rows: Rows) -> Iterable[list[Cell]]:
    if not isinstance(rows, FilledRows):
        return (rows,)
    cells = zip(*map(_list_cells, rows.columns), strict=True)
    return map(sheet_cells.trim_row, map(list, cells))


class IrregularSheetError(ValueError):
    """The rest of the sheet must be parsed as XML, which may also find it damaged or too large."""


class SheetBlocks:
    def __init__(self, book: WorkbookXml, types: Mapping[int, DataType], limits: Limits) -> None:
        self._book, self._types, self._limits = book, types, limits
        self._width = max(types, default=0) + 1
        self._root = ""
        self._last = self._cells = self._size = 0
        """The last row's number, and upper bounds of the cells and characters up to it."""

    def rows(self, title: str) -> Generator[Rows, None, None]:
        """Every row from the first, blank ones too."""
        with self._book.open_sheet(title) as xml:
            if not (head := _HEAD.match(rest := xml.read(_BLOCK))):
                raise IrregularSheetError
            self._root, rest = head["root"].decode(), rest[head.end() :]
            self._require_no_rows(head[0] + b"</sheetData></worksheet>")
            while b"</sheetData>" not in rest:
                cut, block = max(rest.rfind(b"<row "), 0), xml.read(_BLOCK)
                if not block or len(rest) - cut > _BLOCK:
                    raise IrregularSheetError
                yield from self._read_rows(rest[:cut])
                rest = rest[cut:] + block
            rows, end, tail = rest.partition(b"</sheetData>")
            yield from self._read_rows(rows)
            self._require_no_rows(head[0] + end + tail + xml.read(_LONGEST_TAIL))
            if xml.read(1):
                raise IrregularSheetError

    def _require_no_rows(self, xml: bytes) -> None:
        if list(stream_elements(io.BytesIO(xml), {"row"}, self._limits.max_line_bytes)):
            raise IrregularSheetError

    def _read_rows(self, xml: bytes) -> Iterator[Rows]:
        width = min(self._width, WIDEST_FOR_SQL)
        pattern = _compile_row(width, has_formulas=not self._book.is_uncalculated)
        parts, step = pattern.split(xml.decode()), pattern.groups + 1
        between = [other.strip(" \r\n") for other in parts[::step]]
        numbers = list(map(int, parts[1::step]))
        self._parse("".join(f'<row r="1"{others}/>' for others in set(parts[2::step])))
        columns = [
            self._convert_column(at, parts[3 + 2 * at :: step], parts[4 + 2 * at :: step])
            for at in range(width)
        ]
        self._count(len(numbers), width, sum(map(_measure_longest, columns)))
        following = range(self._last + 1, min(self._last + len(numbers), LAST_ROW) + 1)
        if not any(between) and numbers == list(following) and (filled := _join(columns)):
            self._last = numbers[-1]
            yield filled
            return
        rows = zip(numbers, zip(*map(_list_cells, columns), strict=True), strict=True)
        for other in between:
            for element in self._parse(other) if other else ():
                yield from self._place(*self._read_other_row(element))
            if row := next(rows, None):
                yield from self._place(row[0], list(row[1]))

    def _place(self, number: int, cells: list[Cell]) -> Iterator[list[Cell]]:
        if not self._last < number <= LAST_ROW:
            raise IrregularSheetError
        yield from ([] for _ in range(self._last + 1, number))
        self._last = number
        yield sheet_cells.trim_row(cells)

    def _parse(self, xml: str) -> Element:
        """Parse what stands among the rows. It fails if that opens a comment, or ends the rows."""
        [rows] = fromstring(f"{self._root}<sheetData>{xml}</sheetData></worksheet>")
        return rows

    def _read_other_row(self, row: Element) -> tuple[int, list[Cell]]:
        if get_tag(row) != "row" or (row.text or "").strip():
            raise IrregularSheetError
        number = int(row.get("r") or self._last + 1)
        cells = [
            sheet_cells.convert_cell(value, self._types.get(at, sheet_cells.TEXT), self._book.epoch)
            for at, value in enumerate(self._book.read_row(row, number))
        ]
        self._width = max(self._width, len(cells), len(row))
        self._count(1, len(cells), sum(map(length_hint, cells)))
        return number, cells

    def _count(self, rows: int, width: int, longest: int) -> None:
        self._cells, self._size = self._cells + rows * width, self._size + rows * longest
        limits = self._limits
        is_too_much = self._cells > limits.max_cells or self._size > limits.max_unpacked_bytes
        if is_too_much or longest > limits.max_line_bytes:
            raise IrregularSheetError

    def _convert_column(self, at: int, styles: list[str], texts: list[str]) -> _Column:
        """Convert a column's cells, given their attributes and texts, or None for an empty cell."""
        groups = {
            style: self._convert(at, style, list(compress(texts, map(eq, styles, repeat(style)))))
            for style in set(styles) - {None}
        }
        alike = {style: g for style, g in groups.items() if isinstance(g, CellColumn)}
        kinds = {group.kind for group in alike.values()}
        if len(alike) == len(groups) and len(kinds) <= 1:
            merged = _interleave(styles, {style: group.texts for style, group in alike.items()})
            return CellColumn(merged, next(iter(kinds), None))
        return _interleave(styles, {style: _list_cells(group) for style, group in groups.items()})

    def _convert(self, at: int, attributes: str, texts: list[str]) -> _Column:
        """Convert the cells of a column that have the same style and type."""
        book, data_type = self._book, self._types.get(at, sheet_cells.TEXT)
        found = dict(_ATTRIBUTE.findall(attributes))
        style, kind, column = found.get("s", "0"), found.get("t", "n"), None
        if not _NUMERIC.fullmatch("".join(texts)):
            # The parser resolves entities, and refuses what XML forbids.
            parsed = fromstring(f"<c><t>{'</t><t>'.join(texts)}</t></c>")
            texts = [element.text or "" for element in parsed]
        elif kind == "n" and workbooks.shows_date(mask := book.get_mask(style)):
            if not workbooks.shows_duration(mask):
                column = sheet_cells.convert_dates(texts, book.epoch)
        elif kind == "n" and data_type.name in ("integer", "decimal"):
            column = sheet_cells.convert_amounts(texts)
        if kind in ("s", "inlineStr"):
            strings = book.get_strings(texts) if kind == "s" else map(unescape_text, texts)
            return CellColumn(list(strings), str)
        if column:
            return column
        values = (book.read_value(kind, style, text) for text in texts)
        cells = [sheet_cells.convert_cell(value, data_type, book.epoch) for value in values]
        [first, *others] = set(map(type, cells))
        return (
            cells
            if others or not issubclass(first, str)
            else CellColumn(list(map(str, cells)), first)
        )


def _interleave(styles: Sequence[str], groups: Mapping[str, Iterable[_T]]) -> list[_T | None]:
    """Put each style's cells back in their rows."""
    sources: dict[str | None, Iterator[_T | None]] = {None: repeat(None)}
    sources.update((style, iter(cells)) for style, cells in groups.items())
    return [next(sources[style]) for style in styles]


def _list_cells(column: _Column) -> Sequence[Cell]:
    if not isinstance(column, CellColumn):
        return column
    return [column.get_cell(row) for row in range(len(column.texts))]


def _measure_longest(column: _Column) -> int:
    return max(
        map(length_hint, column.texts if isinstance(column, CellColumn) else column), default=0
    )


def _join(columns: Sequence[_Column]) -> FilledRows | None:
    """Return the columns as one block, unless a row may be blank or a column is of mixed kinds."""
    alike = [column for column in columns if isinstance(column, CellColumn)]
    if len(alike) < len(columns) or not any(c.kind and all(c.texts) for c in alike):
        return None
    if any("" in c.texts or any(map(str.isspace, filter(None, c.texts))) for c in alike):
        return None
    while not alike[-1].kind:
        alike.pop()
    return FilledRows(alike)


@lru_cache(maxsize=16)
def _compile_row(width: int, *, has_formulas: bool) -> re.Pattern[str]:
    """The groups are a row's number and other attributes, then each cell's attributes and text."""
    attributes = r'(?: s="[0-9]{1,5}")?+(?: t="(?:[snbed]|str|inlineStr)")?+'
    stored = f"(?:{_FORMULA})?+" * has_formulas + "<v>(?=[^<]++</v>)"
    inline = r'(?<=inlineStr">)<is><t(?: xml:space="preserve")?>(?=[^<]++</t>)'
    filled = f"({attributes})>(?:{stored}|{inline})([^<]++)</(?:v|t></is)></c>"
    cell = f"(?:{filled}|{attributes}(?: ?/>|></c>))"
    cells = (rf'(?:<c r="{get_column_letter(at + 1)}\1"{cell}|)' for at in range(width))
    others = r'(?: (?!xmlns)[\w:]++="[\w:.]*+")*+'
    return re.compile(rf'<row r="([0-9]{{1,7}})"({others})>{"".join(cells)}</row>')
