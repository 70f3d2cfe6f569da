"""The current release as DuckDB views. It takes no lock, and sees one release from start to end."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import duckdb

from audit_assets.engines.base import Engine, Pin
from audit_assets.engines.local import connect, reported
from audit_assets.errors import BrokeError, UsageError
from audit_assets.project.tables import Project
from audit_assets.settings import DataDir
from audit_assets.sql import literals, quote, relation

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ReleasedTable:
    files: tuple[Path, ...]
    pin: Pin | None
    """Where the engine keeps it, if it is read in place and not from files."""


@dataclass(frozen=True)
class Release:
    name: str
    published_at: datetime
    valid_until: datetime | None
    tables: Mapping[str, ReleasedTable]


def current_release(data: DataDir) -> Release | None:
    folder = data.current_release.resolve()
    path = folder / "manifest.json"
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise UsageError(
                f"The current release has format {manifest['format_version']}, and this version "
                f"of audit-assets knows formats up to {FORMAT_VERSION}. Upgrade audit-assets."
            )
        until = manifest["valid_until"]
        return Release(
            manifest["release"],
            datetime.fromisoformat(manifest["published_at"]),
            datetime.fromisoformat(until) if until else None,
            {
                key: ReleasedTable(
                    tuple(folder / table["name"] / name for name in table["files"]),
                    table.get("snapshot"),
                )
                for key, table in manifest["tables"].items()
            },
        )
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BrokeError(
            f"{path} is damaged ({error!r}). `audit-assets run` writes the release again."
        ) from error


def as_pattern(file: Path) -> str:
    """DuckDB takes a path for a pattern, and a folder's name may have brackets in it."""
    return re.sub(r"[\[*?]", r"[\g<0>]", str(file))


def parquet_relation(table: ReleasedTable) -> str:
    if not table.files or not all(file.is_file() for file in table.files):
        raise BrokeError("Files of the release are missing. `audit-assets run` writes them again.")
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
