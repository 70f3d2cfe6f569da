"""Fills the private database with what dbt reads: its own past, the user's tables, and Bronze.

The user's database file is only read. The first build starts from a copy of it. Later ones start
from the kept copy, and take again what others have written into that file since.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import closing
from itertools import starmap
from pathlib import Path

import duckdb

from audit_assets.engines.local import connect, map_errors
from audit_assets.errors import BrokeError
from audit_assets.ingest.formats.scans import read_parquet_sql
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.dbt.own_file import (
    describe_own,
    name_relation,
    refuse_lost_rows,
    write_updates,
)
from audit_assets.project.model.dbt import list_dbt_inputs
from audit_assets.project.model.dbt_project import Manifest

_SEEN = "seen.json"
"""By what the user's file has: the definition of a view or a macro, or a table's digest."""
_STAMP = ""


def start_database(
    run: RunContext, manifest: Manifest, own: Path | None, kept: Path | None, database: Path
) -> list[str]:
    """Put the file that dbt starts from at `database`. Give the statements that update it."""
    database.parent.mkdir(parents=True)
    if own is None:  # A database in memory has no past.
        return []
    before: dict[str, str] = {}
    if kept:
        before = json.loads((kept / _SEEN).read_bytes()) if (kept / _SEEN).exists() else {}
        _copy_database(min((kept / "database").iterdir(), key=lambda f: len(f.name)), database)
    seen: dict[str, str] = {}
    bronze = {name_relation(*key.split(".")) for key in list_dbt_inputs(run.project)}
    before = {name: text for name, text in before.items() if name not in bronze}
    if own.exists() and before.get(_STAMP) == _stamp(own):
        seen = before
    elif own.exists():
        with closing(_open_own(run, own)) as connection, map_errors():
            found = describe_own(connection, manifest, own, database.parents[2])
            seen = {_STAMP: _stamp(own)} | {n: text for n, text in found if n not in bronze}
            if not kept:
                _copy_database(own, database)
    if kept and seen != before and not run.invocation.start_anew:
        refuse_lost_rows(run, manifest, own, database, before, seen)
    (database.parents[1] / _SEEN).write_text(json.dumps(seen))
    return list(write_updates(own, before, seen)) if kept else []


def provide_bronze(run: RunContext, database: Path, folder: Path) -> Iterator[str]:
    """Export the Bronze that dbt reads, as it cannot open a warehouse that this run holds."""
    tables = []
    if (keys := list_dbt_inputs(run.project)) and database.exists():
        with map_errors(), closing(connect(database, run.project, read_only=True)) as connection:
            tables = connection.execute(
                "select schema_name, table_name from duckdb_tables()"
            ).fetchall()
    for key in keys:
        run.engine.export(f"select * from {run.relation(key)} as bronze", folder / key)
        name = name_relation(*key.split("."))
        if name in starmap(name_relation, tables):  # The user's file had one of that name.
            yield f"drop table {name}"
        yield "create schema if not exists bronze"
        rows = read_parquet_sql([folder / key / "all.parquet"])
        yield f"create or replace view {name} as from {rows}"


def _list_files(database: Path) -> list[Path]:
    return [file for file in (Path(f"{database}.wal"), database) if file.exists()]


def _stamp(database: Path) -> str:
    stats = [file.stat() for file in _list_files(database)]
    return repr([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats])


def _copy_database(origin: Path, database: Path) -> None:
    """The log goes first, since closing the main file also ends this process's lock on it."""
    for file in _list_files(origin):
        shutil.copyfile(file, f"{database}{file.name.removeprefix(origin.name)}")


def _open_own(run: RunContext, own: Path) -> duckdb.DuckDBPyConnection:
    try:
        return connect(own, run.project, spill=run.data.state / "spill", read_only=True)
    except duckdb.Error as error:
        raise BrokeError(
            f"Cannot read the dbt project's database. Close any program that writes to it. {error}"
        ) from error
