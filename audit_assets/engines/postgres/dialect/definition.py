"""PostgreSQL's dialect: its types, casts and literals, and the table of all its corrections."""

from sqlglot import exp

from audit_assets.engines.postgres.dialect import aggregates, numbers, operators, text, time, types
from audit_assets.engines.postgres.dialect.types import in_byte_order
from audit_assets.engines.translation import common
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.typed import type_of
from audit_assets.engines.translation.writer import Corrections, Dialect, Writer
from audit_assets.sql.quoting import literal


def _write_literal(w: Writer, node: exp.Literal) -> str:
    if node.is_string:
        return in_byte_order(literal(node.name))
    digits = node.name.replace("_", "")
    return f"cast({digits} as double precision)" if type_of(node) == "DOUBLE" else digits


def _write_date(w: Writer, node: exp.Date) -> str:
    if len(list(node.iter_expressions())) > 1:
        raise refusal(node)
    return w.to(node.this, "DATE")


def _write_unnest(w: Writer, node: exp.Explode) -> str:
    values = node.this
    if isinstance(values, exp.Array):
        return f"unnest(array[{', '.join(w.to(v, type_of(node)) for v in values.expressions)}])"
    if not isinstance(values, exp.GenerateSeries):
        raise refusal(node, "Unnest a written list, or a range.")
    start, end, step = (values.args.get(name) for name in ("start", "end", "step"))
    first, last = (w.to(bound, type_of(node)) if bound else "0" for bound in (start, end))
    series = f"generate_series({first}, {last}, {w.sql(step) if step else 1}) as n"
    where = f" where n <> {last}" if values.args.get("is_end_exclusive") else ""
    return f"unnest(array(select n from {series}{where}))"


def _write_cast(w: Writer, node: exp.Cast) -> str:
    if (nearest := types.stored_as(type_of(node))) != type_of(node):
        raise refusal(node, f"Cast to {nearest}.")
    if isinstance(node, exp.TryCast):
        return types.try_convert(w.sql(node.this), type_of(node.this), type_of(node))
    return w.to(node.this, type_of(node))


_CORRECTIONS: Corrections = {
    **common.CORRECTIONS,
    **operators.CORRECTIONS,
    **numbers.CORRECTIONS,
    **text.CORRECTIONS,
    **time.CORRECTIONS,
    **aggregates.CORRECTIONS,
    **dict.fromkeys((exp.Cast, exp.TryCast), _write_cast),
    exp.Literal: _write_literal,
    exp.Date: _write_date,
    exp.Uuid: "gen_random_uuid()",
    exp.Explode: _write_unnest,
}


class PostgresDialect(Dialect):
    name = "postgres"
    longest_name = 63
    system_columns = frozenset({"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})
    corrections = _CORRECTIONS
    spelling = staticmethod(types.spelling)
    stored_as = staticmethod(types.stored_as)
    cast = staticmethod(types.convert)

    def check(self, node: exp.Expr) -> None:
        if isinstance(node, exp.Join) and node.side == "FULL" and node.args.get("on"):
            condition = node.args["on"].unnest()
            terms = condition.flatten() if isinstance(condition, exp.And) else [condition]
            if not any(isinstance(term, exp.EQ | exp.Boolean) for term in terms):
                raise refusal(condition, "A full join needs an equality among its conditions.")

    def cast_result(self, node: exp.Expr, text: str) -> str:
        if type_of(node) == "BOOLEAN":
            return f"({text})"
        text = super().cast_result(node, text)
        return in_byte_order(text) if type_of(node) == "VARCHAR" else text
