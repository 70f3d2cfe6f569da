"""Reads a table that others write in the target, under the names and types that are declared."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from audit_assets.engines.base import Engine
from audit_assets.errors import BlockedError, QueryError
from audit_assets.project.model.tables import Column, WatchedTable
from audit_assets.project.problems import suggest
from audit_assets.sql.quoting import literal, quote, relation

_WHOLE = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
_NUMBERS = (*_WHOLE, *(f"U{kind}" for kind in _WHOLE), "DECIMAL", "FLOAT", "DOUBLE")
_FITS = {
    **dict.fromkeys(("integer", "decimal", "double"), _NUMBERS),
    "boolean": ("BOOLEAN",),
    "date": ("DATE",),
    "timestamp": ("TIMESTAMP", "DATE"),
    "text": ("",),
}
"""How the names of the stored types begin that each declared type may stand for."""


class MisfitError(BlockedError):
    """The table is not what its declaration says."""


@dataclass(frozen=True)
class Reading:
    rows: str
    is_there: bool = True


def open_watched(engine: Engine, table: WatchedTable, *, freeze: bool) -> Reading:
    """Give the table's declared columns. With `freeze`, later writes do not show in them."""
    engine.thaw(table.provider)
    is_there = engine.kind(table.provider) is not None
    if not (is_there or table.optional):
        raise MisfitError(f"The target has no table {table.provider}.")
    stored = engine.describe(relation(table.provider)) if is_there else {}
    found = _match_columns(table, stored) if is_there else {}
    if freeze and found:
        engine.freeze(table.provider, list(dict.fromkeys(found.values())))
    values = {c.name: _convert(table, c, found.get(c.name), stored) for c in table.columns}
    listed = ", ".join(f"{value} as {quote(name)}" for name, value in values.items())
    if not is_there:
        return Reading(f"(select {listed} where false)", is_there=False)
    for column in table.columns:
        if name := found.get(column.name):
            _require_exact(engine, table, column, name, stored[name])
    return Reading(f"(select {listed} from {relation(table.provider)} as watched)")


def _match_columns(table: WatchedTable, stored: Mapping[str, str]) -> dict[str, str]:
    """Give the stored name of each declared column that the table has."""
    found, problems = {}, []
    for column in table.columns:
        assert column.data_type is not None
        spellings = {name.lower() for name in (column.name, *column.aliases)}
        match [name for name in stored if name.lower() in spellings]:
            case [] if column.optional:
                pass
            case []:
                problems.append(f'It has no column "{column.name}".{suggest(column.name, stored)}')
            case [name] if _fits(stored[name], column.data_type.name):
                found[column.name] = name
            case [name]:
                problems.append(
                    f"Its column {name} is {stored[name]}, and is declared {column.data_type}. If "
                    "that is how it is stored, declare it text, and cast it in a model."
                )
            case names:
                problems.append(f"Both {' and '.join(names)} would fill {column.name}.")
    if problems:
        raise MisfitError(f"{table.provider} is not as declared. {' '.join(problems)}")
    return found


def _fits(stored: str, declared: str) -> bool:
    return stored.startswith(_FITS[declared]) and (declared == "text" or "[" not in stored)


def _convert(
    table: WatchedTable, column: Column, name: str | None, stored: Mapping[str, str]
) -> str:
    assert column.data_type is not None
    wanted = column.data_type.sql
    if name is None:
        return f"cast(null as {wanted})"
    if stored[name] == wanted:
        return quote(name)
    if column.data_type.name == "timestamp" and (
        zone := table.format.override(column.format).timezone
    ):
        return f"(cast({quote(name)} as timestamp) at time zone {literal(zone)})"
    return f"cast({quote(name)} as {wanted})"


def _require_exact(
    engine: Engine, table: WatchedTable, column: Column, name: str, kind: str
) -> None:
    """Refuse a number that its declared type would round, or has no room for."""
    wanted = column.data_type
    assert wanted is not None
    is_widened = wanted.name == "integer" and kind in _WHOLE[:-1]
    if wanted.name not in ("integer", "decimal") or is_widened:
        return
    start = f"Column {name} of {table.provider} is declared {wanted}, which cannot hold"
    again = f"cast(cast({quote(name)} as {wanted.sql}) as {kind})"
    misfit = f"{again} <> {quote(name)}"
    if wanted.name == "decimal":  # PostgreSQL's NaN equals itself, but is above every number.
        greatest = Decimal((0, (9,) * wanted.precision, -wanted.scale))
        misfit += f" or cast({quote(name)} as {wanted.sql}) > cast('{greatest:f}' as {wanted.sql})"
    try:
        count = engine.count(
            f"(select 1 as one from {relation(table.provider)} as watched where {misfit})"
        )
    except QueryError as error:
        raise MisfitError(f"{start} all of its values: {error}") from None
    if count:
        raise MisfitError(f"{start} {count:,} of its values exactly. Mend them, or widen the type.")
