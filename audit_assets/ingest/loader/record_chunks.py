"""Lets DuckDB type records that Python has split into cells, such as a workbook's rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import length_hint

import pyarrow as pa
from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import Layout
from audit_assets.ingest.formats.records import Record, RecordBlock, Shape
from audit_assets.ingest.formats.scans import WIDEST_FOR_SQL
from audit_assets.ingest.loader.batches import Destination
from audit_assets.ingest.loader.chunks import VIEW, Chunk
from audit_assets.ingest.loader.file_load import FileLoad
from audit_assets.ingest.values.cells import Cell, ErrorCell, Number

_CHUNK_BYTES = 2**25
_SAMPLED_CELLS = 100
_BYTES_OF_A_CELL, _BYTES_OF_A_LIST = 64, 256
"""What Python needs for each, besides the characters."""
_Run = Record | RecordBlock


def insert_records(
    con: DuckDBPyConnection, to: Destination, load: FileLoad, runs: Iterator[_Run]
) -> Iterator[Record]:
    """Insert what SQL can, and yield each other record for Python to take before the next."""
    for gathered in _gather(runs):
        by_line: dict[int, _Run] = {}
        for run in gathered:
            by_line |= {run.line: run} if isinstance(run, Record) else dict.fromkeys(run.lines, run)
        for line in _RecordChunk(load, list(by_line), gathered).insert(con, to):
            run = by_line[line]
            yield run if isinstance(run, Record) else run.get_record(line)


class _RecordChunk(Chunk):
    def __init__(self, load: FileLoad, lines: Sequence[int], runs: Sequence[_Run]) -> None:
        super().__init__(load, lines)
        self._runs = runs

    def find_shape(self) -> Shape | None:
        """Go by the layout that Python met last. A new one may name new undeclared columns."""
        layout = self.load.layout
        if not layout or len(layout.names) > WIDEST_FOR_SQL:
            return None
        bound, (records, blocks) = layout.bind(self.load.columns), self._list_runs(layout)
        numbers = []
        for at in (at for at, column in bound.items() if column.is_numeric):
            cells = islice(filter(None, (record.cells[at] for record in records)), _SAMPLED_CELLS)
            kinds = Counter[type | None](map(type, cells))
            for block in blocks:
                kinds[block.columns[at].kind] += len(block.lines)
            if kinds[Number] > kinds[str]:
                numbers.append(at)
        return Shape(layout, frozenset(numbers)) if bound and (records or blocks) else None

    def select(self, shape: Shape) -> tuple[pa.Table, str]:
        records, blocks = self._list_runs(shape.layout)
        tables = [self._select_records(shape, records)] + [
            _make_table(block.lines, [column.texts for column in block.columns])
            for block in blocks
            if all(self._fits(shape, at, c.kind) for at, c in enumerate(block.columns) if c.kind)
        ]
        return pa.concat_tables(tables), f"from {VIEW}"

    def _select_records(self, shape: Shape, records: Sequence[Record]) -> pa.Table:
        odd_rows: set[int] = set()
        for at, cells in enumerate(columns := _transpose(records, shape)):
            kinds = set(map(type, filter(None, cells)))
            if odd := {kind for kind in kinds if not self._fits(shape, at, kind)}:
                odd_rows.update(n for n, cell in enumerate(cells) if cell and type(cell) in odd)
        if odd_rows:
            records = [record for n, record in enumerate(records) if n not in odd_rows]
            columns = _transpose(records, shape)
        return _make_table([record.line for record in records], columns)

    def _fits(self, shape: Shape, at: int, kind: type) -> bool:
        """Whether the text of such a cell tells SQL all that the cell tells Python."""
        column = shape.layout.bind(self.load.columns).get(at) if kind is Number else None
        if at in shape.numbers or (column and column.is_numeric):
            return at in shape.numbers and kind is Number
        return kind is not ErrorCell

    def _list_runs(self, layout: Layout) -> tuple[list[Record], list[RecordBlock]]:
        runs = [run for run in self._runs if run.layout is layout]
        records = [run for run in runs if isinstance(run, Record) and not run.problem]
        return records, [run for run in runs if isinstance(run, RecordBlock)]


def _transpose(records: Sequence[Record], shape: Shape) -> Sequence[Sequence[Cell]]:
    return list(zip(*[r.cells for r in records], strict=True)) or [()] * len(shape.layout.names)


def _make_table(lines: Sequence[int], columns: Sequence[Sequence[Cell]]) -> pa.Table:
    cells = {f"c{at}": pa.array(column, pa.string()) for at, column in enumerate(columns)}
    return pa.table({"line": pa.array(lines, pa.int64()), **cells})


def _gather(runs: Iterator[_Run]) -> Iterator[list[_Run]]:
    gathered, size = [], 0
    try:
        for run in runs:
            gathered.append(run)
            parts = [run.cells] if isinstance(run, Record) else [c.texts for c in run.columns]
            for cells in parts:
                size += (
                    sum(map(length_hint, cells)) + _BYTES_OF_A_CELL * len(cells) + _BYTES_OF_A_LIST
                )
            if size >= _CHUNK_BYTES:
                yield gathered
                gathered, size = [], 0
    except UnreadableError:
        yield gathered  # These come first, and may hold an earlier reason to refuse the file.
        raise
    yield gathered
