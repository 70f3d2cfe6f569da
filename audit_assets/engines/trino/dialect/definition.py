"""Trino's dialect: its types, casts, lists and clauses, and the table of all its corrections."""

from typing import ClassVar

from sqlglot import exp
from sqlglot.dialects.trino import Trino as SqlglotTrino

from audit_assets.engines.translation import common
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.typed import INSTANT, INTEGERS, type_of
from audit_assets.engines.translation.writer import Corrections, Dialect, Writer
from audit_assets.engines.trino.dialect import aggregates, numbers, operators, text, time
from audit_assets.engines.trino.dialect.types import convert, spelling, stored_as
from audit_assets.sql.quoting import quote

_LONGEST_SEQUENCE = 10_000
"""Trino makes no longer one, so a range is joined from several."""
_EXPLODED = "exploded"


def _write_cast(w: Writer, node: exp.Cast) -> str:
    if type_of(node) in INTEGERS and type_of(node).startswith("U"):
        raise refusal(node, "Trino has no unsigned integers: cast to INTEGER or BIGINT.")
    if not isinstance(node, exp.TryCast):
        return w.to(node.this, type_of(node))
    if isinstance(node.this, exp.Column | exp.Literal | exp.Null):
        return f"try({w.to(node.this, type_of(node))})"
    # The value's own errors are not the cast's, and must not be swallowed.
    converted = convert("_tried", type_of(node.this), type_of(node))
    return f"transform(array[{w.sql(node.this)}], _tried -> try({converted}))[1]"


def _write_series(w: Writer, node: exp.GenerateSeries) -> str:
    start, end, step = node.args["start"], node.args["end"], node.args.get("step")
    if type_of(node) == "TIMESTAMP[]":
        return time.write_series(w, node)
    if type_of(node) != "BIGINT[]" or (step and not isinstance(step, exp.Literal)):
        raise refusal(node, "Count upwards in whole numbers, and add those to a date.")
    first, last = w.to(start, "BIGINT"), w.to(end, "BIGINT")
    last = f"{last} - 1" if node.args.get("is_end_exclusive") else last
    stride = w.to(step, "BIGINT") if step else "1"
    block = f"{_LONGEST_SEQUENCE} * {stride}"
    each = f"sequence(_first, least(_first + {block} - 1, _ends[2]), {stride})"
    numbers = f"flatten(transform(sequence(_ends[1], _ends[2], {block}), _first -> {each}))"
    whole = f"if(_ends[1] <= _ends[2], {numbers}, array[])"
    return f"transform(array[array[{first}, {last}]], _ends -> {whole})[1]"


def _move_unnest(w: Writer, node: exp.Select) -> str | None:
    """Move an `unnest` among the columns into `from`, the only place where Trino has it."""
    found = [item.unalias() for item in node.expressions if isinstance(item.unalias(), exp.Explode)]
    if len(found) != 1 or node.args.get("group") or node.find(exp.AggFunc, exp.Window):
        return None
    found[0].meta[_EXPLODED] = True
    source = exp.Var(this=f"unnest({w.sql(found[0].this)}) as _unnested (_item)")
    if node.args.get("from_"):
        node.append("joins", exp.Join(this=source, kind="CROSS"))
    else:
        node.set("from_", exp.From(this=source))
    return None


def _write_unnest(w: Writer, node: exp.Explode) -> str:
    if not node.meta.get(_EXPLODED):
        raise refusal(node, "Unnest one list in a subquery of its own.")
    return "_unnested._item"


def _write_cte(w: Writer, node: exp.CTE) -> str:
    is_recursive = node.parent is not None and node.parent.args.get("recursive")
    if is_recursive and any(table.name == node.alias for table in node.find_all(exp.Table)):
        raise refusal("with recursive", "Trino unrolls a recursion, to a depth of ten.")
    uses = [t for t in node.root().find_all(exp.Table) if t.name == node.alias and not t.db]
    if node.find(exp.Rand) and len(uses) > 1:
        raise refusal("random()", "Trino runs a `with` anew for each use: give it its own model.")
    names = ", ".join(map(quote, node.alias_column_names))
    return f"{quote(node.alias)}{f' ({names})' if names else ''} as ({w.sql(node.this)})"


def _write_element(w: Writer, node: exp.Bracket) -> str:
    if not type_of(node.this).endswith("[]") or type_of(node.expressions[0]) not in INTEGERS:
        raise refusal(node, "Use substring() for a part of a text.")
    offset = 1 - (node.args.get("offset") or 0) - node.args.get("source_offset", 0)
    return f"element_at({w.sql(node.this)}, nullif({w.sql(node.expressions[0])} + {offset}, 0))"


_CORRECTIONS: Corrections = {
    **common.CORRECTIONS,
    **operators.CORRECTIONS,
    **numbers.CORRECTIONS,
    **text.CORRECTIONS,
    **time.CORRECTIONS,
    **aggregates.CORRECTIONS,
    **dict.fromkeys((exp.Cast, exp.TryCast), _write_cast),
    exp.Array: lambda w, n: f"array[{', '.join(w.to(e, type_of(n)[:-2]) for e in n.expressions)}]",
    exp.Bracket: _write_element,
    exp.GenerateSeries: _write_series,
    exp.Explode: _write_unnest,
    exp.Select: _move_unnest,
    exp.CTE: _write_cte,
}


class VerbatimTrino(SqlglotTrino):
    """sqlglot's Trino, less its own rewriting of selects, which is done here."""

    class Generator(SqlglotTrino.Generator):  # type: ignore[misc,valid-type]
        TRANSFORMS: ClassVar = {
            node: transform
            for node, transform in SqlglotTrino.Generator.TRANSFORMS.items()
            if node is not exp.Select
        }


class TrinoDialect(Dialect):
    name = VerbatimTrino.__name__.lower()
    corrections = _CORRECTIONS
    spelling = staticmethod(spelling)
    stored_as = staticmethod(stored_as)
    cast = staticmethod(convert)

    def check(self, node: exp.Expr) -> None:
        if isinstance(node, exp.Limit | exp.Offset) and not node.expression.is_int:
            raise refusal(node, "Give it a whole number.")
        if isinstance(node, exp.Rollup | exp.Cube | exp.GroupingSets):
            for part in node.walk():
                if type_of(part) and not isinstance(part, exp.Column | exp.Paren):
                    raise refusal(node, "Group by columns: compute them in a subquery first.")

    def cast_result(self, node: exp.Expr, text: str) -> str:
        # Planning takes longer than most queries, and grows with each cast.
        is_exact = isinstance(node, exp.Cast | exp.Count | exp.Case | exp.Coalesce)
        if is_exact or type_of(node) in ("VARCHAR", INSTANT):
            return text
        return super().cast_result(node, text)
