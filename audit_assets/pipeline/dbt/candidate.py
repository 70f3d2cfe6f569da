"""Makes the candidate of one table that dbt has built."""

from collections.abc import Mapping
from dataclasses import replace

from audit_assets.engines.base import Engine
from audit_assets.engines.changes import Replace
from audit_assets.errors import BrokeError
from audit_assets.pipeline.candidate import Candidate, new_epoch
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.dbt.build import Build
from audit_assets.pipeline.dbt.results import report_tests
from audit_assets.pipeline.models import changelog
from audit_assets.pipeline.models.columns import refuse_invalid_columns
from audit_assets.project.dbt.tables import NEWEST
from audit_assets.project.model.dbt import DbtModel
from audit_assets.project.model.dbt_project import DbtSource
from audit_assets.sql.quoting import literal, quote, relation
from audit_assets.state.ledger import TableState


def build_dbt_candidate(run: RunContext, build: Build, model: DbtModel) -> Candidate:
    engine, before = run.engine, run.state(model.key)
    if run.invocation.full_refresh if model.full_refresh is None else model.full_refresh:
        model = replace(model, accumulates=False)
    rows = _find_rows(build, model)
    columns, count = engine.describe(rows), engine.count(rows)
    refuse_invalid_columns(model, columns)
    is_unchanged = (
        engine.kind(model.key) == "table"
        and (list(columns.items()), count) == (list(before.columns.items()), before.rows)
        and _has_same_rows(engine, relation(model.key), rows, columns)
    )
    state = replace(_make_state(run, model, is_unchanged), rows=count, columns=columns)
    results = report_tests(build, model)
    if is_unchanged:
        published = relation(model.key)
        return Candidate(model, state, published, "nothing new", is_unchanged=True, results=results)
    staged = engine.stage(f"select * from {rows} as built", becomes=model.key)
    state = replace(state, mark=new_epoch(state.mark), partitions={})
    state, logs = changelog.log_version(run, model, state, None)
    changes = (Replace(model.key, staged), *logs)
    return Candidate(model, state, staged, "built by dbt", changes, results=results)


def _find_rows(build: Build, model: DbtModel) -> str:
    node = model.node
    if isinstance(node, DbtSource):
        return _select_load_time(build, node)
    result = build.results.get(node.id)
    if result is None or result.status != "success":
        raise BrokeError(f"dbt did not build {node.name}, though it reported no failure.")
    if rows := build.find_stored(node.id) or build.find_table(node.schema, node.alias):
        return rows
    raise BrokeError(
        f"dbt made no table or view {node.schema}.{node.alias} of {node.file}, so there is "
        f'nothing to audit. Use a materialization other than "{node.materialized}".'
    )


def _select_load_time(build: Build, source: DbtSource) -> str:
    """As in dbt, a time without an offset is in UTC."""
    newest = "cast(null as timestamptz)"
    if stored := build.find_stored(source.id):
        name, kind = next(iter(build.run.engine.describe(stored).items()))
        is_instant = kind == "TIMESTAMP WITH TIME ZONE"
        time = quote(name) if is_instant else f"timezone('UTC', cast({quote(name)} as timestamp))"
        newest = f"(select max({time}) from {stored})"
    return f"(select {literal(source.title)} as source, {newest} as {NEWEST})"


def _make_state(run: RunContext, model: DbtModel, is_unchanged: bool) -> TableState:
    """Of data from outside, all that is known is when the rows that it gave last changed."""
    before, inputs = run.state(model.key), [run.state(key) for key in model.inputs]
    times = [state.data_at for state in inputs]
    is_timeless = isinstance(model.node, DbtSource) and not model.node.has_freshness
    if model.reads_outside and not is_timeless:
        times.append(before.data_at if is_unchanged else run.clock())
    fed = [state.is_connected for state in inputs if state.data_at or not state.is_connected]
    return replace(
        before,
        code_version=model.code_version,
        materialized=model.materialized,
        consumed={key: run.state(key).mark for key in model.inputs},
        retractions=run.retractions(model),
        deletions=run.deletions(model),
        is_connected=model.reads_outside or not fed or any(fed),
        data_at=max(filter(None, times), default=None),
    )


def _has_same_rows(engine: Engine, old: str, new: str, columns: Mapping[str, str]) -> bool:
    """Compare two tables of one size: row by row, which is quick, and then in any order."""
    names = [f"c{number}" for number in range(len(columns))]
    exact = ", ".join(
        f"{engine.exact_text(quote(name)) if kind == 'VARCHAR' else quote(name)} as {alias}"
        for alias, (name, kind) in zip(names, columns.items(), strict=True)
    )
    before, after = f"(select {exact} from {old} as t)", f"(select {exact} from {new} as t)"
    differs = " or ".join(f"a.{name} is distinct from b.{name}" for name in names)
    if not engine.rows(
        f"select 1 from {before} as a positional join {after} as b where {differs} limit 1"
    ):
        return True
    return engine.digest(old) == engine.digest(new) and not engine.rows(
        f"select 1 from ({before} except all {after}) limit 1"
    )
