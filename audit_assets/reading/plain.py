"""A released table straight from its Parquet, which saves importing and starting DuckDB.

It takes only the types that are known to come out as a query would give them. Anything else, and
every error, is left to the query.
"""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from audit_assets.watch.manifest import ReleasedTable

_INSTANT = pa.timestamp("us", "UTC")
_DTYPES = {
    pa.int8(): pd.Int8Dtype(),
    pa.int16(): pd.Int16Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.date32(): pd.ArrowDtype(pa.date32()),
}
_AS_THEY_COME = {pa.string(), pa.float32(), pa.float64(), pa.timestamp("us"), _INSTANT}


def plain_frame(table: ReleasedTable, timezone: str) -> pd.DataFrame | None:
    if table.pin or table.damage():
        return None
    parts = []
    try:
        for file in table.files:
            with pq.ParquetFile(file) as parquet:
                if not all(_dtype(t) or t in _AS_THEY_COME for t in parquet.schema_arrow.types):
                    return None
                parts.append(parquet.read())
        rows = pa.concat_tables(parts)
    except (OSError, pa.ArrowException):
        return None
    local = pa.timestamp("us", timezone)
    fields = [field.with_type(local) if field.type == _INSTANT else field for field in rows.schema]
    frame: pd.DataFrame = rows.cast(pa.schema(fields)).to_pandas(types_mapper=_dtype)
    return frame


def _dtype(kind: pa.DataType) -> object:
    return pd.ArrowDtype(kind) if pa.types.is_decimal128(kind) else _DTYPES.get(kind)
