"""Keeps DuckDB's file and cache small, at little cost to a run."""

from contextlib import suppress

import duckdb

from audit_assets.sql.quoting import literal

_RUNS_BETWEEN_VACUUMS = 7
_VACUUM_TASKS = 16
"""Each rewrites up to three row groups. Unbounded, a large load would be written a second time."""
_CACHE_BYTES = 2**28


def postpone_vacuum(connection: duckdb.DuckDBPyConnection) -> None:
    """Turn vacuuming off, or every run would rewrite the same recent rows, on one core."""
    connection.execute("set max_vacuum_tasks = 0")


def vacuum_if_due(connection: duckdb.DuckDBPyConnection) -> None:
    """Count a run that patched a table. If it is time, closing the file will compact it."""
    connection.execute("create sequence if not exists audit.patching_runs")
    [(runs,)] = connection.execute("select nextval('audit.patching_runs')").fetchall()
    if runs % _RUNS_BETWEEN_VACUUMS == 0:
        connection.execute(f"set max_vacuum_tasks = {_VACUUM_TASKS}")


def trim_cache(connection: duckdb.DuckDBPyConnection, memory_limit: str | None) -> None:
    """Shrink the cache. DuckDB keeps every block it touched, and the next table needs few."""
    [(cached,)] = connection.execute(
        "select sum(memory_usage_bytes) from duckdb_memory() where tag = 'BASE_TABLE'"
    ).fetchall()
    if cached < 2 * _CACHE_BYTES:
        return
    try:
        with suppress(duckdb.OutOfMemoryException):  # what cannot be let go stays
            connection.execute(f"set memory_limit = '{_CACHE_BYTES}B'")
    finally:
        connection.execute(
            f"set memory_limit = {literal(memory_limit)}" if memory_limit else "reset memory_limit"
        )
