"""An empty DuckDB with the server's tables, which says what a query's names and types must be."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import duckdb

from audit_assets.engines.local import map_errors
from audit_assets.sql.quoting import quote

NULL = '"NULL"'
"""The type of a bare null."""


@dataclass(frozen=True)
class Stored:
    """A table or view on the server."""

    sql: str
    """What follows `from` there. It must be able to take an alias."""
    columns: Mapping[str, str]
    """DuckDB's name for the type of each column."""


Lookup = Callable[[str, str], Stored | None]
"""Finds a table by its schema and name, both in lower case."""


class SchemaMirror:
    def __init__(self) -> None:
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
                "enable_external_access": False,
                "threads": 1,
            }
        )
        self._mirrored: dict[tuple[str, str], list[tuple[str, str]]] = {}
        self._types: dict[str, str] = {}

    def mirror(self, schema: str, name: str, stored: Stored | None) -> None:
        columns = list(stored.columns.items()) if stored else []
        if self._mirrored.get((schema, name), []) == columns:
            return
        table = f"{quote(schema)}.{quote(name)}"
        listed = ", ".join(f"{quote(column)} {kind}" for column, kind in columns)
        create = (
            f"create schema if not exists {quote(schema)}; "
            f"create or replace table {table} ({listed})"
        )
        with map_errors():
            self._connection.execute(create if columns else f"drop table {table}")
        self._mirrored[schema, name] = columns

    def allow_native(self, function: str) -> None:
        """Let `native.function(...)` bind, whatever it is given."""
        overloads = ", ".join(
            f"({', '.join(f'a{i}' for i in range(count))}) as null" for count in range(10)
        )
        self._connection.execute(
            "create schema if not exists native; "
            f"create macro if not exists native.{quote(function)} {overloads}"
        )

    def describe(self, select: str) -> list[tuple[str, str]]:
        with map_errors():
            return [row[:2] for row in self._connection.execute(f"describe {select}").fetchall()]

    def type_of(self, expression: str, inputs: Iterable[str]) -> str:
        """The type of an expression whose columns are named after their types, `inputs`."""
        if expression not in self._types:
            columns = ", ".join(
                f"{'null' if kind == NULL else f'cast(null as {kind})'} as {quote(kind)}"
                for kind in inputs
            )
            found = self.describe(f"select {expression} from (select {columns or 1})")
            self._types[expression] = found[0][1]
        return self._types[expression]

    def close(self) -> None:
        self._connection.close()
