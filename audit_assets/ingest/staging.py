"""Scratch files through which rows made in Python reach the engine."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

import duckdb
from duckdb import DuckDBPyConnection

from audit_assets.sql.quoting import literal, literals

_FLUSH_AT = 2**27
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


class Sink:
    """Rows of text on their way into a table. `select` casts columns c0, c1, ... for it."""

    def __init__(
        self, con: DuckDBPyConnection, path: Path, table: str, select: Sequence[str]
    ) -> None:
        self._con, self._path, self._table, self._select = con, path, table, select
        self._file: TextIO | None = None
        self._size = self._longest = 0

    def add(self, values: Iterable[str | None]) -> None:
        if self._file is None:
            self._file = self._path.open("w", encoding="utf-8", errors="replace", newline="")
        line = ",".join(['"' + value.replace('"', '""') + '"' if value else "" for value in values])
        self._file.write(line + "\n")
        self._size += len(line)
        self._longest = max(self._longest, len(line))
        if self._size > _FLUSH_AT:
            self.flush()

    def flush(self) -> None:
        if self._file is None:
            return
        self.close()
        longest = 4 * self._longest + 2**20
        rows = read_text_sql(
            [self._path],
            [f"c{number}" for number in range(len(self._select))],
            new_line="\\n",
            parallel=False,
            max_line_size=longest,
            buffer_size=2 * longest,
        )
        self._con.execute(f"insert into {self._table} select {', '.join(self._select)} from {rows}")
        self._size = self._longest = 0

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


def is_about_the_file(error: duckdb.Error) -> bool:
    """False for trouble with the disk, the memory or the engine, which a retry may cure."""
    return type(error) in (duckdb.Error, duckdb.InvalidInputException, duckdb.ConversionException)
