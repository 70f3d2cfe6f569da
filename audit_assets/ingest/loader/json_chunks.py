"""Lets DuckDB parse and type a JSON file's regular records, so that Python never decodes them."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.json_files import JsonFile
from audit_assets.ingest.formats.json_shapes import JsonShape, ShapeFinder
from audit_assets.ingest.formats.json_splitting import JsonSplitter
from audit_assets.ingest.formats.records import Shape
from audit_assets.ingest.loader.batches import Destination
from audit_assets.ingest.loader.chunks import VIEW, Chunk
from audit_assets.ingest.loader.file_load import FileLoad
from audit_assets.sql.quoting import literals

_CHUNK_BYTES = 2**26
_BYTES_OF_A_RECORD = 64
"""What a record needs besides its text. It bounds a chunk of blank lines."""
_MOST_DECLINED = 0.75
"""Past this share of a chunk, it is quicker to decode every record and let DuckDB type them."""


def insert_json(
    con: DuckDBPyConnection,
    to: Destination,
    load: FileLoad,
    reader: JsonFile,
    shapes: ShapeFinder,
    first: int,
) -> Generator[int, None, int | None]:
    """Insert what SQL can from this record on, and yield the others' numbers for Python to take.

    Return the number from which Python must decode all records, if the file does not end first.
    """
    if reader.has_pages or not shapes.find_shape():
        return first
    splitter = JsonSplitter(reader.file, reader.limits.max_line_bytes, is_lines=reader.is_lines)
    with closing(splitter.split()) as runs, ThreadPoolExecutor(1) as pool:
        # The next chunk is cut and matched while DuckDB works on this one.
        gathered = _gather(runs, skip=first - 1)

        def prepare(first: int, shape: JsonShape | None) -> _JsonChunk | None:
            if (texts := next(gathered, None)) is None:
                return None
            chunk = _JsonChunk(load, first, texts, shapes)
            if shape:
                chunk.match(shape)
            return chunk

        coming = pool.submit(prepare, first, shapes.find_shape())
        while chunk := coming.result():
            first, declined = first + len(chunk.lines), 0
            coming = pool.submit(prepare, first, shapes.find_shape())
            for number in chunk.insert(con, to):
                declined += 1
                yield number
            if declined > _MOST_DECLINED * len(chunk.lines):
                return first
    return None if splitter.is_finished else first


class _JsonChunk(Chunk):
    def __init__(self, load: FileLoad, first: int, texts: pa.Array, shapes: ShapeFinder) -> None:
        super().__init__(load, range(first, first + len(texts)))
        self._texts, self._shapes = texts, shapes
        self._matches: dict[str, pa.Array] = {}

    def find_shape(self) -> JsonShape | None:
        return self._shapes.find_shape()

    def match(self, shape: JsonShape) -> pa.Array:
        """Return whether each record has this shape."""
        if shape.pattern not in self._matches:
            found = pc.match_substring_regex(self._texts.cast(pa.binary()), shape.pattern)
            self._matches[shape.pattern] = pc.and_(pc.starts_with(self._texts, "{"), found)
        return self._matches[shape.pattern]

    def select(self, shape: Shape) -> tuple[pa.Table, str]:
        assert isinstance(shape, JsonShape)
        texts, keys, fits = self._texts, shape.layout.names, self.match(shape)
        table = pa.table({"line": pa.array(self.lines, pa.int64()), "record": texts})
        pointers = literals("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
        values = f"select line, json_extract_string(record, [{pointers}]) as cells from {VIEW}"
        cells = ", ".join(f"cells[{at + 1}] as c{at}" for at in range(len(keys)))
        query = f"select line, {cells} from ({values})"
        return (table if pc.all(fits).as_py() else table.filter(fits)), query


def _gather(runs: Iterator[pa.Array], skip: int) -> Iterator[pa.Array]:
    """Join runs into arrays, since pyarrow compiles a pattern anew for each array."""
    gathered, size = [], 0
    for run in runs:
        run, skip = run[skip:], max(skip - len(run), 0)
        if len(run):
            gathered.append(run)
            size += run.nbytes + _BYTES_OF_A_RECORD * len(run)
        if size >= _CHUNK_BYTES:
            joined, gathered, size = pa.concat_arrays(gathered), [], 0
            yield joined
    if gathered:
        yield pa.concat_arrays(gathered)
