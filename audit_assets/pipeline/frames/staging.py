"""Puts a pandas, polars or Arrow frame into a scratch table, and checks that it has its columns."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from audit_assets.checks.history.columns import is_temporal
from audit_assets.engines.base import Engine
from audit_assets.engines.local import map_errors
from audit_assets.errors import BlockedError
from audit_assets.project.model.tables import DataType, Model
from audit_assets.project.problems import suggest
from audit_assets.project.templating.python_frames import prepare_frame
from audit_assets.sql.quoting import quote

_TYPES = {
    "text": "VARCHAR|UUID",
    "integer": "U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER",
    "double": "DOUBLE|FLOAT",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP.*",
}


def stage_frame(
    engine: Engine, model: Model, frame: object, timezone: str, last_types: Mapping[str, str]
) -> str:
    """Stage the frame's values as they are, since they are what the IO manager will write."""
    with map_errors():
        engine.local.register("_frame", _convert(model, frame, timezone))
    types = engine.describe("_frame")
    counts = engine.rows(f"select {', '.join(f'count({quote(n)})' for n in types)} from _frame")
    declared = {column.name: column.data_type.sql for column in model.columns if column.data_type}
    selected = []
    for (name, kind), filled in zip(types.items(), counts[0], strict=True):
        if not filled:  # Nothing tells the type of a column that has no value.
            value = f"cast(null as {declared.get(name) or last_types.get(name) or kind})"
        else:
            value = f"cast({quote(name)} as varchar)" if kind.startswith("ENUM") else quote(name)
        selected.append(f"{value} as {quote(name)}")
    return engine.stage(f"select {', '.join(selected)} from _frame")


def _convert(model: Model, frame: Any, timezone: str) -> object:
    if isinstance(frame, pd.DataFrame):
        frame = frame.set_axis([str(name) for name in frame.columns], axis="columns")
        unnamed = {*frame.columns} - {*(column.name for column in model.columns), *model.grain}
        return prepare_frame(frame, replace(model, columns=()), timezone, None, unnamed)
    if (polars := sys.modules.get("polars")) and isinstance(frame, polars.DataFrame):
        frame = frame.to_arrow()
    if not isinstance(frame, pa.Table | pa.RecordBatch):
        raise BlockedError(
            f"{model.origin}: it returned {type(frame).__name__}, which cannot be audited. Return "
            "a pandas or polars DataFrame, or an Arrow Table. Collect a lazy frame first."
        )
    names = Counter(name.lower() for name in frame.schema.names)
    if not names:
        raise BlockedError(f"{model.origin}: it returned no columns. Keep them, also with no rows.")
    if repeated := [name for name, count in names.items() if count > 1]:
        raise BlockedError(f'{model.origin}: it returned two columns "{repeated[0]}". Rename one.')
    return pa.table(frame)


def find_column_problems(model: Model, types: Mapping[str, str]) -> Iterator[str]:
    """Yield each column that the declarations name, and that is absent or has another type."""
    history = model.history
    times = [history.day_column, model.freshness.loaded_at_field, *(model.event_time or ())]
    named = [*(column.name for column in model.columns), *model.grain, *times]
    for name in filter(None, dict.fromkeys([*named, history.group_by, *history.roles])):
        if name not in types:
            yield f'The frame has no column "{name}".{suggest(name, types)}'
        elif name in times and not is_temporal(types[name]):
            yield f"Column {name} is {types[name]}, and must be a date or a timestamp."
    for column in model.columns:
        kind = types.get(column.name)
        if kind and column.data_type and not _fits(kind, column.data_type):
            yield f"Column {column.name} is {kind}, and is declared {column.data_type}."


def _fits(kind: str, declared: DataType) -> bool:
    if declared.name != "decimal":
        return re.fullmatch(_TYPES[declared.name], kind) is not None
    found = re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", kind)
    return found is not None and int(found[1]) <= declared.scale
