"""Collects rows that Python typed in a scratch file, and inserts them from there."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.scans import read_text_sql

_FLUSH_AT = 2**27


class RowBuffer:
    """Buffers rows of text for a table. `select` casts columns c0, c1, ... for it."""

    def __init__(
        self, con: DuckDBPyConnection, path: Path, table: str, select: Sequence[str]
    ) -> None:
        self._con, self._path, self._table, self._select = con, path, table, select
        self._file: TextIO | None = None
        self._size = self._longest = 0

    def add(self, values: Iterable[str | None]) -> None:
        if self._file is None:
            self._file = self._path.open("w", encoding="utf-8", errors="replace", newline="")
        line = ",".join(["" if v is None else '"' + v.replace('"', '""') + '"' for v in values])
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
            allow_quoted_nulls=False,
            max_line_size=longest,
            buffer_size=2 * longest,
        )
        self._con.execute(f"insert into {self._table} select {', '.join(self._select)} from {rows}")
        self._size = self._longest = 0

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()
