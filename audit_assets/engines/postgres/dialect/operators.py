"""Corrections to PostgreSQL's comparisons and conditional expressions."""

from collections.abc import Sequence

from sqlglot import exp

from audit_assets.engines.translation.common import COMPARISONS, SIGNS, write_case
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.schema_mirror import NULL
from audit_assets.engines.translation.typed import INSTANT, is_number, type_of
from audit_assets.engines.translation.writer import Corrections, Writer

_WIDEST_FIRST = (INSTANT, "TIMESTAMP", "DATE", "HUGEINT", "BIGINT", "INTEGER", "SMALLINT")


def _coerce(w: Writer, values: Sequence[exp.Expr]) -> list[str]:
    """Write values that are to be compared, with the casts that only DuckDB makes by itself."""
    if isinstance(values[0], exp.Tuple):  # DuckDB takes two nulls in rows for equal
        raise refusal(values[0].parent or values[0], "Compare the columns one by one.")
    kinds = [kind for kind in map(type_of, values) if kind not in ("", NULL)]
    firm = [kind for kind in kinds if kind != "VARCHAR"] or kinds or ["INTEGER"]
    common = next((kind for kind in ("DOUBLE", "FLOAT") if kind in firm), "")
    widest = next((kind for kind in _WIDEST_FIRST if kind in firm), firm[0])
    is_mixed = len(set(firm)) > 1 and not set(firm) <= set(_WIDEST_FIRST)
    if "VARCHAR" in kinds and is_mixed and not common:
        raise refusal(values[0].parent or values[0], "Write its numbers without quotes.")
    written = []
    for value in values:
        kind = type_of(value)
        if kind in ("VARCHAR", NULL):
            kind = widest
        elif kind == "BOOLEAN" and any(map(is_number, firm)):
            kind = "INTEGER"
        written.append(w.to(value, common or kind) if kind else w.sql(value))
    return written


def _require_comparable(node: exp.Expr, query: exp.Expr) -> None:
    """Refuse a subquery whose columns would not be compared in the type that DuckDB chooses."""
    pairs = [(node.this, query)]
    if isinstance(node.this, exp.Tuple) and isinstance(query, exp.Query):
        pairs = list(zip(node.this.expressions, query.selects, strict=False))
    for pair in pairs:
        kinds = {type_of(side.unalias()) for side in pair} - {""}
        if kinds & {"VARCHAR", "BOOLEAN", "FLOAT", NULL} and len(kinds) > 1:
            raise refusal(node, "Cast one side to the type of the other.")


def _write_comparison(w: Writer, node: exp.Binary) -> str:
    if isinstance(node.expression, exp.Any | exp.All):
        _require_comparable(node, node.expression.this)
    left, right = _coerce(w, (node.this, node.expression))
    return f"{left} {SIGNS[type(node)]} {right}"


def _write_is(w: Writer, node: exp.Is) -> str | None:
    if isinstance(node.expression, exp.Boolean) and type_of(node.this) != "BOOLEAN":
        raise refusal(node, "Cast the value to boolean.")
    return None


def _write_between(w: Writer, node: exp.Between) -> str:
    if node.args.get("symmetric"):
        raise refusal(node)
    value, low, high = _coerce(w, (node.this, node.args["low"], node.args["high"]))
    return f"{value} between {low} and {high}"


def _write_in(w: Writer, node: exp.In) -> str:
    if query := node.args.get("query"):
        _require_comparable(node, query)
        return f"{w.sql(node.this)} in {w.sql(query)}"
    if not node.expressions:
        raise refusal(node, "List the values in parentheses.")
    value, *choices = _coerce(w, (node.this, *node.expressions))
    return f"{value} in ({', '.join(choices)})"


def _write_choice(w: Writer, node: exp.Expr) -> str:
    values = ", ".join(w.to(value, type_of(node)) for value in (node.this, *node.expressions))
    return f"{node.key}({values})"


def _write_nullif(w: Writer, node: exp.Nullif) -> str:
    is_equal = " = ".join(_coerce(w, (node.this, node.expression)))
    return f"case when {is_equal} then null else {w.to(node.this, type_of(node))} end"


CORRECTIONS: Corrections = {
    **dict.fromkeys(COMPARISONS, _write_comparison),
    **dict.fromkeys(
        (exp.Case, exp.If),
        lambda w, node: write_case(w, node, lambda *sides: " = ".join(_coerce(w, sides))),
    ),
    **dict.fromkeys((exp.Coalesce, exp.Greatest, exp.Least), _write_choice),
    exp.Is: _write_is,
    exp.Between: _write_between,
    exp.In: _write_in,
    exp.Nullif: _write_nullif,
}
