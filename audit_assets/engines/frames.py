"""Reads a query's rows into a pandas DataFrame, with no value changed on the way."""

import duckdb
import pandas as pd
import pyarrow as pa

from audit_assets.engines.local import map_errors

# NumPy has no null for these, and a float would round a long id.
_NULLABLE = {
    pa.int8(): pd.Int8Dtype(),
    pa.int16(): pd.Int16Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}


def _dtype(kind: pa.DataType) -> object:
    if pa.types.is_decimal(kind) or pa.types.is_date(kind):
        return pd.ArrowDtype(kind)
    return _NULLABLE.get(kind)


def to_frame(connection: duckdb.DuckDBPyConnection, select: str) -> pd.DataFrame:
    """Read the rows. Money stays decimal, and integers stay integers when some are null."""
    with map_errors():
        table: pa.Table = connection.sql(select).to_arrow_table()
    frame: pd.DataFrame = table.to_pandas(types_mapper=_dtype)
    return frame
