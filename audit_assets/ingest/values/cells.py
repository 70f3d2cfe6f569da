"""Defines the cells that every reader gives, and the error for a bad value."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

BLANKS = " \t\r\n\xa0\u200b\ufeff"
"""Trimmed from both ends of every value."""


class Number(str):
    """A number that the format itself marks as one, so that its point is a decimal point."""

    __slots__ = ()


@dataclass(frozen=True)
class ErrorCell:
    """A cell that its format shows to be wrong, such as a spreadsheet's `#REF!`."""

    text: str
    problem: str

    def __str__(self) -> str:
        return self.text


Cell = str | ErrorCell | None


def strip_cell(cell: Cell) -> str:
    return "" if cell is None else str(cell).strip(BLANKS)


def drop_blanks(cells: Sequence[Cell]) -> dict[int, str]:
    """The cells that are not blank, by position."""
    return {at: text for at, cell in enumerate(cells) if (text := strip_cell(cell))}


class BadValueError(Exception):
    """One value is wrong. The message continues a sentence that starts with the value."""


def show(text: str, limit: int = 80) -> str:
    """A value for a message: quoted, on one line, short, with no control characters."""
    quoted = json.dumps(text if len(text) <= limit else text[:limit] + "…", ensure_ascii=False)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in quoted)
