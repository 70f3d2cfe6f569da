"""Tells from DuckDB's own catalog whether a function aggregates, and whether it is repeatable."""

from collections import defaultdict
from enum import Flag, auto
from functools import cache, lru_cache

from audit_assets.sql.syntax import Node, ask_duckdb, fold, kind_of, parse, walk

_CLOCK_WORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_SESSION_WORDS = {"current_catalog", "current_role", "current_schema", "current_user"}
_BUILT_INTO_THE_BINDER = {"unnest", "unlist", "error"}
"""The catalog lacks the first two, and calls the last volatile only so that it is not folded."""


class Trait(Flag):
    """What keeps an expression from being a fixed function of one row."""

    NONE = 0
    AGGREGATES = auto()
    VOLATILE = auto()
    UNKNOWN = auto()


def traits_of(node: Node) -> Trait:
    """Judge one node of an expression by itself, without its arguments."""
    if kind_of(node) == "COLUMN_REF":
        is_word = fold(".".join(node["column_names"])) in _CLOCK_WORDS | _SESSION_WORDS
        return Trait.VOLATILE if is_word else Trait.NONE
    if kind_of(node) not in ("FUNCTION", "WINDOW"):
        return Trait.NONE
    name = fold(node["function_name"])
    if name == "age":  # With one argument, also before a dot, it counts up to today.
        return Trait.NONE if len(node["arguments"]) == 2 else Trait.VOLATILE
    return _function_traits(name)


@cache
def list_table_functions() -> frozenset[str]:
    found = ask_duckdb(
        "select function_name from duckdb_functions() where function_type like 'table%'"
    )
    return frozenset(fold(name) for (name,) in found)


@cache
def _catalog() -> dict[str, list[tuple[str, str | None, str | None]]]:
    overloads = defaultdict(list)
    for name, kind, stability, body in ask_duckdb(
        "select distinct function_name, function_type, stability, macro_definition "
        "from duckdb_functions() where function_type in ('scalar', 'aggregate', 'window', 'macro')"
    ):
        overloads[fold(name)].append((kind, stability, body))
    return overloads


@lru_cache(maxsize=1024)
def _function_traits(name: str) -> Trait:
    if name in _BUILT_INTO_THE_BINDER:
        return Trait.NONE
    if not (overloads := _catalog().get(name)):
        return Trait.UNKNOWN
    traits = Trait.NONE
    if any(kind in ("aggregate", "window") for kind, _, _ in overloads):
        traits |= Trait.AGGREGATES
    # The overloads for instants are consistent only within a query, as they read the time zone.
    # That is part of every code version, so one consistent overload vouches for the others.
    stabilities = {stability for _, stability, _ in overloads if stability}
    if "VOLATILE" in stabilities or (stabilities and "CONSISTENT" not in stabilities):
        return traits | Trait.VOLATILE
    for body in filter(None, (body for _, _, body in overloads)):
        traits |= _macro_traits(name, body)
    return traits


def _macro_traits(name: str, body: str) -> Trait:
    if (statement := parse(f"select {body}")) is None:
        return Trait.UNKNOWN
    traits = Trait.NONE
    for node in walk(statement.root):
        if kind_of(node) == "SUBQUERY" or fold(node.get("function_name", "")) == name:
            return Trait.UNKNOWN
        traits |= traits_of(node)
    return traits
