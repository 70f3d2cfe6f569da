"""Writes a released table's Parquet files, and links those that have not changed."""

import re
import shutil
from pathlib import Path

from audit_assets.engines.base import Engine
from audit_assets.project.model.tables import Model
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import literals, quote, relation
from audit_assets.state.ledger import TableState
from audit_assets.state.manifest import ReleasedTable, Split

_SPLIT_ABOVE_ROWS = 200_000
_DAY_FILE_ROWS = 5_000
_NAME_LENGTH = {"day": len("2026-03-01"), "month": len("2026-03")}
_ORDINARY_DAY = re.compile(r"\d{4}-\d\d-\d\d")
ANY_DAY = ""
"""Among a table's changed days, it says that no file can be kept."""


def _choose_split(engine: Engine, model: Model, state: TableState) -> Split | None:
    """A large table gets a file a day or a month, so that a run rewrites only what it touched."""
    if (
        not model.partition_by
        or model.materialized != "incremental"
        or state.rows < _SPLIT_ABOVE_ROWS
    ):
        return None
    days = engine.value(f"select count(distinct {_day(model)}) from {relation(model.key)}")
    return "day" if state.rows >= days * _DAY_FILE_ROWS else "month"


def _day(model: Model) -> str:
    return f"cast({quote(model.partition_by or '')} as date)"


def export_table(
    engine: Engine,
    data: DataDir,
    model: Model,
    state: TableState,
    folder: Path,
    earlier: ReleasedTable | None,
) -> Split | None:
    """Fill a table's folder, linking the files that are as they were. Return how it is split."""
    table = relation(model.key)
    if earlier is not None and earlier.epoch != state.mark.epoch:
        earlier = None
    if earlier is not None and earlier.version == state.mark.version:
        _link_files(data, earlier, folder, unless=set())
        return earlier.split
    days = _list_changed_days(state, earlier) if earlier else []
    split = earlier.split if earlier and days else _choose_split(engine, model, state)
    if split is None or not state.rows:
        engine.export(f"select * from {table}", folder)
        return None
    length = _NAME_LENGTH[split]
    part = f"substring(cast({_day(model)} as varchar), 1, {length})"
    select = f"select *, {_day(model) if split == 'day' else part} as _part from {table}"
    if earlier and days:
        parts = {day[:length] for day in days}
        _link_files(data, earlier, folder, unless=parts)
        first = days[0] if split == "day" else f"{days[0][:length]}-01"
        select += (
            f" where {_day(model)} >= date '{first}' and {part} in ({literals(sorted(parts))})"
        )
    engine.export(select, folder, split_by="_part")
    return split


def _list_changed_days(state: TableState, earlier: ReleasedTable) -> list[str]:
    """List the days whose files must be written again. An empty list means the whole table.

    That is also the answer for infinity or the year 20260, which do not sort or cut as text.
    """
    if not earlier.split or earlier.version > state.mark.version:
        return []
    days = sorted(day for day, version in state.partitions.items() if version > earlier.version)
    return days if all(map(_ORDINARY_DAY.fullmatch, days)) else []


def _link_files(data: DataDir, earlier: ReleasedTable, folder: Path, unless: set[str]) -> None:
    folder.mkdir(parents=True)
    for name in earlier.files:
        if name.partition(".")[0] not in unless:
            source = data.current_release / earlier.name / name
            try:
                (folder / name).hardlink_to(source)
            except OSError:  # a file system without hard links
                shutil.copyfile(source, folder / name)
