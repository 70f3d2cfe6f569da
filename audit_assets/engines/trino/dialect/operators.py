"""Corrections to Trino's comparisons and conditional expressions."""

from sqlglot import exp

from audit_assets.engines.translation.common import COMPARISONS, SIGNS, write_case
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.schema_mirror import NULL
from audit_assets.engines.translation.typed import FLOATS, INSTANT, is_number, type_of
from audit_assets.engines.translation.writer import Corrections, Writer
from audit_assets.engines.trino.dialect.types import convert

_NAN_MAKES_TRUE = {
    "=": "is_nan({0}) and is_nan({1})",
    ">": "is_nan({0}) and not is_nan({1})",
    "<": "is_nan({1}) and not is_nan({0})",
    ">=": "is_nan({0}) and {1} is not null",
    "<=": "is_nan({1}) and {0} is not null",
}
"""To DuckDB, NaN equals itself and exceeds all else. To Trino, it compares as false."""


def _common_type(nodes: list[exp.Expr]) -> str:
    """The type in which DuckDB compares values; empty if Trino needs no help to do the same."""
    kinds = {type_of(node) for node in nodes} - {NULL, ""}
    if len(kinds) > 1:
        kinds -= {"VARCHAR"}
        if "BOOLEAN" in kinds and len(kinds) > 1:
            return "BIGINT"
    widest = [kind for kind in (INSTANT, "TIMESTAMP", "DOUBLE", "FLOAT") if kind in kinds]
    return widest[0] if widest else kinds.pop() if len(kinds) == 1 else ""


def _coerce(w: Writer, *nodes: exp.Expr) -> list[str]:
    kind = _common_type(list(nodes))
    if not kind and "VARCHAR" in map(type_of, nodes):
        raise refusal(nodes[0].parent or nodes[0], "Write its numbers without quotes.")
    return [w.to(node, kind) if kind and type_of(node) else w.sql(node) for node in nodes]


def _compare_to_query(w: Writer, value: exp.Expr, operator: str, query: exp.Expr) -> str:
    rows = w.default(query.unnest())
    kinds = {type_of(value), type_of(query)}
    if isinstance(value, exp.Tuple):  # Trino would take two nulls in rows for equal
        if not _is_null_as_false(value.parent or value):
            raise refusal(value, "Trino misjudges a null in a row: use `exists` or `not exists`.")
        present = " and ".join(f"{w.sql(part)} is not null" for part in value.expressions)
        return f"{present} and {w.sql(value)} {operator} ({rows})"
    is_float = _common_type([value, query]) in FLOATS
    if not is_float and (len(kinds) == 1 or all(map(is_number, kinds))):
        return f"{w.sql(value)} {operator} ({rows})"
    if not (kind := _common_type([value, query])):
        raise refusal(value, "Cast it to the type of the subquery's column.")
    sides = [w.to(value, kind), convert("_item", type_of(query), kind)]
    if is_float:  # by their bits, so that NaN finds itself
        sides = [f"if(is_nan({x}), x'00', to_ieee754_64({x} + 0e0))" for x in sides]
    return f"{sides[0]} {operator} (select {sides[1]} from ({rows}) as _listed (_item))"


def _is_null_as_false(condition: exp.Expr) -> bool:
    """Whether false and null come to the same where it stands."""
    while isinstance(condition.parent, exp.And | exp.Or | exp.Paren):
        condition = condition.parent
    is_branch = isinstance(condition.parent, exp.If) and condition.arg_key == "this"
    return is_branch or isinstance(condition.parent, exp.Where | exp.Having | exp.Join)


def _compare(w: Writer, left: exp.Expr, sign: str, right: exp.Expr) -> str:
    if isinstance(right, exp.Any | exp.All):
        if _common_type([left, right.this]) in FLOATS:
            raise refusal(right, "Trino would misplace NaN: compare with min() or max().")
        return _compare_to_query(w, left, f"{sign} {right.key}", right.this)
    if isinstance(left, exp.Tuple) or isinstance(right, exp.Tuple):
        raise refusal(left, "Trino fails on a null in a row: compare the columns one by one.")
    if type_of(left).endswith("[]") and not sign.startswith("is"):
        raise refusal(left, "Trino fails on a null in a list: use `is distinct from`.")
    sides = _coerce(w, left, right)
    if _common_type([left, right]) not in FLOATS or sign.startswith("is"):
        return f"{sides[0]} {sign} {sides[1]}"
    if sign == "<>":
        return f"not ({_compare(w, left, '=', right)})"
    return f"({sides[0]} {sign} {sides[1]} or ({_NAN_MAKES_TRUE[sign].format(*sides)}))"


def _write_between(w: Writer, node: exp.Between) -> str:
    if node.args.get("symmetric"):
        raise refusal(node)
    low, high = node.args["low"], node.args["high"]
    return f"{_compare(w, node.this, '>=', low)} and {_compare(w, node.this, '<=', high)}"


def _write_in(w: Writer, node: exp.In) -> str:
    if query := node.args.get("query"):
        return _compare_to_query(w, node.this, "in", query)
    if not node.expressions:
        raise refusal(node, "Give it a list in parentheses, or a select.")
    kind = _common_type([node.this, *node.expressions])
    if kind in FLOATS or kind.endswith("[]") or isinstance(node.this, exp.Tuple):
        return " or ".join(_compare(w, node.this, "=", item) for item in node.expressions)
    value, *listed = _coerce(w, node.this, *node.expressions)
    return f"{value} in ({', '.join(listed)})"


def _write_is(w: Writer, node: exp.Is) -> str:
    if isinstance(node.expression, exp.Null):
        text = f"{w.sql(node.this)} is null"
    else:
        text = f"{w.to(node.this, 'BOOLEAN')} is not distinct from {w.sql(node.expression)}"
    return f"not ({text})" if node.args.get("negate") else text


def _operands(w: Writer, node: exp.Expr) -> list[str]:
    return [w.to(value, type_of(node)) for value in (node.this, *node.expressions)]


def _write_greatest_or_least(w: Writer, node: exp.Greatest | exp.Least) -> str:
    """Sort the values, since Trino's is null if any is. NaN sorts last, as in DuckDB."""
    values = f"filter(array[{', '.join(_operands(w, node))}], _item -> _item is not null)"
    return f"element_at(array_sort({values}), {-1 if isinstance(node, exp.Greatest) else 1})"


CORRECTIONS: Corrections = {
    **dict.fromkeys(COMPARISONS, lambda w, n: _compare(w, n.this, SIGNS[type(n)], n.expression)),
    **dict.fromkeys(
        (exp.Case, exp.If),
        lambda w, n: f"({write_case(w, n, lambda a, b: _compare(w, a, '=', b))})",
    ),
    **dict.fromkeys((exp.Greatest, exp.Least), _write_greatest_or_least),
    exp.Between: _write_between,
    exp.In: _write_in,
    exp.Is: _write_is,
    exp.Coalesce: lambda w, node: f"coalesce({', '.join(_operands(w, node))}, null)",
    exp.Nullif: lambda w, n: f"if({_compare(w, n.this, '=', n.expression)}, null, {w.sql(n.this)})",
}
