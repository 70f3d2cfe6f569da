"""Turns what a workbook stores in a cell into the text that a person sees there."""

import re
from collections.abc import Sequence
from datetime import datetime, time
from decimal import Decimal

import numpy as np
from openpyxl.utils.datetime import from_excel

from audit_assets.ingest.formats.records import CellColumn
from audit_assets.ingest.formats.workbooks import NumberCell, StoredValue
from audit_assets.ingest.values.cells import Cell, ErrorCell, Number
from audit_assets.ingest.values.columns import TEMPORAL
from audit_assets.project.model.tables import DataType

TEXT = DataType("text")
_DIGIT_MASK = re.compile(r'(?:\[\$-\w+\])?(0[0\\\-./" ]*0)(?:;.*)?')
_LIKELY_SERIALS = (10_000, 80_000)
"""Day numbers from 1927 to 2119."""
_SEVEN_PLACES = re.compile(r"\.\d{7}")


class DateCell(str):
    """A cell that the workbook holds as a date."""

    __slots__ = ()


def convert_cell(value: StoredValue, data_type: DataType, epoch: datetime) -> Cell:
    if value is None or isinstance(value, str | ErrorCell):
        return value
    if isinstance(value, NumberCell):
        return _convert_number(value.value, value.mask, data_type, epoch)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return DateCell(value.date() if value.time() == time() else value)
    return str(value)


def convert_dates(texts: Sequence[str], epoch: datetime) -> CellColumn | None:
    """Convert many day numbers that are formatted as dates. None if one is out of the ordinary."""
    values = np.fromiter(map(float, texts), float)
    if not _LIKELY_SERIALS[0] < values.min() <= values.max() < _LIKELY_SERIALS[1]:
        return None
    days, fractions = np.divmod(values, 1)
    milliseconds = days * 86_400_000 + np.rint(fractions * 86_400 * 1_000)  # As `from_excel` does.
    moments = np.datetime64(epoch, "us") + milliseconds.astype("timedelta64[ms]")
    written = b"|".join(moments.astype("S26").tolist()).decode()
    short = written.replace("T00:00:00.000000", "").replace(".000000", "").replace("T", " ")
    return CellColumn(short.split("|"), DateCell)


def convert_amounts(texts: Sequence[str]) -> CellColumn | None:
    """Convert many numbers for an integer or decimal column. None if one may need rounding."""
    shown = [f"{value:.15g}" for value in map(float, texts)]
    joined = " ".join(shown)
    is_plain = not ("e" in joined or "inf" in joined or _SEVEN_PLACES.search(joined))
    return CellColumn(shown, Number) if is_plain else None


def trim_row(cells: list[Cell]) -> list[Cell]:
    while cells and not str(cells[-1] or "").strip():
        cells.pop()
    return cells


def _convert_number(value: float, mask: str, data_type: DataType, epoch: datetime) -> Cell:
    type_name = data_type.name
    if type_name in TEMPORAL and _LIKELY_SERIALS[0] < value < _LIKELY_SERIALS[1]:
        return DateCell(from_excel(value, epoch))
    if type_name == "double":
        return Number(repr(value))
    if abs(value) >= 1e15:
        return ErrorCell(str(value), "has more digits than the 15 that a spreadsheet keeps")
    # Fifteen digits are all that Excel shows. The rest is noise from binary arithmetic,
    # which a subtraction can raise to the tenth decimal place.
    number = Decimal(f"{value:.15g}")
    is_coarse = type_name != "text" and data_type.scale <= 6
    if is_coarse and abs(number - round(number, 6)) < Decimal("1e-9"):
        number = round(number, 6).normalize()
    text = f"{number:f}"
    if type_name == "text" and text.isdigit() and (masked := _DIGIT_MASK.fullmatch(mask)):
        return _apply_mask(text, masked[1])
    return Number(text)


def _apply_mask(digits: str, mask: str) -> str:
    """Apply a number format to digits: 1310 formatted as `00000` is the postcode 01310."""
    if re.fullmatch(r"0+\.0+", mask):
        return digits
    mask = re.sub(r'[\\"]', "", mask)
    if len(digits) > mask.count("0"):
        return digits
    padded = iter(digits.zfill(mask.count("0")))
    return "".join(next(padded) if char == "0" else char for char in mask)
