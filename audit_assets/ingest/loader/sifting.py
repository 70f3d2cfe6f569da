"""Reads JSON and workbooks: Python takes the first records, and then those that DuckDB leaves."""

from collections.abc import Generator
from contextlib import closing
from itertools import count

from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.json_files import JsonFile
from audit_assets.ingest.formats.json_shapes import ShapeFinder
from audit_assets.ingest.formats.records import Record, RecordBlock, list_records
from audit_assets.ingest.loader.batches import Destination
from audit_assets.ingest.loader.file_load import FileLoad, LoadContext

_FIRST_ROWS = 100
"""They show a file's keys and conventions."""
_ROWS_WORTH_AN_IMPORT = 5_000
"""Chunks need pyarrow, which takes longer to import than Python takes to type so many rows."""


class Sifter:
    """Sifts one worker's files, one at a time. The caller gives each record to `FileLoad.take`."""

    def __init__(self, con: DuckDBPyConnection, to: Destination, context: LoadContext) -> None:
        self._con, self._to, self._context = con, to, context
        self._taken = 0
        self._is_splitting = False
        """Whether DuckDB is getting the present file's records as JSON text."""

    def sift(self, load: FileLoad) -> Generator[Record, None, None]:
        reader, first_rows = load.reader, max(_FIRST_ROWS, _ROWS_WORTH_AN_IMPORT - self._taken)
        self._is_splitting, taken = isinstance(reader, JsonFile), 0
        runs: Generator[Record | RecordBlock, None, None]
        if isinstance(reader, JsonFile):
            shapes = ShapeFinder(self._context.source, self._context.matcher)
            runs = reader.pick_records(self._sift_json(load, reader, shapes, first_rows), shapes)
        else:
            runs = reader.runs()
        with closing(runs):
            for run in runs:
                for record in list_records(run):
                    yield record
                    taken, self._taken = taken + 1, self._taken + 1
                if taken >= first_rows and not self._is_splitting:
                    from audit_assets.ingest.loader.record_chunks import insert_records

                    yield from insert_records(self._con, self._to, load, runs)

    def _sift_json(
        self, load: FileLoad, reader: JsonFile, shapes: ShapeFinder, first_rows: int
    ) -> Generator[int, None, None]:
        """Yield the numbers of the records that Python must decode."""
        yield from range(1, first_rows + 1)
        from audit_assets.ingest.loader.json_chunks import insert_json

        unread = yield from insert_json(self._con, self._to, load, reader, shapes, first_rows + 1)
        self._is_splitting = False
        if unread:
            yield from count(unread)
