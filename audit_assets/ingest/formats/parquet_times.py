"""Finds what DuckDB does not tell of Parquet's old INT96 times: their zone and last digits."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.values.zones import ZoneHint


def find_int96_zone(path: Path, keys: Sequence[str]) -> ZoneHint | None:
    """Tell the zone of one column's times from the file's writer. None if they are local."""
    with _refuse_damage():
        metadata = pq.read_metadata(path)
        writer, notes = metadata.created_by.lower(), metadata.metadata or {}
        if stored := notes.get(b"ARROW:schema"):
            kind = pa.struct(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))))
            for key in keys:
                kind = kind.field(key).type
            return ZoneHint("its Arrow schema", 0) if getattr(kind, "tz", None) else None
    if writer.startswith("impala"):
        return None
    if writer.startswith("parquet-mr"):  # The library of Spark and Hive.
        return ZoneHint("the program that wrote the file", 0)
    return ZoneHint("Parquet's INT96", None)


def find_int96_nanoseconds(path: Path, keys: Sequence[str]) -> int | None:
    """Give the number of the first record whose time is finer than a microsecond."""
    with (
        _refuse_damage(),
        pq.ParquetFile(path, coerce_int96_timestamp_unit="ns") as fine,
        pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as coarse,
    ):
        before, columns = 0, [".".join(keys)]
        for pair in zip(*(f.iter_batches(columns=columns) for f in (fine, coarse)), strict=True):
            arrays = [batch.column(keys[0]) for batch in pair]
            nanos, micros = (reduce(pc.struct_field, keys[1:], a).cast(pa.int64()) for a in arrays)
            # Far years wrap around in nanoseconds, and wrap the same way in the product.
            at = pc.index(pc.not_equal(nanos, pc.multiply(micros, 1000)), True).as_py()
            if at >= 0:
                return before + int(at) + 1
            before += len(nanos)
    return None


@contextmanager
def _refuse_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError, KeyError, ValueError) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the file's.
            raise
        reason = str(error).partition("\n")[0]
        raise UnreadableError(f"it is not a whole Parquet file ({reason})") from None
