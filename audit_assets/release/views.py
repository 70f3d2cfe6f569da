"""The current release as DuckDB views. It takes no lock, and sees one release from start to end."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from audit_assets.engines.base import Engine
from audit_assets.engines.local import connect, reported
from audit_assets.errors import BrokeError
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import literals, quote, relation
from audit_assets.state.manifest import ReleasedTable, current_release


def as_pattern(file: Path) -> str:
    """DuckDB takes a path for a pattern, and a folder's name may have brackets in it."""
    return re.sub(r"[\[*?]", r"[\g<0>]", str(file))


def parquet_relation(table: ReleasedTable) -> str:
    if damage := table.damage():
        raise BrokeError(f"{damage} `audit-assets run` writes the release again.")
    return f"read_parquet([{literals(map(as_pattern, table.files))}], hive_partitioning = false)"


def define_view(connection: duckdb.DuckDBPyConnection, key: str, source: str) -> None:
    connection.execute(f"create schema if not exists {quote(key.partition('.')[0])}")
    connection.execute(f"create view {relation(key)} as from {source}")


@contextmanager
def reading_engine(data: DataDir, project: Project) -> Iterator[Engine]:
    """The warehouse, without the writer's lock."""
    from audit_assets.engines.opening import open_engine

    with open_engine(data, project, read_only=True) as engine:
        yield engine


def copy_from(engine: Engine, source: str, connection: duckdb.DuckDBPyConnection, key: str) -> None:
    """Bring a server's relation over as the table `key`, which can be read more than once."""
    rows = engine.local.sql(f"from {engine.to_local(f'select * from {source} as copied')}")
    connection.register("_arriving", rows.to_arrow_reader())
    connection.execute(f"create schema if not exists {quote(key.partition('.')[0])}")
    connection.execute(f"create table {relation(key)} as from _arriving")
    connection.unregister("_arriving")


def define_released(
    connection: duckdb.DuckDBPyConnection,
    data: DataDir,
    project: Project,
    key: str,
    table: ReleasedTable,
) -> None:
    if table.pin is None:
        define_view(connection, key, parquet_relation(table))
        return
    with reading_engine(data, project) as engine:
        copy_from(engine, engine.pinned(table.pin), connection, key)


@contextmanager
def open_release(data: DataDir, project: Project) -> Iterator[duckdb.DuckDBPyConnection]:
    release = current_release(data)
    with reported(), connect(":memory:", project) as connection:
        for key, table in release.tables.items() if release else ():
            define_released(connection, data, project, key, table)
        yield connection
