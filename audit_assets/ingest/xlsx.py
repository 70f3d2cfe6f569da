"""Excel workbooks: the one sheet that holds the table, and cells as a person would see them."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.datetime import from_excel
from openpyxl.utils.escape import unescape

from audit_assets.ingest.cells import Cell, Faulty, Number, UnreadableError, past_limit, shown
from audit_assets.ingest.headers import HEADER_SEARCH_ROWS, Binder, name_key
from audit_assets.ingest.records import Reader, Record
from audit_assets.project.tables import DataType, Source

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_ROW = re.compile(rb'[<:]row r="(\d+)"')
_FORMULA = re.compile(rb"[<:]f[ >/]")
_DIGIT_MASK = re.compile(r'(?:\[\$-\w+\])?(0[0\\\-./" ]*0)(?:;.*)?')
_YEAR_LAST = re.compile(r"(\d\d?)[-/](\d\d?)[-/]\d\d", re.ASCII)
_LIKELY_SERIALS = (10_000, 80_000)
"""Day numbers from 1927 to 2119."""
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    SyntaxError,
    LookupError,
    ValueError,
    TypeError,
)
_TEXT = DataType("text")
_Rows = list[list[Cell]]

# openpyxl warns of each feature that it would lose on saving, and nothing is saved.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")


class _DateCell(str):
    """A cell that the workbook holds as a date."""


class _Dates:
    """Opening a day-first CSV, a month-first Excel converts 03/04 wrongly and leaves 25/03 text."""

    def __init__(self) -> None:
        self._left_as_text: tuple[int, str] | None = None
        self._could_swap = self._is_cleared = False

    def note(self, row: int, cell: Cell) -> None:
        if isinstance(cell, _DateCell):
            self._is_cleared |= cell[8:10] > "12"
            self._could_swap |= cell[8:10] != cell[5:7]
        elif isinstance(cell, str) and (written := _YEAR_LAST.match(cell)):
            if max(map(int, written.groups())) > 12:
                self._left_as_text = self._left_as_text or (row, cell)
            else:
                self._is_cleared = True  # Excel would have converted this one too.

    def swapped(self) -> tuple[int, str] | None:
        return self._left_as_text if self._could_swap and not self._is_cleared else None


class Workbook(Reader):
    unit = "row"
    has_margins = True

    def __init__(self, path: Path, source: Source, binder: Binder) -> None:
        super().__init__()
        self._path, self._binder, self._limits = path, binder, source.format.limits
        self._types: dict[int, DataType] = {}
        with _reading(), zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > (limit := self._limits.max_unpacked_bytes):
            raise past_limit("its unpacked size", "max_unpacked_bytes", limit)
        with self._open() as book:
            self._epoch = book.epoch
            self._sheet, rows = self._choose_sheet(book, source.format.sheet)
        self.conventions["sheet"] = self._sheet
        if (found := self._header(rows)) is None:
            return
        self._header_row = found + 1
        self.above_header = list(enumerate(rows[:found], start=1))
        self._names = tuple("" if cell is None else str(cell) for cell in rows[found])
        try:
            self.layout = binder.header(self._names, self._header_row)
        except UnreadableError as error:
            error.place = self.place(self._header_row)
            raise
        for column, at in zip(source.columns, self.layout.positions, strict=True):
            if at is not None and column.data_type:
                self._types[at] = column.data_type

    def place(self, line: int, position: int | None = None) -> str:
        row = f"sheet {shown(self._sheet)} row {line}"
        return row if position is None else f"{row} (cell {get_column_letter(position + 1)}{line})"

    def records(self) -> Generator[Record, None, None]:
        if not (layout := self.layout):
            return
        dates = {at: _Dates() for at, t in self._types.items() if t.name in ("date", "timestamp")}
        with self._open() as book, closing(self._rows(book)) as rows:
            for number, cells in islice(enumerate(rows, start=1), self._header_row, None):
                if len(cells) > len(layout.names):
                    layout = self._binder.layout(
                        self._names + ("",) * (len(cells) - len(self._names))
                    )
                cells = cells + [None] * (len(layout.names) - len(cells))
                for at, seen in dates.items():
                    seen.note(number, cells[at])
                yield Record(number, cells, layout)
        for at, seen in dates.items():
            if found := seen.swapped():
                raise UnreadableError(
                    f"{shown(found[1])} is text, and the column's real dates all fall on days 1 to"
                    " 12: a spreadsheet set to another country has swapped their days and months",
                    place=self.place(found[0], at),
                    remedy="Land the original CSV, or check the dates and make them all real dates",
                )

    @contextmanager
    def _open(self, *, formulas: bool = False) -> Iterator[Any]:
        with _reading(), self._path.open("rb") as file:
            book = openpyxl.load_workbook(
                file, read_only=True, data_only=not formulas, keep_links=False
            )
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Writers misstate them.
            with closing(book):
                yield book

    def _choose_sheet(self, book: Any, declared: str | None) -> tuple[str, _Rows]:
        sheets = book.worksheets
        if declared:
            named = [sheet for sheet in sheets if sheet.title == declared]
            named = named or [s for s in sheets if name_key(s.title) == name_key(declared)]
            if not named:
                titles = ", ".join(shown(sheet.title) for sheet in sheets)
                raise UnreadableError(f"no sheet {shown(declared)} among {titles}", setting="sheet")
            sheets = named
        tops = {
            sheet.title: [self._cells(row) for row in islice(sheet.rows, HEADER_SEARCH_ROWS)]
            for sheet in sheets
        }
        ranks = {
            title: (*max(map(self._binder.rank, rows), default=(False, 0)), any(rows))
            for title, rows in tops.items()
        }
        fitting = [title for title, rank in ranks.items() if rank[0]]
        # A sheet with a header and nothing under it is a template, not a rival.
        fitting = [
            t for t in fitting if any(tops[t][(self._header(tops[t]) or 0) + 1 :])
        ] or fitting[:1]
        if len(fitting) > 1:
            raise UnreadableError(
                f"sheets {', '.join(map(shown, fitting))} all have the source's columns",
                setting="sheet",
                remedy="Save each as a file of its own",
            )
        title = fitting[0] if fitting else max(ranks, key=lambda title: ranks[title])
        if not any(tops[title]) and any(map(self._cells, book[title].rows)):
            raise UnreadableError(f"no header in the first {HEADER_SEARCH_ROWS} rows")
        return title, tops[title]

    def _header(self, rows: _Rows) -> int | None:
        ranks = {at: self._binder.rank(row) for at, row in enumerate(rows) if row}
        certain = (at for at, rank in ranks.items() if self._binder.is_certain(rank))
        return next(certain, max(ranks, key=lambda at: ranks[at], default=None))

    def _rows(self, book: Any) -> Generator[list[Cell], None, None]:
        sheet = book[self._sheet]
        has_formulas, merged = _survey(sheet)
        carried: dict[int, tuple[int, Cell]] = {}
        with closing(self._formula_rows(has_formulas)) as formula_rows:
            for number, (row, formulas) in enumerate(
                zip(sheet.rows, formula_rows, strict=False), 1
            ):
                cells = [self._cell(cell, at) for at, cell in enumerate(row)]
                for at, formula in enumerate(formulas):
                    if formula.data_type == "f" and cells[at] is None and row[at].data_type == "n":
                        problem = "is a formula that was saved without its result"
                        cells[at] = Faulty(
                            str(getattr(formula.value, "text", formula.value)), problem
                        )
                # A cell that is merged downwards shows its value on each of its rows.
                for at, last in merged.get(number, ()) if number > self._header_row else ():
                    carried[at] = (last, cells[at] if at < len(cells) else None)
                    if last > number and self._types.get(at, _TEXT).name in ("decimal", "double"):
                        problem = "is merged over several rows, and might count once or on each"
                        top = carried[at][1]
                        carried[at] = (last, top and Faulty(str(top), problem))
                for at, (last, value) in carried.items() if any(cells) else ():
                    if number <= last:
                        cells += [None] * (at + 1 - len(cells))
                        cells[at] = value
                yield _without_empty_end(cells)

    def _formula_rows(self, has_formulas: bool) -> Generator[Any, None, None]:
        if not has_formulas:
            yield from repeat(())
        with self._open(formulas=True) as book:
            yield from book[self._sheet].rows

    def _cells(self, row: Any) -> list[Cell]:
        return _without_empty_end([self._cell(cell, at) for at, cell in enumerate(row)])

    def _cell(self, cell: Any, at: int) -> Cell:
        value = cell.value
        if value is None:
            return None
        if cell.data_type == "e":
            return Faulty(str(value), "is a spreadsheet's error, not a value")
        if isinstance(value, str):
            if len(value) > (limit := self._limits.max_line_bytes):
                raise past_limit("a cell's length", "max_line_bytes", limit, cell.row)
            return unescape(value)
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, datetime):
            return _DateCell(value.date() if value.time() == time() else value)
        if isinstance(value, date | time | timedelta):
            return str(value)
        return self._number(value, self._types.get(at, _TEXT), cell.number_format or "")

    def _number(self, value: float, data_type: DataType, mask: str) -> Cell:
        type_name = data_type.name
        if type_name in ("date", "timestamp") and _LIKELY_SERIALS[0] < value < _LIKELY_SERIALS[1]:
            return _DateCell(from_excel(value, self._epoch))
        if type_name == "double":
            return Number(repr(value))
        if abs(value) >= 1e15:
            return Faulty(str(value), "has more digits than the 15 that a spreadsheet keeps")
        # Fifteen digits are all that Excel shows. The rest is noise from binary arithmetic,
        # which a subtraction can raise to the tenth decimal place.
        number = Decimal(f"{value:.15g}")
        is_coarse = type_name != "text" and data_type.scale <= 6
        if is_coarse and abs(number - round(number, 6)) < Decimal("1e-9"):
            number = round(number, 6).normalize()
        text = f"{number:f}"
        if type_name == "text" and text.isdigit() and (masked := _DIGIT_MASK.fullmatch(mask)):
            return _masked(text, masked[1])
        return Number(text)


def _masked(digits: str, mask: str) -> str:
    """A postcode kept as the number 1310 and formatted `00000` is the text 01310."""
    if re.fullmatch(r"0+\.0+", mask):
        return digits
    mask = re.sub(r'[\\"]', "", mask)
    if len(digits) > mask.count("0"):
        return digits
    padded = iter(digits.zfill(mask.count("0")))
    return "".join(next(padded) if char == "0" else char for char in mask)


def _survey(sheet: Any) -> tuple[bool, dict[int, set[tuple[int, int]]]]:
    """What openpyxl's streaming mode keeps quiet: formulas, and (column, last row) of merges."""
    has_formulas, tail, last = False, b"", 0
    merged: dict[int, set[tuple[int, int]]] = {}
    with sheet._get_source() as xml:
        while block := xml.read(2**20):
            has_formulas = has_formulas or bool(_FORMULA.search(tail + block))
            for cells in _MERGED.findall(tail + block):
                left, top, _, bottom = (edge or 0 for edge in range_boundaries(cells.decode()))
                merged.setdefault(top, set()).add((left - 1, bottom))
            for row in _ROW.finditer(tail + block):
                if row.end() > len(tail):
                    if int(row[1]) <= last:  # openpyxl would skip it.
                        raise ValueError(f"row {int(row[1])} comes after row {last}")
                    last = int(row[1])
            tail = block[-64:]
    return has_formulas, merged


def _without_empty_end(cells: list[Cell]) -> list[Cell]:
    while cells and not str(cells[-1] or "").strip():
        cells.pop()
    return cells


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise UnreadableError(
            f"it is not a whole xlsx workbook ({error})",
            remedy="Save it again as .xlsx, with no password",
        ) from None
