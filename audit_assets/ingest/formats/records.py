"""Defines the interface of every format's reader."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from audit_assets.ingest.formats.headers import Layout
from audit_assets.ingest.values.cells import Cell
from audit_assets.ingest.values.zones import ZoneHint


class Record(NamedTuple):
    line: int
    cells: Sequence[Cell]
    layout: Layout
    problem: str | None = None
    """Why the cells cannot be matched with the layout."""


class CellColumn(NamedTuple):
    """Cells of one kind, held as plain texts, which cost far less to make and to keep."""

    texts: Sequence[str | None]
    kind: type[str] | None
    """Such as `Number`. None if all the cells are None."""

    def get_cell(self, row: int) -> Cell:
        text = self.texts[row]
        return self.kind(text) if self.kind and text is not None else None


@dataclass(frozen=True)
class RecordBlock:
    """Records that follow each other and have no problem, held a column at a time."""

    lines: range
    columns: Sequence[CellColumn]
    layout: Layout

    def get_record(self, line: int) -> Record:
        row = line - self.lines.start
        return Record(line, [column.get_cell(row) for column in self.columns], self.layout)


def list_records(run: Record | RecordBlock) -> Iterable[Record]:
    return map(run.get_record, run.lines) if isinstance(run, RecordBlock) else (run,)


@dataclass(frozen=True)
class Shape:
    """What records must have in common for one statement to type them."""

    layout: Layout
    numbers: frozenset[int]
    """The numeric columns whose cells are each a `Number`. In the others, none is."""


class Reader(ABC):
    """One open file. Making one reads the header, or raises `UnreadableError`."""

    unit = "line"
    separator = ", "
    """Between the cells of a record that a message shows."""
    has_non_data = False
    """The format is laid out for people, so not every row is data."""

    def __init__(self, ends_before: str | None = None) -> None:
        self._marker = _fold_case(ends_before.strip()) if ends_before else ""
        self.conventions: dict[str, str] = {}
        self.layout: Layout | None = None
        """None if the file is empty, or if each record has a layout of its own."""
        self.numeric_positions: set[int] = set()
        """The columns that the format itself types as numbers."""
        self.zone_hints: dict[int, ZoneHint] = {}
        """What the format itself says of the zone of a column's times."""
        self.above_header: list[tuple[int, Sequence[Cell]]] = []
        self.notes_line = 0
        """Where `format.ends_before` was found, once `records` has come that far."""

    @abstractmethod
    def records(self) -> Generator[Record, None, None]:
        """The records after the header, from the first, each time it is called."""

    def runs(self) -> Generator[Record | RecordBlock, None, None]:
        """As `records`, but a reader may give many at a time."""
        return self.records()

    def filled_records(self) -> Generator[Record, None, None]:
        """As `records`, but a reader may leave out blank lines."""
        return self.records()

    def notes(self) -> Generator[Record, None, None]:
        """What `records` left out, from `notes_line` on."""
        yield from ()

    def release(self) -> None:  # noqa: B027 (most readers keep nothing)
        """Free what was kept to make `records` quick to start. It may still be called."""

    def place(self, line: int, position: int | None = None) -> str:
        return f"{self.unit} {line}"

    def begins_notes(self, text: str) -> bool:
        """Whether a line's first text begins with `format.ends_before`, in any letter case."""
        marker = self._marker
        return bool(marker) and _fold_case(text[: 4 * len(marker)]).startswith(marker)

    def is_whole_marker(self, text: str) -> bool:
        return _fold_case(text) == self._marker


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
