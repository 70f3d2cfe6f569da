"""Lets DuckDB type records that Python has split into cells, such as a workbook's rows."""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import length_hint

import pyarrow as pa
from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import Layout
from audit_assets.ingest.formats.records import Record, Shape
from audit_assets.ingest.formats.scans import WIDEST_FOR_SQL
from audit_assets.ingest.loader.batches import Destination
from audit_assets.ingest.loader.chunks import VIEW, Chunk
from audit_assets.ingest.loader.file_load import FileLoad
from audit_assets.ingest.values.cells import Cell, ErrorCell, Number

_CHUNK_BYTES = 2**24
_BYTES_OF_A_CELL, _BYTES_OF_A_RECORD = 64, 256
"""What Python needs for each, besides the characters."""


def insert_records(
    con: DuckDBPyConnection, to: Destination, load: FileLoad, records: Iterator[Record]
) -> Iterator[Record]:
    """Insert what SQL can, and yield each other record for Python to take before the next."""
    for by_line in _gather(records):
        for line in _RecordChunk(load, by_line).insert(con, to):
            yield by_line[line]


class _RecordChunk(Chunk):
    def __init__(self, load: FileLoad, by_line: dict[int, Record]) -> None:
        super().__init__(load, list(by_line))
        self._records = by_line.values()

    def find_shape(self) -> Shape | None:
        """Go by the layout that Python met last. A new one may name new undeclared columns."""
        layout = self.load.layout
        if not layout or len(layout.names) > WIDEST_FOR_SQL:
            return None
        bound, records = layout.bind(self.load.columns), self._list_records(layout)
        numbers = []
        for at in (at for at, column in bound.items() if column.is_numeric):
            first = list(islice(filter(None, (record.cells[at] for record in records)), 9))
            if 2 * sum(isinstance(cell, Number) for cell in first) > len(first):
                numbers.append(at)
        return Shape(layout, frozenset(numbers)) if bound and records else None

    def select(self, shape: Shape) -> tuple[pa.Table, str]:
        records, bound = self._list_records(shape.layout), shape.layout.bind(self.load.columns)
        arrays = {"line": pa.array([record.line for record in records], pa.int64())}
        fits = [True] * len(records)
        cells: Sequence[Cell]
        for at, cells in enumerate(zip(*[record.cells for record in records], strict=True)):
            kinds = set(map(type, filter(None, cells)))
            odd = kinds & {ErrorCell}
            if at in bound and bound[at].is_numeric:
                odd = kinds - {Number} if at in shape.numbers else kinds & {ErrorCell, Number}
            if odd:
                is_odd = [bool(cell) and type(cell) in odd for cell in cells]
                fits = [fit and not left for fit, left in zip(fits, is_odd, strict=True)]
                cells = [None if left else cell for cell, left in zip(cells, is_odd, strict=True)]
            arrays[f"c{at}"] = pa.array(cells, pa.string())
        return pa.table(arrays).filter(pa.array(fits)), f"from {VIEW}"

    def _list_records(self, layout: Layout) -> list[Record]:
        return [r for r in self._records if r.layout is layout and not r.problem]


def _gather(records: Iterator[Record]) -> Iterator[dict[int, Record]]:
    by_line, size = {}, 0
    try:
        for record in records:
            by_line[record.line], cells = record, record.cells
            size += (
                sum(map(length_hint, cells)) + _BYTES_OF_A_CELL * len(cells) + _BYTES_OF_A_RECORD
            )
            if size >= _CHUNK_BYTES:
                yield by_line
                by_line, size = {}, 0
    except UnreadableError:
        yield by_line  # These come first, and may hold an earlier reason to refuse the file.
        raise
    yield by_line
