"""Proves that an aggregate of some rows, and that of the other rows, add up to that of all rows."""

from collections.abc import Iterator

from audit_assets.sql.functions import Trait, traits_of
from audit_assets.sql.syntax import (
    Node,
    arguments_of,
    fold,
    is_query,
    kind_of,
    parse,
    table_name,
    walk,
)


def list_totalled(aggregate: str) -> list[str] | None:
    """Give the table whose rows each sum and count in it runs over, or "" if none is named.

    None unless it is made of nothing but sums and counts, added to or taken from each other.
    """
    if (statement := parse(f"select (\n{aggregate}\n)")) is None:
        return None
    nodes = list(walk(statement.root))
    if not all(map(_is_plain, nodes)):
        return None
    found = list(_find_in_query(statement.root, may_be_null=True))
    aggregates = sum(Trait.AGGREGATES in traits_of(node) for node in nodes)
    return None if None in found or len(found) != aggregates else [name or "" for name in found]


def _is_plain(node: Node) -> bool:
    """Whether a query does no more than join and filter whole tables. Other nodes are plain."""
    if not is_query(node):
        return True
    clauses = ("modifiers", "group_sets", "having", "qualify", "sample")
    if kind_of(node) != "SELECT_NODE" or any(map(node.get, clauses)) or node["cte_map"]["map"]:
        return False
    return _joins_tables(node["from_table"])


def _joins_tables(rows: Node) -> bool:
    if kind_of(rows) == "JOIN" and rows["ref_type"] != "POSITIONAL":
        return _joins_tables(rows["left"]) and _joins_tables(rows["right"])
    return kind_of(rows) in ("BASE_TABLE", "EMPTY") and not rows["sample"]


def _find_in_query(query: Node, *, may_be_null: bool) -> Iterator[str | None]:
    rows = query["from_table"]
    while rows.get("join_type") in ("INNER", "LEFT"):  # Each row has one of the left table.
        rows = rows["left"]
    table = fold(table_name(rows)) if kind_of(rows) == "BASE_TABLE" else ""
    for item in query["select_list"]:
        yield from _find(item, table, may_be_null=may_be_null)


def _find(node: Node, table: str, *, may_be_null: bool) -> Iterator[str | None]:
    """The sum of no rows is null, which would hide whatever is added to it."""
    is_plain_call = kind_of(node) == "FUNCTION" and not node["distinct"]
    name = fold(node["function_name"]) if is_plain_call else ""
    if node.get("subquery_type") == "SCALAR":
        yield from _find_in_query(node["subquery"]["node"], may_be_null=may_be_null)
    elif node["type"] == "OPERATOR_COALESCE" and _is_zero(node["children"][1:]):
        yield from _find(node["children"][0], table, may_be_null=True)
    elif name in ("+", "-"):
        for part in arguments_of(node):
            yield from _find(part, table, may_be_null=False)
    else:
        yield table if name in ("count", "count_star") or (name == "sum" and may_be_null) else None


def _is_zero(values: list[Node]) -> bool:
    return [value.get("literal") for value in values] == [{"kind": "INTEGER", "text": "0"}]
