"""Proves that a select combines rows only within one key, so that keys can be rebuilt one by one.

Which keys a changed row reaches through a join is for the model's `affected_keys` block to say.
"""

from collections.abc import Collection, Sequence
from typing import Any

from audit_assets.sql.analysis import UNPARSED, describe_combination, renames_columns
from audit_assets.sql.functions import Trait, traits_of
from audit_assets.sql.rowwise import list_tables_reached
from audit_assets.sql.syntax import (
    Node,
    arguments_of,
    fold,
    is_query,
    kind_of,
    parse,
    signature,
    walk,
    walk_clauses,
)

KEY_MARKER = "__key__"
"""A call of this, with one argument for each key column, shows how a select spells its key."""


def find_key_crossing(select: str, key: Sequence[str], changing: Collection[str]) -> str | None:
    """Name a construct by which one key's rows of a `changing` table could affect another key."""
    if (statement := parse(select)) is None:
        return UNPARSED
    spellings: list[set[Any]] = [{fold(name)} for name in key]
    for node in walk(statement.root):
        if node.get("function_name") == KEY_MARKER:
            for known, argument in zip(spellings, arguments_of(node), strict=False):
                known.add(signature(argument))
    for query in filter(is_query, walk(statement.root)):
        is_changing = set(map(fold, changing)) & list_tables_reached(statement, query)
        if is_changing and (crossing := _find_crossing(query, spellings)):
            return crossing
    return None


def keeps_column_apart(select: str, column: str, tables: Collection[str]) -> bool:
    """Whether a select gives rows for these tables just if it does for some one value of `column`.

    A model's key is what it selects under that name. Here it is a column of the tables read, so
    nothing else may take its name, or stand in its place in a set operation.
    """
    if (statement := parse(select)) is None or find_key_crossing(select, [column], tables):
        return False

    def is_the_column(node: Node) -> bool:
        return kind_of(node) == "COLUMN_REF" and signature(node) == fold(column)

    for part in _list_united(statement.root):
        for node in walk(part):
            replaced = [fold(item["key"]) for item in node.get("replace_list", ())]
            if renames_columns(node) or fold(column) in replaced:
                return False
            if node.get("alias") and (fold(node["alias"]) == fold(column)) != is_the_column(node):
                return False
            if kind_of(node) == "SET_OPERATION_NODE":
                selects = (side for side in node["children"] if kind_of(side) == "SELECT_NODE")
                if not all(is_the_column(side["select_list"][0]) for side in selects):
                    return False
    return True


def _list_united(query: Node) -> list[Node]:
    if query.get("setop_type") != "UNION" or query["cte_map"]["map"]:
        return [query]
    return [part for side in query["children"] for part in _list_united(side)]


def _find_crossing(query: Node, spellings: list[set[Any]]) -> str | None:
    items = query.get("select_list", [])
    owners = [_list_owners(query, known) for known in spellings]

    def cover_the_key(expressions: list[Node]) -> bool:
        return all(
            any(
                known & _list_meanings(node, items) and (not own or _list_qualifiers(node) <= own)
                for node in expressions
            )
            for known, own in zip(spellings, owners, strict=True)
        )

    if cover_the_key(_list_correlated_columns(query)):
        return None
    for modifier in query["modifiers"]:
        targets = modifier.get("distinct_on_targets")
        if targets and not cover_the_key(targets):
            return "DISTINCT ON"
        if targets is None and kind_of(modifier) != "ORDER_MODIFIER":
            return "LIMIT"
    if kind_of(query) != "SELECT_NODE":
        return None if kind_of(query) == "SET_OPERATION_NODE" else describe_combination(query)
    clauses = list(walk_clauses(query))
    for node in clauses:
        # In PARTITION BY, a number is a constant and not the position of a selected item.
        partitions = [part for part in node.get("partitions", ()) if kind_of(part) != "CONSTANT"]
        if kind_of(node) == "WINDOW" and not cover_the_key(partitions):
            return f"the window of {fold(node['function_name'])}()"
        if kind_of(node) == "PIVOT" or node.get("ref_type") == "POSITIONAL":
            return "PIVOT" if kind_of(node) == "PIVOT" else "a POSITIONAL JOIN"
    groups = [[query["group_expressions"][n] for n in each] for each in query["group_sets"]]
    if query["aggregate_handling"] != "STANDARD_HANDLING":  # GROUP BY ALL
        groups = [[item for item in items if not any(map(_is_aggregate, walk(item)))]]
    elif not groups and any(map(_is_aggregate, clauses)):
        return "an aggregate with no GROUP BY"
    return None if all(map(cover_the_key, groups)) else "a GROUP BY"


def _list_owners(query: Node, known: set[Any]) -> set[str]:
    """List the aliases of the tables that a query takes a key column from, where it says so.

    Two joined tables often both have an `id`, and only one of them is the key.
    """
    items = query.get("select_list", [])
    markers = (node for node in walk_clauses(query) if node.get("function_name") == KEY_MARKER)
    keys = [item for item in items if (fold(item["alias"]) or signature(item)) in known]
    keys += [part for node in markers for part in arguments_of(node) if signature(part) in known]
    if keys:
        return {qualifier for node in keys for qualifier in _list_qualifiers(node)}
    return {fold(item["relation_name"]) for item in items if item.get("relation_name")}


def _list_qualifiers(expression: Node) -> set[str]:
    columns = (node.get("column_names", ()) for node in walk(expression))
    return {fold(names[-2]) for names in columns if len(names) > 1}


def _is_aggregate(node: Node) -> bool:
    return kind_of(node) == "FUNCTION" and Trait.AGGREGATES in traits_of(node)


def _list_meanings(expression: Node, items: list[Node]) -> set[Any]:
    """List the ways to spell an expression: itself, and the selected item that it stands for."""
    own = signature(expression)
    meanings = {own}
    position = expression.get("literal", {}).get("text")
    for number, item in enumerate(items, start=1):
        spelled = {signature(item), *filter(None, [fold(item["alias"])])}
        if own in spelled or position == str(number):
            meanings |= spelled
    return meanings


def _list_correlated_columns(query: Node) -> list[Node]:
    """List the columns that a WHERE clause sets equal to a column of an outer query."""
    where = query.get("where_clause") or {}
    conditions = where["children"] if where.get("type") == "CONJUNCTION_AND" else [where]
    relations = (node for node in walk_clauses(query) if "column_name_alias" in node)
    own = {fold(node["alias"] or node.get("table_name", "")) for node in relations}
    found = []
    for condition in conditions:
        if condition.get("type") == "COMPARE_EQUAL":
            for inner, outer in (("left", "right"), ("right", "left")):
                names = condition[outer].get("column_names", ())
                if len(names) == 2 and fold(names[0]) not in own:
                    found.append(condition[inner])
    return found
