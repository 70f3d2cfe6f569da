"""Reads a query's rows into a pandas DataFrame, with no value changed on the way."""

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from audit_assets.engines.local import map_errors
from audit_assets.sql.time_zones import choose_frame_zone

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
    for number, column in enumerate(table.columns):
        if pa.types.is_timestamp(column.type) and column.type.tz not in (None, "UTC"):
            days = pc.unique(column.cast(pa.timestamp(column.type.unit)).cast(pa.date32()))
            zone = choose_frame_zone(column.type.tz, days.drop_null().cast(pa.int32()).to_pylist())
            frame.isetitem(number, frame.iloc[:, number].dt.tz_convert(zone).array)
    return frame
