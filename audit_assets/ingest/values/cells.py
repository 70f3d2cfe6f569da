"""Defines the cells that every reader gives, and the errors for a bad value and a bad file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

BLANKS = " \t\r\n\xa0\u200b\ufeff"
"""Trimmed from both ends of every value."""


class Number(str):
    """A number that the format itself marks as one, so that its point is a decimal point."""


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


class UnreadableError(Exception):
    """The file as a whole cannot be read exactly, so setting rows aside would not help."""

    def __init__(
        self,
        problem: str,
        *,
        line: int | None = None,
        place: str | None = None,
        setting: str | None = None,
        remedy: str = "Fix the file",
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.line = line
        self.place = place
        """Where, if a line does not say enough."""
        self.setting = setting
        """What to set under the source's `format` instead."""
        self.remedy = remedy


class LimitError(UnreadableError):
    """The file is past one of the limits in the source's `format`."""

    def __init__(self, what: str, limit: str, value: int, line: int | None = None) -> None:
        super().__init__(f"{what} is past the limit of {value:,}", line=line, setting=limit)


def show(text: str, limit: int = 80) -> str:
    """A value for a message: quoted, on one line, short, with no control characters."""
    quoted = json.dumps(text if len(text) <= limit else text[:limit] + "…", ensure_ascii=False)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in quoted)
