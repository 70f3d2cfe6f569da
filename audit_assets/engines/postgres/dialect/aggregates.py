"""Corrections to PostgreSQL's aggregates and window functions."""

from sqlglot import exp

from audit_assets.engines.postgres.dialect.types import digits_of
from audit_assets.engines.translation.common import STATISTICS
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.typed import FLOATS, WRAPPERS, is_number, type_of
from audit_assets.engines.translation.writer import Corrections, Writer

_STATISTICS = STATISTICS | {exp.CovarSamp: "covar_samp", exp.CovarPop: "covar_pop"}


def _split_argument(w: Writer, node: exp.Expr) -> tuple[str, exp.Expr, str]:
    """Split an argument into `distinct` or nothing, the value, and its `order by` or nothing."""
    value, distinct, order = node.this, "", ""
    if isinstance(value, exp.Order):
        order = " order by " + ", ".join(w.default(key) for key in value.expressions)
        value = value.this
    if isinstance(value, exp.Distinct):
        _refuse_window(node)
        if len(value.expressions) > 1 or isinstance(value.expressions[0], exp.Tuple):
            raise refusal(node, "Select the distinct rows in a subquery first.")
        distinct, value = "distinct ", value.expressions[0]
    return distinct, value, order


def _write_sum(w: Writer, node: exp.Expr) -> str:
    distinct, value, _ = _split_argument(w, node)
    kind = type_of(value)
    # A real would be added up as a real, and a boolean not at all.
    wanted = "DOUBLE" if kind in FLOATS else kind if is_number(kind) else "INTEGER"
    if not is_number(kind) and kind not in ("BOOLEAN", '"NULL"'):
        raise refusal(node, "Give it numbers.")
    return w.add_clauses(node, f"sum({distinct}{w.to(value, wanted)})")


def _write_average(w: Writer, node: exp.Expr) -> str:
    distinct, value, _ = _split_argument(w, node)
    count = w.add_clauses(node, f"count({distinct}{w.sql(value)})")
    return f"cast({_write_sum(w, node)} as double precision) / nullif({count}, 0)"


def _write_min_or_max(w: Writer, node: exp.Min | exp.Max) -> str:
    if node.expressions:
        raise refusal(node)
    value = _split_argument(w, node)[1]
    of_booleans = "bool_and" if isinstance(node, exp.Min) else "bool_or"
    name = of_booleans if type_of(value) == "BOOLEAN" else node.key
    return w.add_clauses(node, f"{name}({w.sql(value)})")


def _write_arg_min_or_max(w: Writer, node: exp.ArgMin | exp.ArgMax) -> str:
    if node.args.get("count") or node.args.get("include_nulls"):
        raise refusal(node)
    if isinstance(node.expression, exp.Order):
        raise refusal(node, "Use first() with the whole order.")
    value, key = w.sql(node.this), w.sql(node.expression)
    _refuse_window(node)
    call = f"array_agg({value} order by {key} {'asc' if isinstance(node, exp.ArgMin) else 'desc'})"
    return f"({w.add_clauses(node, call, f'{value} is not null and {key} is not null')})[1]"


def _write_first_or_last(w: Writer, node: exp.Expr) -> str:
    _, value, order = _split_argument(w, node)
    if isinstance(node, exp.AnyValue) and not order:
        if (window := _find_window(node)) and window.args.get("order"):
            raise refusal(window, "Use first_value.")
        name = "bool_and" if type_of(value) == "BOOLEAN" else "min"
        return w.add_clauses(node, f"{name}({w.sql(value)})")
    if not order:
        raise refusal(node, "A server keeps rows in no order: add `order by` inside the call.")
    _refuse_window(node)
    present = f"{w.sql(value)} is not null" if isinstance(node, exp.AnyValue) else ""
    values = w.add_clauses(node, f"array_agg({w.sql(value)}{order})", present)
    return f"({values})[{f'cardinality({values})' if isinstance(node, exp.Last) else 1}]"


def _write_string_agg(w: Writer, node: exp.GroupConcat) -> str:
    distinct, value, order = _split_argument(w, node)
    given = node.args.get("separator")
    if isinstance(given, exp.Null):
        raise refusal(node, "Give it a separator.")
    separator = w.sql(given) if given else "','"
    if not order:
        raise refusal(node, "A server keeps rows in no order: add `order by` inside the call.")
    _refuse_window(node)
    call = f"string_agg({distinct}{w.to(value, 'VARCHAR')}, {separator}{order})"
    return w.add_clauses(node, call)


def _write_quantile(w: Writer, node: exp.Expr) -> str:
    distinct, value, order = _split_argument(w, node)
    kind, share = type_of(value), w.to(node.expression, "DOUBLE") if node.expression else "0.5"
    _refuse_window(node)

    def ordered(call: str, direction: str = "") -> str:
        within = f"within group (order by {w.sql(value)}{direction})"
        return w.add_clauses(node, f"{call}({share}) {within}")

    if distinct or order or not is_number(kind):
        raise refusal(node, "Give it a number, without distinct or order by.")
    if isinstance(node.expression, exp.Neg):
        raise refusal(node, "Give it a share between 0 and 1.")
    if isinstance(node, exp.PercentileDisc):
        share += " * 0.99999999999999"  # as doubles, 0.07 of 100 rows is more than 7
        return ordered("percentile_disc")
    if not kind.startswith("DECIMAL"):
        return ordered("percentile_cont")
    if not isinstance(node, exp.Median):
        raise refusal(node, "Cast the value to double.")
    low, high = ordered("percentile_disc"), ordered("percentile_disc", " desc")
    return f"trunc(({low} + {high}) * 0.5, {digits_of(kind)[1]})"


def _find_window(node: exp.Expr) -> exp.Window | None:
    outer = node
    while isinstance(outer.parent, WRAPPERS) and outer.arg_key == "this":
        outer = outer.parent
    return outer if isinstance(outer, exp.Window) else None


def _refuse_window(node: exp.Expr) -> None:
    if window := _find_window(node):
        raise refusal(window, "Use it with group by, and join the result back.")


def _write_statistic(w: Writer, node: exp.Expr) -> str:
    distinct, value, _ = _split_argument(w, node)
    arguments = ", ".join(w.to(each, "DOUBLE") for each in (value, node.expression) if each)
    return w.add_clauses(node, f"{_STATISTICS[type(node)]}({distinct}{arguments})")


def _write_count(w: Writer, node: exp.Count) -> str:
    if node.this is None or isinstance(node.this, exp.Star):
        return w.add_clauses(node, "count(*)")
    distinct, value, _ = _split_argument(w, node)
    return w.add_clauses(node, f"count({distinct}{w.sql(value)})")


def _write_lag_or_lead(w: Writer, node: exp.Lag | exp.Lead) -> str:
    arguments = [w.sql(node.this)]
    if offset := node.args.get("offset"):
        arguments.append(w.to(offset, "INTEGER"))
    if default := node.args.get("default"):
        arguments.append(w.to(default, type_of(node.this)))
    return w.add_clauses(node, f"{node.key}({', '.join(arguments)})")


CORRECTIONS: Corrections = {
    exp.Count: _write_count,
    exp.CountIf: lambda w, n: w.add_clauses(n, f"sum(cast({w.to(n.this, 'BOOLEAN')} as integer))"),
    exp.Sum: _write_sum,
    exp.Avg: _write_average,
    **dict.fromkeys((exp.Min, exp.Max), _write_min_or_max),
    exp.LogicalAnd: "bool_and({this})",
    exp.LogicalOr: "bool_or({this})",
    **dict.fromkeys((exp.ArgMin, exp.ArgMax), _write_arg_min_or_max),
    **dict.fromkeys((exp.First, exp.Last, exp.AnyValue), _write_first_or_last),
    exp.GroupConcat: _write_string_agg,
    **dict.fromkeys((exp.Median, exp.PercentileCont, exp.PercentileDisc), _write_quantile),
    **dict.fromkeys(_STATISTICS, _write_statistic),
    exp.RowNumber: "row_number()",
    exp.Rank: "rank()",
    exp.DenseRank: "dense_rank()",
    exp.PercentRank: "percent_rank()",
    exp.CumeDist: "cume_dist()",
    exp.Ntile: "ntile(cast({this} as integer))",
    exp.FirstValue: "first_value({this})",
    exp.LastValue: "last_value({this})",
    exp.NthValue: "nth_value({this}, cast({offset} as integer))",
    **dict.fromkeys((exp.Lag, exp.Lead), _write_lag_or_lead),
}
