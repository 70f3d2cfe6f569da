"""Defines what a workbook of either generation gives to the reader of sheets."""

from collections.abc import Collection, Generator, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple, Protocol

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from audit_assets.ingest.formats.errors import LimitError
from audit_assets.ingest.values.cells import ErrorCell
from audit_assets.project.model.formats import Limits

IS_ERROR = "is a spreadsheet's error, not a value"
IS_UNCALCULATED = "is a formula that was saved without its result"
_LONGEST_MASK = 255
"""Excel's own limit. The patterns that read a mask are slow on much longer text."""


class NumberCell(NamedTuple):
    value: float
    mask: str
    """The cell's number format."""


StoredValue = str | bool | NumberCell | date | time | timedelta | ErrorCell | None


class Merge(NamedTuple):
    top: int
    bottom: int
    """Both are row numbers, which count from 1."""
    position: int


class Workbook(Protocol):
    epoch: datetime

    @property
    def sheets(self) -> Collection[str]:
        """The worksheets' titles."""

    def rows(self, title: str) -> Generator[list[StoredValue], None, None]:
        """Every row from the first, blank ones too."""

    def merges(self, title: str) -> Iterable[Merge]: ...


@lru_cache(maxsize=1024)
def shows_date(mask: str) -> bool:
    """Whether a number format shows a date, a time or a duration."""
    return bool(is_date_format(mask[:_LONGEST_MASK]))


@lru_cache(maxsize=1024)
def shows_duration(mask: str) -> bool:
    return bool(is_timedelta_format(mask[:_LONGEST_MASK]))


def read_number_cell(value: float, mask: str, epoch: datetime) -> StoredValue:
    """Give a stored number as the date, time or number that its mask makes of it."""
    if not shows_date(mask):
        return NumberCell(value, mask[:_LONGEST_MASK])
    with suppress(OverflowError, ValueError):
        moment: StoredValue = from_excel(float(value), epoch, shows_duration(mask))
        return moment
    return ErrorCell(f"{value:.15g}", "is formatted as a date, but is out of the range of dates")


def require_room(what: str, size: int, limits: Limits) -> None:
    """Refuse a workbook if this part of it, which is held in memory, is too large."""
    if size > limits.max_workbook_bytes:
        raise LimitError(f"the size of {what}", "max_workbook_bytes", limits.max_workbook_bytes)


def require_few_cells(count: int, limits: Limits) -> None:
    if count > limits.max_cells:
        raise LimitError("its count of cells", "max_cells", limits.max_cells)
