"""Corrections to Trino's arithmetic and functions of numbers."""

from sqlglot import exp

from audit_assets.engines.translation.common import SIGNS, on_doubles
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.typed import FLOATS, INTEGERS, MOMENTS, is_number, type_of
from audit_assets.engines.translation.writer import Corrections, Writer
from audit_assets.engines.trino.dialect import time
from audit_assets.engines.trino.dialect.types import convert

_MOST_PLACES = 11
"""Up to this power of ten, its product with half of a double is exact."""


def _write_arithmetic(w: Writer, node: exp.Binary) -> str:
    sides, kind = (node.this, node.expression), type_of(node)
    if {kind, *map(type_of, sides)} & {*MOMENTS, "TIME", "INTERVAL"}:
        if not isinstance(node, exp.Add | exp.Sub):
            raise refusal(node)
        return time.write_shift(w, node)
    if kind == "HUGEINT" and isinstance(node, exp.IntDiv):  # held as decimals, which would round
        left, right = (w.to(side, kind) for side in sides)
        return f"({left} - {left} % {right}) / {right}"
    if kind in FLOATS and isinstance(node, exp.IntDiv):  # unlike /, it rejects a zero
        left, right = (w.to(side, kind) for side in sides)
        return f"{left} / if({right} = 0 and {left} is not null, fail('Division by zero'), {right})"
    is_exact = kind.startswith("DECIMAL")
    operands = (w.sql(s) if is_exact and is_number(type_of(s)) else w.to(s, kind) for s in sides)
    return f" {SIGNS[type(node)]} ".join(operands)


def _write_bitwise_and(w: Writer, node: exp.BitwiseAnd) -> str:
    if type_of(node) not in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT"):
        raise refusal(node, "Cast both sides to BIGINT.")
    return f"bitwise_and({w.to(node.this, 'BIGINT')}, {w.to(node.expression, 'BIGINT')})"


def _write_literal(w: Writer, node: exp.Literal) -> str | None:
    if not node.is_string and type_of(node).endswith("HUGEINT"):
        return f"decimal '{node.name}'"
    return f"double '{node.name}'" if type_of(node) == "DOUBLE" else None


def _write_round(w: Writer, node: exp.Round | exp.Trunc | exp.Floor | exp.Ceil) -> str:
    kind, places = type_of(node.this), node.args.get("decimals")
    value = w.sql(node.this) if is_number(kind) else w.to(node.this, "DOUBLE")
    if places and isinstance(node, exp.Trunc) and not kind.startswith("DECIMAL"):
        raise refusal(node, "Cast it to a DECIMAL first.")
    if isinstance(node, exp.Trunc) and kind in INTEGERS:
        return value
    if places and isinstance(node, exp.Round) and kind in FLOATS:
        if not places.is_int or abs(digits := int(places.to_py())) > _MOST_PLACES:
            advice = f"Round to a constant of at most {_MOST_PLACES} places, or cast to a DECIMAL."
            raise refusal(node, advice)
        exact = f"transform(array[{w.to(node.this, 'DOUBLE')}], _x -> {_round_double(digits)})[1]"
        return convert(exact, "DOUBLE", kind)
    name = "truncate" if isinstance(node, exp.Trunc) else node.key
    return f"{name}({value}, {w.to(places, 'INTEGER')})" if places else f"{name}({value})"


def _round_double(digits: int) -> str:
    """DuckDB rounds a double's exact value, and 51.665 is a little less than it reads.

    Scaling can round it up to a half. Dekker's split of `_x` gives what the product lost.
    """
    scale = f"1e{abs(digits)}"
    if digits <= 0:
        return f"round(_x / {scale}) * {scale}"
    scaled, spread = f"(_x * {scale})", "(_x * 134217729e0)"
    high = f"({spread} - ({spread} - _x))"
    lost = f"(({high} * {scale} - {scaled}) + (_x - {high}) * {scale})"
    is_below_half = f"abs({scaled} - truncate({scaled})) = 5e-1 and {lost} * sign(_x) < 0"
    return f"if({is_below_half}, truncate({scaled}) / {scale}, round(_x, {digits}))"


def _write_log(w: Writer, node: exp.Log) -> str:
    base = node.this.name if node.expression else "10"
    if base not in ("2", "10"):
        return f"log({w.to(node.this, 'DOUBLE')}, {w.to(node.expression, 'DOUBLE')})"
    return f"log{base}({w.to(node.expression or node.this, 'DOUBLE')})"


def _write_is_finite(w: Writer, node: exp.Expr) -> str:
    (value,) = node.expressions
    if type_of(value) in MOMENTS:  # Trino has no infinite date or time.
        return f"if({w.sql(value)} is not null, true)"
    return f"is_finite({w.to(value, 'DOUBLE')})"


CORRECTIONS: Corrections = {
    **dict.fromkeys((exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod), _write_arithmetic),
    **dict.fromkeys((exp.Round, exp.Trunc, exp.Floor, exp.Ceil), _write_round),
    exp.BitwiseAnd: _write_bitwise_and,
    exp.Literal: _write_literal,
    exp.Sign: "if(is_nan({this}), 0, sign({this}))",
    exp.Log: _write_log,
    exp.Ln: on_doubles("ln({})"),
    exp.Sqrt: on_doubles("sqrt({})"),
    exp.IsNan: on_doubles("is_nan({})"),
    exp.IsInf: on_doubles("is_infinite({})"),
    "isfinite": _write_is_finite,
}
