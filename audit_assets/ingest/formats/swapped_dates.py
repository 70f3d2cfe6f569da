"""Detects day-first dates in a month-first Excel, which swaps 03/04 and leaves 25/03 as text."""

import re

from audit_assets.ingest.formats.records import Record, RecordBlock
from audit_assets.ingest.formats.sheet_cells import DateCell
from audit_assets.ingest.values.cells import Cell

_YEAR_LAST = re.compile(r"(\d\d?)[-/](\d\d?)[-/]\d\d", re.ASCII)


class SwappedDateCheck:
    """Watches one column of dates."""

    def __init__(self) -> None:
        self._left_as_text: tuple[int, str] | None = None
        self._could_swap = self._is_cleared = False

    def note(self, run: Record | RecordBlock, at: int) -> None:
        if self._is_cleared:
            return
        if isinstance(run, RecordBlock):
            for row, line in enumerate(run.lines if run.columns[at].kind else ()):
                self._note_cell(line, run.columns[at].get_cell(row))
        elif run.cells:
            self._note_cell(run.line, run.cells[at])

    def find_swapped(self) -> tuple[int, str] | None:
        return self._left_as_text if self._could_swap and not self._is_cleared else None

    def _note_cell(self, row: int, cell: Cell) -> None:
        if isinstance(cell, DateCell):
            self._is_cleared |= cell[8:10] > "12"
            self._could_swap |= cell[8:10] != cell[5:7]
        elif isinstance(cell, str) and (written := _YEAR_LAST.match(cell)):
            if max(map(int, written.groups())) > 12:
                self._left_as_text = self._left_as_text or (row, cell)
            else:
                self._is_cleared = True  # Excel would have converted this one too.
