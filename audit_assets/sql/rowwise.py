"""Finds out whether a model treats each input row by itself.

Only then does running it on the new rows alone give the rows that a full build would add.
"""

from collections.abc import Sequence

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

_COMBINES_ROWS = ("group", "having", "qualify", "limit", "offset", "sample", "pivots")
_AGGREGATES = frozenset(
    {
        *("arbitrary", "arg_max_nulls_last", "arg_min_nulls_last", "bitstring_agg", "combine_aggr"),
        *("count_star", "decimal_average", "entropy", "favg", "fsum", "geomean", "geometric_mean"),
        *("histogram", "histogram_exact", "json_group_array", "json_group_object", "kahan_sum"),
        *("json_group_structure", "kurtosis_pop", "lttb", "mad", "mean", "product", "sem"),
        *("reservoir_quantile", "sum_no_overflow", "sumkahan", "variant_group_array", "wavg"),
        *("variant_group_object", "weighted_avg"),
    }
)
"""Those of DuckDB that sqlglot takes for plain functions."""


def is_rowwise(select: str, prefix: str) -> bool:
    """Whether each row comes from one row of a table whose name starts with `prefix`."""
    return _path(select, prefix, allow_distinct=False) is not None


def carry_columns(select: str, prefix: str, columns: Sequence[str]) -> str | None:
    """The select, with these columns of its input passed on to its result; None if it can't be."""
    path = _path(select, prefix, allow_distinct=True)
    if path is None:
        return None
    tree, steps = path
    for step, alias in steps:
        stars = [item for item in step.expressions if item.is_star]
        if not any(star.text("table").lower() in ("", alias.lower()) for star in stars):
            step.select(*columns, copy=False)
    return tree.sql(dialect="duckdb")


def _path(
    select: str, prefix: str, *, allow_distinct: bool
) -> tuple[exp.Expr, list[tuple[exp.Select, str]]] | None:
    """Each select that the input's rows pass through, with the alias under which it reads them."""
    try:
        tree = sqlglot.parse_one(select, read="duckdb")
        scopes = traverse_scope(tree)
    except SqlglotError:
        return None
    if any(_hides_a_step(node) for node in tree.find_all(exp.Subquery, exp.Table)):
        return None
    carriers: set[int] = set()
    steps = []
    for scope in scopes:
        node = scope.expression
        if isinstance(node, exp.SetOperation):
            sides = [id(side.expression) in carriers for side in scope.set_operation_scopes]
            if not any(sides):
                continue
            if not (all(sides) and isinstance(node, exp.Union)) or node.args.get("distinct"):
                return None
        else:
            aliases = [
                alias
                for alias, (_, source) in scope.selected_sources.items()
                if _carries(source, prefix, carriers)
            ]
            if not aliases:
                continue
            if len(aliases) > 1 or not isinstance(node, exp.Select):
                return None
            if not _keeps_rows_apart(node, aliases[0], allow_distinct):
                return None
            steps.append((node, aliases[0]))
        if scope.is_subquery or any(node.args.get(clause) for clause in _COMBINES_ROWS):
            return None
        carriers.add(id(node))
    return (tree, steps) if scopes and id(scopes[-1].expression) in carriers else None


def _hides_a_step(node: exp.Expr) -> bool:
    """A join or a limit that hangs on parentheses belongs to no select, so no scope shows it."""
    has_step = any(node.args.get(clause) for clause in ("joins", *_COMBINES_ROWS))
    return has_step and any(not table.db for table in node.find_all(exp.Table))


def _carries(source: object, prefix: str, carriers: set[int]) -> bool:
    if isinstance(source, Scope):
        return id(source.expression) in carriers
    return isinstance(source, exp.Table) and source.name.startswith(prefix)


def _keeps_rows_apart(select: exp.Select, alias: str, allow_distinct: bool) -> bool:
    distinct = select.args.get("distinct")
    if distinct and (not allow_distinct or distinct.args.get("on")):
        return False
    combining = [*select.find_all(exp.AggFunc, exp.Window, exp.Pivot, exp.TableSample)]
    combining += [call for call in select.find_all(exp.Func) if _name_of(call) in _AGGREGATES]
    if any(node.parent_select is select for node in combining):
        return False
    for join in select.args.get("joins") or ():
        if join.side in ("RIGHT", "FULL") or join.method == "POSITIONAL":
            return False
        if join.alias_or_name == alias and (
            join.side or join.method or join.kind in ("SEMI", "ANTI")
        ):
            return False
    return True


def _name_of(call: exp.Func) -> str:
    return (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower()
