"""Finds the computed values that a condition compares, and rewrites the condition around them."""

import json
from collections.abc import Callable, Iterator
from copy import deepcopy

from audit_assets.sql.quoting import literal
from audit_assets.sql.syntax import Node, ask_duckdb, children, is_query, kind_of, parse, walk

_COMPARING = {"COMPARE_IN", "COMPARE_NOT_IN", "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"}
_IF_FINITE = "case when isfinite(x) then x end"


def blank_non_finite_operands(condition: str, is_float: Callable[[str], bool]) -> str | None:
    """Rewrite a condition so that it compares null in place of a NaN or infinity that it computes.

    A guard such as `b = 0 or a / b > 1` then still holds. Give None if it computes no float.
    `is_float` is asked about the SQL of each computed operand.
    """
    statement = parse(f"select (\n{condition}\n)")
    if statement is None or len(statement.root["select_list"]) != 1:
        return None
    root = deepcopy(statement.root["select_list"][0])
    floats = [operand for operand in _find_computed_operands(root) if is_float(_write(operand))]
    for operand in reversed(floats):  # Inner ones come first.
        guard = deepcopy(_parse_select(_IF_FINITE)["select_list"][0])
        for place in [node for node in walk(guard) if kind_of(node) == "COLUMN_REF"]:
            place.clear()
            place.update(operand)
        operand.clear()
        operand.update(guard)
    return _write(root) if floats else None


def _find_computed_operands(node: Node) -> Iterator[Node]:
    """Leave out subqueries and lambdas, whose names are not those of the row."""
    if is_query(node) or kind_of(node) == "LAMBDA":
        return
    compares = (
        kind_of(node) in ("COMPARISON", "BETWEEN")
        or kind_of({"type": node.get("type")}) in _COMPARING
    )
    for child in children(node):
        is_computed = kind_of(child) in ("FUNCTION", "OPERATOR", "CASE", "CAST")
        if compares and is_computed and any(kind_of(n) == "COLUMN_REF" for n in walk(child)):
            yield child
        yield from _find_computed_operands(child)


def _parse_select(expression: str) -> Node:
    statement = parse(f"select {expression}")
    assert statement is not None
    return statement.root


def _write(expression: Node) -> str:
    select = {**_parse_select("1"), "select_list": [expression]}
    tree = json.dumps({"error": False, "statements": [{"node": select}]})
    text: str = ask_duckdb(f"select json_deserialize_sql({literal(tree)})")[0][0]
    return text.removeprefix("SELECT ")
