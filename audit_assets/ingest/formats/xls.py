"""Reads the workbooks of Excel 2003 and earlier, through xlrd."""

import io
import math
import struct
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xlrd
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from xlrd.compdoc import SIGNATURE, CompDoc

from audit_assets.ingest.formats import workbooks
from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.workbooks import Merge, StoredValue
from audit_assets.ingest.values.cells import ErrorCell
from audit_assets.project.model.formats import Limits

_FORMULA, _CALCULATED_BY = 0x0006, 0x01C1
_EXCEL_97 = b"\x09\x08\x10\x00\x00\x06"
_STAND_INS = (bytes(8), b"\x03\0\0\0\0\0\xff\xff")
"""The results that libraries store for a formula: zero, and an empty text."""
_NO_RESULT = 0xFE
"""An error code that Excel does not use."""


class WorkbookXls:
    def __init__(self, path: Path, limits: Limits) -> None:
        workbooks.require_room("the workbook", path.stat().st_size, limits)
        content = path.read_bytes()
        with _catch_damage():
            self._book = xlrd.open_workbook_xls(
                file_contents=_mark_uncalculated(_extract_stream(content)),
                logfile=io.StringIO(),
                formatting_info=True,
                on_demand=True,
                ragged_rows=True,
            )
            self._masks = [self._find_mask(style.format_key) for style in self._book.xf_list]
            self.sheets: list[str] = self._book.sheet_names()
            if not self.sheets:
                raise ValueError("it has no worksheet")
        self.epoch = MAC_EPOCH if self._book.datemode else WINDOWS_EPOCH
        self._loaded: str | None = None

    def rows(self, title: str) -> Generator[list[StoredValue], None, None]:
        with _catch_damage():
            sheet = self._load_sheet(title)
            for row in range(sheet.nrows):
                yield [self._read_cell(cell) for cell in sheet.row(row)]

    def merges(self, title: str) -> list[Merge]:
        with _catch_damage():
            ranges = self._load_sheet(title).merged_cells
            return [Merge(top + 1, bottom, left) for top, bottom, left, _ in ranges]

    def _load_sheet(self, title: str) -> Any:
        """Load a sheet in place of the last one. Before Excel 5, xlrd cannot load one twice."""
        if self._loaded not in (None, title) and self._book.on_demand:
            self._book.unload_sheet(self._loaded)
        self._loaded = title
        return self._book.sheet_by_name(title)

    def _find_mask(self, key: int) -> str:
        found = self._book.format_map.get(key)
        if found and found.format_str is None and found.type == xlrd.formatting.FDT:
            return "yyyy-mm-dd"  # A date in the style of the reader's country.
        return (found and found.format_str) or BUILTIN_FORMATS.get(key, "")

    def _read_cell(self, cell: Any) -> StoredValue:
        match cell.ctype:
            case xlrd.XL_CELL_TEXT:
                return cell.value or None
            case xlrd.XL_CELL_NUMBER | xlrd.XL_CELL_DATE if not math.isfinite(cell.value):
                return ErrorCell(str(cell.value), "is stored as a number, but is not one")
            case xlrd.XL_CELL_NUMBER | xlrd.XL_CELL_DATE:
                value = int(cell.value) if cell.value.is_integer() else cell.value
                return workbooks.read_number_cell(value, self._masks[cell.xf_index], self.epoch)
            case xlrd.XL_CELL_BOOLEAN:
                return bool(cell.value)
            case xlrd.XL_CELL_ERROR if cell.value == _NO_RESULT:
                return ErrorCell("=…", workbooks.IS_UNCALCULATED)
            case xlrd.XL_CELL_ERROR:
                text = xlrd.error_text_from_code.get(cell.value, "#ERROR")
                return ErrorCell(text, workbooks.IS_ERROR)
        return None


@contextmanager
def _catch_damage() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # xlrd meets damage with assertions and errors of every kind.
        raise UnreadableError(
            f"it is not a whole xls workbook, or has a password ({error or type(error).__name__})",
            remedy="Save it again as .xlsx, with no password",
        ) from None


def _extract_stream(content: bytes) -> bytes:
    """Take the workbook's records out of the container that holds them since Excel 5."""
    if not content.startswith(SIGNATURE):
        return content
    container = CompDoc(content, logfile=io.StringIO())
    # xlrd would follow a circular chain of small sectors for ever.
    links = [sector for sector in container.SSAT if sector >= 0]
    starts = {node.first_SID for node in container.dirlist if _is_small(node, container)}
    for sector in starts:
        for _ in range(len(links) + 1):
            sector = container.SSAT[sector] if 0 <= sector < len(container.SSAT) else -1
        if sector >= 0:
            raise ValueError("its sectors form a circle")
    for name in ("Workbook", "Book"):
        memory, start, length = container.locate_named_stream(name)
        if memory:
            return bytes(memory[start : start + length])
    raise ValueError("it holds no sheets")


def _is_small(node: Any, container: CompDoc) -> bool:
    is_book = node.name.lower() in ("workbook", "book")
    return bool(is_book and node.tot_size < container.min_size_std_stream)


def _mark_uncalculated(stream: bytes) -> bytes:
    """Turn formulas' stand-in results into errors, unless a spreadsheet calculated the workbook.

    xlrd gives a formula's result as any other value, so a stand-in would pass for zero or null.
    """
    if not stream.startswith(_EXCEL_97):
        return stream
    marked, at = bytearray(stream), 0
    while at + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, at)
        if kind == _CALCULATED_BY and any(stream[at + 8 : at + 12]):
            return stream
        if kind == _FORMULA and stream[at + 10 : at + 18] in _STAND_INS:
            marked[at + 10 : at + 18] = bytes([2, 0, _NO_RESULT, 0, 0, 0, 0xFF, 0xFF])
        at += 4 + length
    return bytes(marked)
