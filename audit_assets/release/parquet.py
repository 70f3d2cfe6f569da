"""Writes a released table's Parquet files, and links those that have not changed."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from audit_assets.engines.base import Engine
from audit_assets.errors import BlockedError
from audit_assets.project.model.tables import Model
from audit_assets.sql.quoting import literals, quote, relation
from audit_assets.state.checksums import hash_files
from audit_assets.state.ledger import TableState
from audit_assets.state.manifest import ReleasedTable, Split, measure_files

_SPLIT_ABOVE_ROWS = 200_000
_DAY_FILE_ROWS = 5_000
_NAME_LENGTH = {"day": len("2026-03-01"), "month": len("2026-03")}
_ORDINARY_DAY = re.compile(r"\d{4}-\d\d-\d\d")
ANY_DAY = ""
"""Among a table's changed days, it says that no file can be kept."""


@dataclass(frozen=True)
class VerifiedTable:
    """A table of the previous release, with the files that have just matched their checksums."""

    entry: ReleasedTable
    folder: Path
    intact: frozenset[str]

    @property
    def is_whole(self) -> bool:
        return bool(self.intact or self.entry.snapshot) and self.intact == set(self.entry.files)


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
    model: Model,
    state: TableState,
    entry: ReleasedTable,
    folder: Path,
    earlier: VerifiedTable | None,
) -> ReleasedTable:
    """Fill a table's folder, linking the files that are as they were. Return its full entry."""
    table = relation(model.key)
    if earlier is not None and earlier.entry.epoch != state.mark.epoch:
        earlier = None
    if earlier is not None and earlier.is_whole and earlier.entry.version == state.mark.version:
        return link_table(entry, folder, earlier)
    _refuse_rounding(engine, model, state)
    days = _list_days_to_write(state, earlier) if earlier and model.partition_by else []
    split = earlier.entry.split if earlier and days else _choose_split(engine, model, state)
    if split is None or not state.rows:
        engine.export(f"select * from {table}", folder)
        return _describe_files(entry, folder, None, {})
    length = _NAME_LENGTH[split]
    part = f"substring(cast({_day(model)} as varchar), 1, {length})"
    select = f"select *, {_day(model) if split == 'day' else part} as _part from {table}"
    linked = {}
    if earlier and days:
        parts = {day[:length] for day in days}
        linked = _link_files(earlier, folder, unless=parts)
        first = days[0] if split == "day" else f"{days[0][:length]}-01"
        select += (
            f" where {_day(model)} >= date '{first}' and {part} in ({literals(sorted(parts))})"
        )
    engine.export(select, folder, split_by="_part")
    return _describe_files(entry, folder, split, linked)


def _refuse_rounding(engine: Engine, model: Model, state: TableState) -> None:
    """Parquet has no 128-bit integer, which is what a sum of integers is, and stores a double."""
    for name in (name for name, kind in state.columns.items() if kind.endswith("HUGEINT")):
        beyond = f"select 1 as one from {relation(model.key)} where abs({quote(name)}) > {2**53}"
        if engine.count(f"({beyond})"):
            raise BlockedError(
                f"Column {name} of {model.key} has integers beyond {2**53:,}, which a release "
                "would round. Cast it to bigint or to decimal(38,0)."
            )


def link_table(entry: ReleasedTable, folder: Path, earlier: VerifiedTable) -> ReleasedTable:
    """Fill a table's folder with the files of a whole earlier one. Return its full entry."""
    linked = _link_files(earlier, folder, unless=set())
    return _describe_files(entry, folder, earlier.entry.split, linked)


def _describe_files(
    entry: ReleasedTable, folder: Path, split: Split | None, linked: Mapping[str, str]
) -> ReleasedTable:
    """A linked file keeps the checksum that it got when it was written."""
    files = measure_files(folder)
    known = {**linked, **hash_files(folder / name for name in files if name not in linked)}
    sha256 = {name: known[name] for name in files}
    return entry.model_copy(update={"split": split, "files": files, "sha256": sha256})


def _list_days_to_write(state: TableState, earlier: VerifiedTable) -> list[str]:
    """List the days that changed or whose files are damaged. An empty list means the whole table.

    That is also the answer for infinity or the year 20260, which do not sort or cut as text.
    """
    entry = earlier.entry
    if not entry.split or not earlier.intact or entry.version > state.mark.version:
        return []
    days = [day for day, version in state.partitions.items() if version > entry.version]
    if not days and entry.version != state.mark.version:
        return []
    first_day = "-01" if entry.split == "month" else ""
    days += [_part_of(name) + first_day for name in entry.files if name not in earlier.intact]
    return sorted(days) if all(map(_ORDINARY_DAY.fullmatch, days)) else []


def _part_of(name: str) -> str:
    return name.partition(".")[0]


def _link_files(earlier: VerifiedTable, folder: Path, unless: set[str]) -> dict[str, str]:
    """Link the intact files, but for these parts. Return their checksums."""
    folder.mkdir(parents=True)
    names = [name for name in earlier.intact if _part_of(name) not in unless]
    for name in names:
        try:
            (folder / name).hardlink_to(earlier.folder / name)
        except OSError:  # a file system without hard links
            shutil.copyfile(earlier.folder / name, folder / name)
    return {name: earlier.entry.sha256[name] for name in names}
