"""Prepares a Python model's DataFrame to be stored as a table, with no value changed."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import pandas as pd
import pyarrow as pa

from audit_assets.errors import BrokeError
from audit_assets.project.model.tables import DataType, Model

_WIDEST_DECIMAL = 38
_ARROW_TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}


def prepare_frame(
    result: object,
    model: Model,
    timezone: str,
    stored: Callable[[], pd.DataFrame] | None,
    may_be_text: Collection[str] = (),
) -> pd.DataFrame:
    """Check and type a result. `stored` gives the columns of the table that it patches, if any.

    A column in `may_be_text` that SQL has no type for becomes text, and any other is refused.
    """
    file = model.origin.file
    if not isinstance(result, pd.DataFrame):
        raise BrokeError(
            f"{file}: model() returned {type(result).__name__}. Return a pandas DataFrame."
        )
    # A named index holds data, such as the keys of a groupby. An unnamed one only counts rows.
    levels = [name for name in result.index.names if name is not None and name not in result]
    frame = (result.reset_index(levels) if levels else result).reset_index(drop=True)
    if odd := [name for name in frame.columns if not isinstance(name, str) or not name]:
        raise BrokeError(f"{file}: model() returned a column named {odd[0]!r}. Name it with text.")
    counts = Counter(name.lower() for name in frame.columns)
    if not counts:
        raise BrokeError(f"{file}: model() returned no columns. Keep them, also with no rows.")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise BrokeError(f'{file}: model() returned two columns "{repeated[0]}". Rename one.')

    declared = {column.name.lower(): column.data_type for column in model.columns}
    # For a column with no value pandas guesses a type, which would look like a change of schema.
    blank = [n for n in frame.columns if not declared.get(n.lower()) and frame[n].isna().all()]
    if blank and stored:
        before = stored()
        for name in filter(before.__contains__, blank):
            frame[name] = before[name].reindex(frame.index)
    columns = {}
    for name in frame.columns:
        try:
            values = _to_arrow(frame[name], declared.get(name.lower()), timezone)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            if name not in may_be_text:
                raise BrokeError(
                    f'{file}: column "{name}" cannot be stored exactly: {error}. Convert or round '
                    "it in the function, so that its values have one type."
                ) from None
            texts = frame[name].astype(object).map(str).where(frame[name].notna(), None)
            values = _to_arrow(texts, None, timezone)
        columns[name] = pd.arrays.ArrowExtensionArray(values)
    return pd.DataFrame(columns)


def _to_arrow(column: "pd.Series[Any]", declared: DataType | None, timezone: str) -> pa.Array:
    """Infer the type from every value, since DuckDB would take a sample and round the rest."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)  # An enum's type would change with its values.
    if isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype):
        raise TypeError(f"SQL has no {column.dtype}")
    is_inferred = column.dtype == object
    values = pa.array(column, from_pandas=True)
    is_dates = is_inferred and pa.types.is_date(values.type)
    if is_dates and any(hasattr(value, "hour") for value in column.dropna()):
        raise TypeError("it mixes dates and timestamps")
    if declared is not None:
        return _cast_as_declared(values, declared, timezone)
    if pa.types.is_null(values.type):
        return values.cast(pa.string())
    if is_inferred and pa.types.is_decimal(values.type):
        # Else the first larger amount would count as a change of schema.
        return values.cast(pa.decimal128(_WIDEST_DECIMAL, max(values.type.scale, 0)))
    return values


def _cast_as_declared(values: pa.Array, declared: DataType, timezone: str) -> pa.Array:
    if declared.name == "decimal":
        kind = pa.decimal128(declared.precision, declared.scale)
    else:
        kind = _ARROW_TYPES.get(declared.name, pa.timestamp("us", "UTC"))
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if declared.name == "timestamp" and pa.types.is_timestamp(values.type) and not values.type.tz:
        return pa.array(values.to_pandas().dt.tz_localize(timezone)).cast(kind)
    if declared.name == "decimal" and not pa.types.is_decimal(values.type):
        values = values.cast(pa.string())  # From text it is refused, and not rounded, if too fine.
    converted = values.cast(kind)
    is_lossy = declared.name == "boolean" or pa.types.is_timestamp(values.type)
    if is_lossy and declared.name != "text" and not converted.cast(values.type).equals(values):
        raise ValueError(f"its values are {values.type}, and it is declared {declared}")
    return converted
