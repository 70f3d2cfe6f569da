"""The corrections that every server's dialect shares, and the pieces that they build others of."""

from collections.abc import Callable

from sqlglot import exp

from audit_assets.engines.translation.typed import type_of
from audit_assets.engines.translation.writer import Correction, Corrections, Writer

SIGNS: dict[type[exp.Expr], str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<=",
    exp.NullSafeEQ: "is not distinct from", exp.NullSafeNEQ: "is distinct from",
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.IntDiv: "/", exp.Mod: "%",
    exp.DateAdd: "+",
}  # fmt: skip
COMPARISONS = tuple(kind for kind in SIGNS if issubclass(kind, exp.Predicate))
PART_OF: dict[type[exp.Expr], str] = {
    exp.Year: "year", exp.Quarter: "quarter", exp.Month: "month", exp.Week: "week",
    exp.WeekOfYear: "week", exp.Day: "day", exp.DayOfMonth: "day", exp.Hour: "hour",
    exp.Minute: "minute", exp.Second: "second", exp.DayOfWeek: "dow", exp.DayOfWeekIso: "isodow",
    exp.DayOfYear: "doy", exp.TimeToUnix: "epoch",
}  # fmt: skip
STATISTICS: dict[type[exp.Expr], str] = {
    exp.Stddev: "stddev_samp", exp.StddevSamp: "stddev_samp", exp.StddevPop: "stddev_pop",
    exp.Variance: "var_samp", exp.VariancePop: "var_pop",
}  # fmt: skip


def write_case(w: Writer, node: exp.Expr, equals: Callable[[exp.Expr, exp.Expr], str]) -> str:
    """Write a `case` or an `if`. `equals` compares a case's subject with a branch's value."""
    kind, subject = type_of(node), node.this if isinstance(node, exp.Case) else None
    branches = []
    for branch in node.args.get("ifs") or [node]:
        condition = equals(subject, branch.this) if subject else w.to(branch.this, "BOOLEAN")
        branches.append(f"when {condition} then {w.to(branch.args['true'], kind)}")
    if otherwise := node.args.get("default") or node.args.get("false"):
        branches.append(f"else {w.to(otherwise, kind)}")
    return f"case {' '.join(branches)} end"


def on_doubles(template: str) -> Correction:
    """Make a correction that puts the arguments, converted to doubles, in the template's `{}`."""
    return lambda w, node: template.format(
        ", ".join(w.to(value, "DOUBLE") for value in node.expressions or node.iter_expressions())
    )


CORRECTIONS: Corrections = {
    exp.Grouping: lambda w, node: None,  # sqlglot writes it rightly
    exp.Neg: "- {this}",
    exp.Abs: "abs({this})",
    exp.Pi: "pi()",
    exp.Rand: "random()",
    exp.Pow: on_doubles("power({})"),
    exp.Exp: on_doubles("exp({})"),
    exp.Sin: on_doubles("sin({})"),
    exp.Cos: on_doubles("cos({})"),
    exp.Asin: on_doubles("asin({})"),
    exp.Acos: on_doubles("acos({})"),
    exp.Atan2: on_doubles("atan2({})"),
    exp.Radians: on_doubles("radians({})"),
    exp.StartsWith: "starts_with({this}, {expression})",
    exp.StrPosition: "strpos({this}, {substr})",
    exp.Translate: "translate({this}, {from_}, {to})",
    exp.Chr: "chr({0})",
    exp.CurrentDate: "current_date",
}
