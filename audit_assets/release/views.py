"""Shows a release as DuckDB views. It takes no lock, and sees one release from start to end."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from audit_assets.engines.base import Engine
from audit_assets.engines.opening import open_engine
from audit_assets.ingest.watched import open_watched
from audit_assets.monitoring.verification import verify_tables
from audit_assets.project.model.tables import Project, WatchedTable
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import literals, quote, relation
from audit_assets.state.ledger import Ledger
from audit_assets.state.manifest import Release


def as_pattern(file: Path) -> str:
    """Escape a path for DuckDB, which would take brackets in a folder's name for a pattern."""
    return re.sub(r"[\[*?]", r"[\g<0>]", str(file))


def parquet_relation(data: DataDir, project: Project, release: Release, key: str) -> str:
    """Verify a table's files, and return the SQL that reads them."""
    verify_tables(project, data, release, [key])
    files = literals(map(as_pattern, release.paths(key)))
    return f"read_parquet([{files}], hive_partitioning = false)"


def define_view(connection: duckdb.DuckDBPyConnection, key: str, source: str) -> None:
    connection.execute(f"create schema if not exists {quote(key.partition('.')[0])}")
    connection.execute(f"create view {relation(key)} as from {source}")


@contextmanager
def open_for_reading(data: DataDir, project: Project) -> Iterator[Engine]:
    """Open the warehouse without the writer's lock."""
    with open_engine(data, project, read_only=True) as engine:
        yield engine


def copy_from(engine: Engine, source: str, connection: duckdb.DuckDBPyConnection, key: str) -> None:
    """Bring a server's relation over as the table `key`, which can be read more than once."""
    rows = engine.local.sql(f"from {engine.to_local(f'select * from {source} as copied')}")
    connection.register("_arriving", rows.to_arrow_reader())
    connection.execute(f"create schema if not exists {quote(key.partition('.')[0])}")
    connection.execute(f"create table {relation(key)} as from _arriving")
    connection.unregister("_arriving")


def copy_watched(
    connection: duckdb.DuckDBPyConnection, data: DataDir, project: Project, table: WatchedTable
) -> bool:
    """Bring over a watched table, and say whether its rows are still those that were audited."""
    with open_for_reading(data, project) as engine:
        rows = open_watched(engine, table, freeze=True).rows
        copy_from(engine, rows, connection, table.key)
        return engine.digest(rows) == Ledger(engine).state(table.key).digest


def define_released(
    connection: duckdb.DuckDBPyConnection,
    data: DataDir,
    project: Project,
    release: Release,
    key: str,
) -> None:
    if (snapshot := release.tables[key].snapshot) is None:
        define_view(connection, key, parquet_relation(data, project, release, key))
        return
    with open_for_reading(data, project) as engine:
        copy_from(engine, engine.pinned(snapshot), connection, key)
