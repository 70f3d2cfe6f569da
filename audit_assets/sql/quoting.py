"""Writes names and values as SQL text, in DuckDB's dialect. No other module does."""

import re
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal

_TOKEN = re.compile(r"""(?P<comment>--[^\n]*|/\*.*?\*/)|'[^']*'|"[^"]*"|\S""", re.DOTALL)

Value = str | int | float | bool | Decimal | date | datetime | None


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def quote_all(identifiers: Iterable[str], prefix: str = "") -> str:
    """A comma-separated list of columns, each qualified by the alias `prefix` if given."""
    qualifier = f"{prefix}." if prefix else ""
    return ", ".join(qualifier + quote(identifier) for identifier in identifiers)


def relation(table: str) -> str:
    """`gold.fact_orders` as a quoted, qualified name."""
    schema, _, name = table.partition(".")
    return f"{quote(schema)}.{quote(name)}"


def literal(value: Value) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case datetime():
            kind = "timestamptz" if value.tzinfo else "timestamp"
            return f"cast('{value.isoformat(sep=' ')}' as {kind})"
        case date():
            return f"date '{value.isoformat()}'"
        case float():
            return f"cast('{value!r}' as double)"
        case Decimal():
            return f"({value:f})" if value < 0 else f"{value:f}"
        case int():
            # Bare, a negative number after a minus sign would start a comment.
            return f"({value})" if value < 0 else str(value)


def literals(values: Iterable[Value]) -> str:
    return ", ".join(map(literal, values))


def subquery(select: str) -> str:
    """A user's query in parentheses, whether it ends in a semicolon or in a comment."""
    if ";" in select:
        code = [token for token in _TOKEN.finditer(select) if not token["comment"]]
        while code and code[-1][0] == ";":
            select = select[: code.pop().start()]
    return f"(\n{select.strip()}\n)"


def same_key(columns: Iterable[str], left: str, right: str) -> str:
    """A join condition on columns that are never null."""
    return " and ".join(f"{left}.{quote(name)} = {right}.{quote(name)}" for name in columns)
