"""Builds the SQL with which DuckDB reads files, and classifies its errors."""

import glob
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb

from audit_assets.sql.quoting import literal, literals

LONG_LINE = 2**18
"""Longer records are not given to DuckDB's CSV reader, whose buffers would grow with them."""
WIDEST_FOR_SQL = 500
"""Planning a statement over more columns takes longer than reading most files in Python."""
_CSV_DEFAULTS: dict[str, str | int] = {
    "compression": "none",
    "header": False,
    "quote": '"',
    "escape": '"',
    "max_line_size": 4 * LONG_LINE + 64,
    "buffer_size": 16 * LONG_LINE,
}


class DirectScan(NamedTuple):
    """How DuckDB can read one file in place."""

    path: Path
    rows: int
    header_lines: int
    present: frozenset[str]
    """Of the blanks and rare characters, those that the cells may hold."""
    dialect: Hashable
    build_query: Callable[[Sequence[Path]], str]
    """Selects the cells c0, c1, ... of files of this dialect, and `file`, which counts from 1."""
    breaks: int = 0
    """The line breaks inside its values. If it has any, the query selects `breaks_above` too."""


def quote_paths(paths: Iterable[Path]) -> str:
    """A SQL list of these very files. The engine would take `*`, `?` and `[` as a pattern."""
    return "[" + literals(glob.escape(str(path)) for path in paths) + "]"


def read_parquet_sql(paths: Iterable[Path]) -> str:
    """A `read_parquet` that makes no column of a folder's name."""
    return f"read_parquet({quote_paths(paths)}, hive_partitioning=false)"


def read_text_sql(paths: Iterable[Path], columns: Sequence[str], **options: str | int) -> str:
    """A `read_csv` that guesses nothing."""
    types = ", ".join(f"{name}: 'varchar'" for name in columns)
    settings = _CSV_DEFAULTS | options
    given = ", ".join(f"{name}={literal(value)}" for name, value in settings.items())
    return (
        f"read_csv({quote_paths(paths)}, auto_detect=false, hive_partitioning=false,"
        f" strict_mode=true, columns={{{types}}}, {given})"
    )


def count_breaks_sql(rows: str, cells: Sequence[str]) -> str:
    """Add `breaks_above` to a query: the line breaks in the cells of all its earlier rows."""
    joined = f"select *, concat({', '.join(cells)}) as joined from ({rows})"
    breaks = "strlen(joined) - strlen(replace(joined, chr(10), ''))"
    counted = f"select * exclude (joined), {breaks} as breaks from ({joined})"
    so_far = "sum(breaks) over (rows between unbounded preceding and current row)"
    return f"select *, cast({so_far} as bigint) - breaks as breaks_above from ({counted})"


def is_about_the_file(error: duckdb.Error) -> bool:
    """Whether the file is at fault, and not the disk, memory or DuckDB, which a retry may cure."""
    return type(error) in (duckdb.Error, duckdb.InvalidInputException, duckdb.ConversionException)
