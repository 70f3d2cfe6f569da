"""Corrections to PostgreSQL's arithmetic and functions of numbers."""

from sqlglot import exp

from audit_assets.engines.postgres.dialect import time
from audit_assets.engines.postgres.dialect.types import round_half_away
from audit_assets.engines.translation.common import SIGNS, on_doubles
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.schema_mirror import NULL
from audit_assets.engines.translation.typed import FLOATS, INTEGERS, MOMENTS, is_number, type_of
from audit_assets.engines.translation.writer import Corrections, Writer

_INFINITY, _NAN = (f"cast('{name}' as double precision)" for name in ("Infinity", "NaN"))


def _write_arithmetic(w: Writer, node: exp.Binary) -> str:
    kind, sides = type_of(node), (node.this, node.expression)
    kinds = set(map(type_of, sides))
    if kind == NULL or NULL in kinds:
        return "null"
    if kinds <= MOMENTS:
        return time.write_difference(w, node)
    if is_number(kind):
        left, right = (w.to(s, kind) if _is_widened(s, kind) else w.sql(s) for s in sides)
    elif kind == "INTERVAL" and not kinds <= {"INTERVAL", *INTEGERS}:
        raise refusal(node, "Multiply an interval by a whole number.")
    else:
        left, right = (w.to(s, "INTEGER") if type_of(s) in INTEGERS else w.sql(s) for s in sides)
    return f"{left} {SIGNS[type(node)]} {right}"


def _is_widened(operand: exp.Expr, kind: str) -> bool:
    return not kind.startswith("DECIMAL") or not type_of(operand).startswith("DECIMAL")


def _write_division(w: Writer, node: exp.Div | exp.IntDiv) -> str:
    kind = type_of(node)
    if kind == NULL:
        return "null"
    if not is_number(kind):
        raise refusal(node, "Divide its seconds, from epoch().")
    left, right = w.to(node.this, kind), w.to(node.expression, kind)
    if kind in INTEGERS:
        return f"div({left}, {right})" if "HUGE" in kind else f"{left} / {right}"
    never_zero = isinstance(node.expression, exp.Literal) and float(node.expression.name)
    if never_zero or isinstance(node, exp.IntDiv):  # of which DuckDB too rejects a zero
        return f"{left} / {right}"
    endless = f"{left} * cast(replace(cast({right} as text), '0', 'Infinity') as double precision)"
    return f"case when {right} = 0 then {endless} else {left} / nullif({right}, 0) end"


def _write_remainder(w: Writer, node: exp.Mod) -> str:
    if type_of(node) in FLOATS:
        raise refusal(node, "Cast both sides to an integer or a decimal.")
    return f"{w.sql(node.this)} % {w.sql(node.expression)}"


def _write_round(w: Writer, node: exp.Round | exp.Trunc) -> str:
    places, value = node.args.get("decimals"), w.sql(node.this)
    digits = w.to(places, "INTEGER") if places else "0"
    if type_of(node.this) not in FLOATS:
        return f"{node.key}(cast({value} as numeric), {digits})"
    value, scale = w.to(node.this, "DOUBLE"), f"power(cast(10 as double precision), abs({digits}))"
    if places is None:
        return round_half_away(value) if isinstance(node, exp.Round) else f"trunc({value})"
    if isinstance(node, exp.Round):
        # DuckDB rounds the double's exact value, and 51.665 is a little less than it reads.
        exact = f"cast(to_char(abs({value}), '9.{'9' * 40}EEEE') as numeric)"
        return (
            f"case when {value} <> 0 and abs({value}) < {_INFINITY} "
            f"then sign({value}) * cast(round({exact}, {digits}) as double precision) "
            f"when {digits} is not null then {value} end"
        )
    finer, coarser = f"trunc({value} * {scale})", f"trunc({value} / {scale})"
    if isinstance(places, exp.Literal):
        return f"{finer} / {scale}"
    return f"case when {digits} < 0 then {coarser} * {scale} else {finer} / {scale} end"


def _write_log(w: Writer, node: exp.Ln | exp.Log) -> str:
    def of(function: str, argument: exp.Expr) -> str:
        value = w.to(argument, "DOUBLE")
        outside = f"when {value} = 0 then -{_INFINITY} when {value} < 0 then {_NAN}"
        return f"case when {value} > 0 then {function}({value}) {outside} end"

    if node.expression:
        return f"{of('log', node.expression)} / {of('log', node.this)}"
    return of("ln" if isinstance(node, exp.Ln) else "log", node.this)


def _write_sqrt(w: Writer, node: exp.Sqrt) -> str:
    value = w.to(node.this, "DOUBLE")
    return f"case when {value} < 0 then {_NAN} else sqrt(abs({value})) end"


def _write_is_finite(w: Writer, node: exp.Expr) -> str:
    (value,) = node.expressions
    if type_of(value) in MOMENTS:
        return f"isfinite({w.sql(value)})"
    return f"(abs({w.to(value, 'DOUBLE')}) < {_INFINITY})"


CORRECTIONS: Corrections = {
    **dict.fromkeys((exp.Add, exp.DateAdd, exp.Sub, exp.Mul), _write_arithmetic),
    **dict.fromkeys((exp.Div, exp.IntDiv), _write_division),
    **dict.fromkeys((exp.Round, exp.Trunc), _write_round),
    **dict.fromkeys((exp.Ln, exp.Log), _write_log),
    exp.Mod: _write_remainder,
    exp.Sqrt: _write_sqrt,
    exp.BitwiseAnd: "{this} & {expression}",
    exp.BitwiseOr: "{this} | {expression}",
    exp.Floor: "floor({this})",
    exp.Ceil: "ceil({this})",
    exp.Sign: "sign({this})",
    exp.IsNan: on_doubles(f"({{}} = {_NAN})"),
    exp.IsInf: on_doubles(f"(abs({{}}) = {_INFINITY})"),
    "isfinite": _write_is_finite,
}
