"""Opens a DuckDB, converts its errors and writes Parquet, which every engine does locally."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from audit_assets.errors import BrokeError, QueryError
from audit_assets.project.model.tables import Project
from audit_assets.sql.quoting import literal, quote

# Trying a dictionary on every column takes a fifth of the time, and only short ones pay.
_PARQUET = "format parquet, dictionary_size_limit 1024"
_ROWS_HELD_FOR_A_PART = 8192
"""DuckDB's default of 524,288 would hold most tables whole in memory before writing any of it."""
_OPERATIONAL = (
    duckdb.IOException,
    duckdb.OutOfMemoryException,
    duckdb.FatalException,
    duckdb.InternalException,
    duckdb.TransactionException,
    duckdb.ConnectionException,
    duckdb.InterruptException,
)


def connect(
    database: Path | str, project: Project, *, spill: Path | None = None, read_only: bool = False
) -> duckdb.DuckDBPyConnection:
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
    }
    if spill is not None:
        config["temp_directory"] = str(spill)
    if project.target.memory_limit:
        config["memory_limit"] = project.target.memory_limit
    if project.target.threads:
        config["threads"] = project.target.threads
    connection = duckdb.connect(str(database), read_only=read_only, config=config)
    # Casting an instant to a date then gives the business day, on any machine.
    connection.execute(f"set global TimeZone = {literal(project.timezone)}")
    connection.execute("set enable_progress_bar = false")
    # A query that reads filtered rows twice, as `latest_by` does, would hold them all in memory.
    connection.execute("set global disabled_optimizers = 'common_subplan'")
    return connection


@contextmanager
def map_errors() -> Iterator[None]:
    """Turn DuckDB's exceptions into ours."""
    try:
        yield
    except _OPERATIONAL as error:
        raise BrokeError(str(error)) from error
    except duckdb.Error as error:
        raise QueryError(str(error).split("\n\nLINE ")[0]) from error


def write_parquet(
    connection: duckdb.DuckDBPyConnection, select: str, folder: Path, split_by: str | None
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with map_errors():
        if split_by is None:
            path = literal(str(folder / "all.parquet"))
            connection.execute(f"copy ({select}) to {path} ({_PARQUET})")
            return
        parts = folder / ".parts"
        connection.execute(f"set partitioned_write_flush_threshold = {_ROWS_HELD_FOR_A_PART}")
        options = f"{_PARQUET}, partition_by ({quote(split_by)})"
        connection.execute(f"copy ({select}) to {literal(str(parts))} ({options})")
    # Readers take a folder named key=value for one more column, so the files move out of them.
    for part in parts.glob("*=*"):
        value = part.name.partition("=")[2]
        for number, file in enumerate(sorted(part.iterdir())):
            file.rename(folder / (f"{value}.{number}.parquet" if number else f"{value}.parquet"))
    shutil.rmtree(parts, ignore_errors=True)
