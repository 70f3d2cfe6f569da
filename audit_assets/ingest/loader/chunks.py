"""Lets DuckDB type a file's records a chunk at a time, to the same end as if Python typed all.

SQL is planned from what Python has read so far, and takes only the rows from which Python would
learn nothing more. The others go to Python in their order, so it settles the same conventions and
meets the same faults at the same lines.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.headers import Layout
from audit_assets.ingest.formats.records import Shape
from audit_assets.ingest.loader.batches import Destination
from audit_assets.ingest.loader.bulk import BulkInsert, InsertPlan
from audit_assets.ingest.loader.file_load import FileLoad
from audit_assets.ingest.values.expressions import ANYTHING

VIEW = "audit_assets_chunk"
_FEWEST_ROWS = 200
"""Python types fewer in the time that it takes to plan a statement."""


class Chunk(ABC):
    """Records that follow each other in a file."""

    def __init__(self, load: FileLoad, lines: Sequence[int]) -> None:
        self.load, self.lines = load, lines
        self._last_inserted: dict[Layout, int] = {}

    @abstractmethod
    def find_shape(self) -> Shape | None:
        """Return what the records are expected to look like, if SQL can take such records."""

    @abstractmethod
    def select(self, shape: Shape) -> tuple[pa.Table, str]:
        """Return the records of this shape, and a query on `VIEW` for `line`, c0, c1, ..."""

    def insert(self, con: DuckDBPyConnection, to: Destination) -> Iterator[int]:
        """Insert what SQL can, and yield each other line for Python to take before the next."""
        load, left, planned, turn = self.load, self.lines, None, _FEWEST_ROWS
        while left:
            # What Python has learnt from some declined rows may let SQL take the rest.
            if len(left) >= _FEWEST_ROWS and (shape := self.find_shape()):
                plan = InsertPlan.for_shape(load, shape)
                if planned != (planned := (shape, plan)):
                    left = self._offer(con, to, shape, plan, left)
            yield from left[:turn]
            left, turn = left[turn:], 2 * turn
        for layout, line in self._last_inserted.items():
            if line > load.last_line:
                load.move_to(line, layout)

    def _offer(
        self,
        con: DuckDBPyConnection,
        to: Destination,
        shape: Shape,
        plan: InsertPlan,
        lines: Sequence[int],
    ) -> Sequence[int]:
        """Insert those of the lines that SQL accepts, and return the others."""
        table, query = self.select(shape)
        if len(lines) < len(self.lines):
            table = table.filter(pc.is_in(table["line"], pa.array(lines, pa.int64())))
        if not len(table):
            return lines
        typed = [at for at, column in plan.columns if column.type.name != "text"]
        cells = [f"nullif({c}, '') as {c}" if at in typed else c for at, c in enumerate(plan.cells)]
        rows = f"select 1 as file, line, {', '.join(cells)} from ({query})"
        con.register(VIEW, table)
        try:
            count = BulkInsert(plan, [self.load], rows, present=ANYTHING | {"\0"}).insert(con, to)
        finally:
            con.unregister(VIEW)
        self.load.loaded += count
        if count == len(lines):
            self._note_inserted(shape.layout, lines[-1])
            return ()
        if not count:
            return lines
        inserted = con.sql(
            f"select _line from {to.table} where _batch_id = {self.load.pending.batch_id}"
            f" and _line between {lines[0]} and {lines[-1]}"
        ).to_arrow_table()["_line"]
        offered = pa.array(lines, pa.int64())
        is_inserted = pc.is_in(offered, inserted.combine_chunks())
        self._note_inserted(shape.layout, pc.max(offered.filter(is_inserted)).as_py())
        declined: list[int] = offered.filter(pc.invert(is_inserted)).to_pylist()
        return declined

    def _note_inserted(self, layout: Layout, line: int) -> None:
        self._last_inserted[layout] = max(line, self._last_inserted.get(layout, 0))
