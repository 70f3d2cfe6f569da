"""Aggregates and window functions on Trino, with DuckDB's meaning."""

from sqlglot import exp

from audit_assets.engines.translation.common import STATISTICS
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.typed import FLOATS, WRAPPERS, is_number, type_of
from audit_assets.engines.translation.writer import Corrections, Writer
from audit_assets.engines.trino.dialect.types import scale_of

_OPPOSITE = {"lag": "lead", "lead": "lag"}


class Aggregate:
    """An aggregate's argument, and the `distinct`, `order by`, `filter` and `over` around it."""

    def __init__(self, w: Writer, node: exp.Expr) -> None:
        self.w, self.node, self.distinct, self.order = w, node, "", ""
        value = node.this
        if isinstance(value, exp.Order):
            self.order = f" order by {', '.join(map(w.default, value.expressions))}"
            value = value.this
        if isinstance(value, exp.Distinct):
            if len(value.expressions) != 1:
                raise refusal(node)
            self.distinct, value = "distinct ", value.expressions[0]
        if isinstance(value, exp.Tuple):
            raise refusal(node, "Count the rows of a `select distinct`.")
        self.value, self.kind = value, type_of(value)
        around: dict[type[exp.Expr], exp.Expr] = {}
        while isinstance(node.parent, WRAPPERS) and node.arg_key == "this":
            node = node.parent
            around[type(node)] = node
        self.result, self.is_window, self.only = type_of(node), exp.Window in around, ""
        kept = around.get(exp.Filter)
        self.filter = w.to(kept.expression.this, "BOOLEAN") if kept and not self.is_window else ""
        if self.is_window and kept:
            # Trino has no `filter` over a window, so the rows left out become nulls.
            self.only = w.to(kept.expression.this, "BOOLEAN")
            kept.replace(kept.this)

    def of(self, function: str, arguments: str, where: str = "", *, ordered: bool = False) -> str:
        order = self.order if ordered else ""
        keeps_nulls = function in ("array_agg", "max_by", "min_by")
        if self.is_window and (where or order or self.distinct or (self.only and keeps_nulls)):
            raise refusal(self.node, "Trino cannot do this over a window: group, then join.")
        if self.only:
            arguments = f"if({self.only}, {1 if arguments == '*' else arguments})"
        if condition := where or self.filter:
            # Trino 434 turns false into null in a value that is both a filter and an argument, as
            # in `count(*) filter (where late), count(late)`. So no filter stays as written.
            where = f"coalesce(cast({condition} as tinyint), 0) > 0"
        call = f"{function}({self.distinct}{arguments}{order})"
        return self.w.add_clauses(self.node, call, where)

    def plain(self, function: str) -> str:
        return self.of(function, self.w.sql(self.value))

    def require_order(self) -> None:
        if not self.order:
            raise refusal(self.node, "Rows have no order of their own here: give it an `order by`.")

    def collect(self, kind: str) -> str:
        """An array of the values that are not null."""
        value = self.w.to(self.value, kind)
        return self.of("array_agg", value, f"{value} is not null", ordered=True)


def _write_count(w: Writer, node: exp.Count) -> str:
    call = Aggregate(w, node)
    is_of_rows = call.value is None or isinstance(call.value, exp.Star)
    return call.of("count", "*") if is_of_rows else call.plain("count")


def _write_sum(w: Writer, node: exp.Sum) -> str:
    call = Aggregate(w, node)
    kind = "BIGINT" if call.kind in ("INTEGER", "BOOLEAN") else call.result
    return call.of("sum", w.to(call.value, kind))


def _write_average(w: Writer, node: exp.Avg) -> str:
    """Write `avg` as a double, since Trino would round that of decimals to their own scale."""
    call = Aggregate(w, node)
    if not is_number(call.kind):
        raise refusal(node, "Average a number, such as epoch() of it.")
    if not call.kind.startswith("DECIMAL"):
        return call.of("avg", w.to(call.value, "DOUBLE"))
    return f"(cast({call.plain('sum')} as double) / {call.plain('count')})"


def _write_min_or_max(w: Writer, node: exp.Max | exp.Min) -> str:
    if node.expressions:
        raise refusal(node)
    call = Aggregate(w, node)
    if isinstance(node, exp.Max) and call.kind in FLOATS:
        has_nan = call.of("bool_or", f"is_nan({w.sql(call.value)})")
        return f"if({has_nan}, nan(), {call.plain('max')})"
    return call.plain(node.key)


def _write_arg_min_or_max(w: Writer, node: exp.ArgMax | exp.ArgMin) -> str:
    if node.args.get("count") or node.args.get("include_nulls"):
        raise refusal(node)
    if isinstance(node.expression, exp.Order):
        raise refusal(node, "Use first() with the whole order.")
    value, by = w.sql(node.this), w.sql(node.expression)
    name = "max_by" if isinstance(node, exp.ArgMax) else "min_by"
    counts = f"{value} is not null"
    if type_of(node.expression) in FLOATS:  # NaN is the greatest
        counts += f" and {by} is not null"
        by = f"row(is_nan({by}), if(is_nan({by}), 0, {by}))"
    return Aggregate(w, node).of(name, f"{value}, if({counts}, {by})")


def _write_quantile(w: Writer, node: exp.Expr) -> str:
    """Write an exact quantile, where Trino has only an approximation."""
    call, share = Aggregate(w, node), node.args.get("expression") or exp.Literal.number(0.5)
    if call.order or not is_number(call.kind) or not isinstance(share, exp.Literal):
        raise refusal(node, "Give it a number, and one constant share.")
    kind, part = call.result, f"cast({share.name} as double)"
    place = f"(cardinality(_all) - 1) * {part}"
    low, high = (f"_all[cast({cut}({place}) as bigint) + 1]" for cut in ("floor", "ceil"))
    if isinstance(node, exp.PercentileDisc):
        found = f"_all[greatest(cast(ceil(cardinality(_all) * {share.name}) as bigint), 1)]"
    elif kind.startswith("DECIMAL"):
        between = f"{low} + ({high} - {low}) * ((cardinality(_all) - 1) * {share.name} % 1)"
        found = f"truncate({between}, {scale_of(kind)})"
    else:
        found = f"{low} + ({high} - {low}) * ({place} % 1)"
    return f"transform(array[array_sort({call.collect(kind)})], _all -> {found})[1]"


def _write_string_agg(w: Writer, node: exp.GroupConcat) -> str:
    separator = w.sql(node.args["separator"]) if node.args.get("separator") else "','"
    call = Aggregate(w, node)
    values = call.collect("VARCHAR")
    call.require_order()
    return f"array_join({values}, {separator})"


def _write_list(w: Writer, node: exp.Expr) -> str:
    call = Aggregate(w, node)
    values = call.of("array_agg", w.sql(call.value), ordered=True)
    call.require_order()
    if isinstance(node, exp.ArrayAgg):
        return values
    return f"element_at({values}, {1 if isinstance(node, exp.First) else -1})"


def _write_navigation(w: Writer, node: exp.Func) -> str:
    """Write lag, lead or an nth value, each of which may ignore nulls."""
    name, arguments = node.sql_name().lower(), [w.sql(node.this)]
    if offset := node.args.get("offset"):
        if isinstance(offset, exp.Neg) and name in _OPPOSITE:  # Trino rejects a negative offset
            name, offset = _OPPOSITE[name], offset.this
        arguments.append(w.sql(offset))
    if node.args.get("default"):
        arguments.append(w.to(node.args["default"], type_of(node.this)))
    call = f"{name}({', '.join(arguments)})"
    if isinstance(node.parent, exp.IgnoreNulls):
        node.parent.replace(node)
        call += " ignore nulls"
    return w.add_clauses(node, call)


def _write_any_value(w: Writer, node: exp.AnyValue) -> str:
    call = Aggregate(w, node)
    if call.order:
        return f"element_at({call.collect(call.kind)}, 1)"
    return call.plain("arbitrary")


def _write_count_if(w: Writer, node: exp.CountIf) -> str:
    return Aggregate(w, node).of("sum", f"cast({w.to(node.this, 'BOOLEAN')} as integer)")


def _write_statistic(w: Writer, node: exp.Expr) -> str:
    call = Aggregate(w, node)
    return call.of(STATISTICS[type(node)], w.to(call.value, "DOUBLE"))


def _check_rank(w: Writer, node: exp.Expr) -> None:
    if node.find(exp.Order):
        raise refusal(node, "Put its `order by` in the window.")


_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist, exp.Ntile)
CORRECTIONS: Corrections = {
    **dict.fromkeys((exp.Max, exp.Min), _write_min_or_max),
    **dict.fromkeys((exp.ArgMax, exp.ArgMin), _write_arg_min_or_max),
    **dict.fromkeys((exp.Median, exp.PercentileCont, exp.PercentileDisc), _write_quantile),
    **dict.fromkeys((exp.ArrayAgg, exp.First, exp.Last), _write_list),
    **dict.fromkeys(
        (exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue), _write_navigation
    ),
    **dict.fromkeys(STATISTICS, _write_statistic),
    **dict.fromkeys(_RANKS, _check_rank),
    exp.Count: _write_count,
    exp.CountIf: _write_count_if,
    exp.Sum: _write_sum,
    exp.Avg: _write_average,
    exp.AnyValue: _write_any_value,
    exp.GroupConcat: _write_string_agg,
    exp.LogicalAnd: lambda w, node: Aggregate(w, node).plain("bool_and"),
    exp.LogicalOr: lambda w, node: Aggregate(w, node).plain("bool_or"),
}
