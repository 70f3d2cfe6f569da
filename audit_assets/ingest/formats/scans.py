"""Builds the SQL with which DuckDB reads files, and classifies its errors."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import duckdb

from audit_assets.sql.quoting import literal, literals

_CSV_DEFAULTS: dict[str, str | int] = {
    "compression": "none",
    "header": False,
    "quote": '"',
    "escape": '"',
}


def exact_paths(paths: Iterable[Path]) -> str:
    """A SQL list of these very files. The engine would take `*`, `?` and `[` as a pattern."""
    return "[" + literals(re.sub(r"[*?\[]", r"[\g<0>]", str(path)) for path in paths) + "]"


def read_text_sql(paths: Iterable[Path], columns: Sequence[str], **options: str | int) -> str:
    """A `read_csv` that guesses nothing."""
    types = ", ".join(f"{name}: 'varchar'" for name in columns)
    settings = _CSV_DEFAULTS | options
    given = ", ".join(f"{name}={literal(value)}" for name, value in settings.items())
    return (
        f"read_csv({exact_paths(paths)}, auto_detect=false, hive_partitioning=false,"
        f" strict_mode=true, columns={{{types}}}, {given})"
    )


def is_about_the_file(error: duckdb.Error) -> bool:
    """False for trouble with the disk, the memory or the engine, which a retry may cure."""
    return type(error) in (duckdb.Error, duckdb.InvalidInputException, duckdb.ConversionException)
