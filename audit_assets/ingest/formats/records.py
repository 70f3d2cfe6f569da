"""Defines the interface of every format's reader."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import NamedTuple

from audit_assets.ingest.formats.headers import Layout
from audit_assets.ingest.values.cells import Cell


class Record(NamedTuple):
    line: int
    cells: Sequence[Cell]
    layout: Layout
    problem: str | None = None
    """Why the cells cannot be matched with the layout."""


class Reader(ABC):
    """One open file. Making one reads the header, or raises `UnreadableError`."""

    unit = "line"
    separator = ", "
    """Between the cells of a record that a message shows."""
    has_non_data = False
    """The format is laid out for people, so not every row is data."""

    def __init__(self) -> None:
        self.conventions: dict[str, str] = {}
        self.layout: Layout | None = None
        """None if the file is empty, or if each record has a layout of its own."""
        self.numeric_positions: set[int] = set()
        """The columns that the format itself types as numbers."""
        self.above_header: list[tuple[int, Sequence[Cell]]] = []

    @abstractmethod
    def records(self) -> Generator[Record, None, None]:
        """The records after the header, from the first, each time it is called."""

    def place(self, line: int, position: int | None = None) -> str:
        return f"{self.unit} {line}"
