"""Find a model whose results would change if its source delivered a row twice."""

from datetime import date

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope

from audit_assets.errors import AuditAssetsError
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import BATCH_ORDER, Model, Project, Table
from audit_assets.project.templating.templates import render_model
from audit_assets.sql.quoting import subquery

_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)
_UNMOVED_BY_REPEATS = (
    *(exp.Min, exp.Max, exp.ArgMin, exp.ArgMax, exp.AnyValue, exp.LogicalAnd, exp.LogicalOr),
    *(exp.First, exp.Last, exp.FirstValue, exp.LastValue, *_RANKS),
)


def find_double_counting_model(project: Project, source: Table, today: date) -> str | None:
    """Give the first such model. One whose SQL cannot be followed is taken to be one."""
    quiet = Invocation(today, log=lambda message: None)
    for model in (model for model in project.models if source.key in model.inputs):
        if model.language == "python":
            is_safe = _replaces_by_key(model)
        else:
            try:
                is_safe = _is_safe(render_model(project, model, quiet).sql, model, source)
            except (AuditAssetsError, SqlglotError):
                is_safe = bool(model.latest_by)
        if not is_safe:
            return model.key
    return None


def _replaces_by_key(model: Model) -> bool:
    is_keyed = bool(model.unique_key) and not set(model.unique_key) & set(BATCH_ORDER[1:])
    replaces = model.materialized == "incremental" and model.incremental_strategy != "append"
    return bool(model.latest_by) or (is_keyed and replaces and model.grain == model.unique_key)


def _is_safe(select: str, model: Model, source: Table) -> bool:
    """Whether the repeats are gone before any total is taken, and before they reach its table."""
    scopes = traverse_scope(sqlglot.parse_one(subquery(select)[1:-1], read="duckdb"))
    with_repeats: set[int] = set()
    for scope in scopes:
        node = scope.expression
        inputs = [*scope.set_operation_scopes, *(s for _, s in scope.selected_sources.values())]
        if not any(
            f"{each.db}.{each.name}" == source.key
            if isinstance(each, exp.Table)
            else id(each.expression) in with_repeats
            for each in inputs
        ):
            continue
        calls = [call for call in node.find_all(exp.AggFunc, *_RANKS) if call.parent_select is node]
        if any(map(_counts_rows, calls)):
            return False
        merges_rows = any(node.args.get(clause) for clause in ("distinct", "group", "qualify"))
        if not merges_rows and not any(map(_picks_one, calls)):
            with_repeats.add(id(node))
    return bool(scopes) and (
        id(scopes[-1].expression) not in with_repeats or _replaces_by_key(model)
    )


def _counts_rows(call: exp.Expr) -> bool:
    return not isinstance(call, _UNMOVED_BY_REPEATS) and not isinstance(call.this, exp.Distinct)


def _picks_one(call: exp.Expr) -> bool:
    """Whether it is a rank within a key, or an aggregate of all the rows."""
    window = call.find_ancestor(exp.Window)
    return window is None or (isinstance(call, _RANKS) and bool(window.args.get("partition_by")))
