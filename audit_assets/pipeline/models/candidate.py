"""Chooses how to build a model's candidate: not at all, as a patch, or in full."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from audit_assets.engines.changes import Change, Patch, Replace, View
from audit_assets.errors import BlockedError
from audit_assets.outcomes import OTHER_DAYS_WAIT
from audit_assets.pipeline.candidate import Candidate, new_epoch
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.models import changelog
from audit_assets.pipeline.models.columns import (
    apply_schema_policy,
    conform,
    refuse_invalid_columns,
    refuse_repeated_columns,
)
from audit_assets.pipeline.models.evaluation import Evaluation
from audit_assets.pipeline.models.incremental import Delta, Incremental, UnsafePatchError
from audit_assets.pipeline.models.latest import stage_latest
from audit_assets.pipeline.models.merge_order import keep_last_merged
from audit_assets.pipeline.models.seeds import is_made_of_seeds, stage_seed
from audit_assets.pipeline.models.ties import add_tie_rule
from audit_assets.project.model.tables import Model, Seed
from audit_assets.project.templating.materializations import render_materialization
from audit_assets.project.watched import find_view_on_watched
from audit_assets.release.parquet import ANY_DAY
from audit_assets.sql.analysis import analyze
from audit_assets.sql.quoting import quote, relation, subquery
from audit_assets.sql.syntax import fold
from audit_assets.state.ledger import TableState


def build_model_candidate(run: RunContext, declared: Model) -> Candidate:
    evaluation = _start_evaluation(run, declared)
    return add_tie_rule(evaluation, _build(evaluation))


def _build(evaluation: Evaluation) -> Candidate:
    run, model = evaluation.run, evaluation.model
    before = run.state(model.key)
    # A seed is always there and has no age, so it says nothing of the data's arrival.
    inputs = [run.state(key) for key in model.inputs if not is_made_of_seeds(run.project, key)]
    state = replace(
        before,
        code_version=model.code_version,
        sql_hash=hashlib.sha256(evaluation.full.sql.encode()).hexdigest()[:16],
        materialized=model.materialized,
        as_of=run.invocation.as_of if _follows_the_date(model) else None,
        consumed={key: run.state(key).mark for key in model.inputs},
        retractions=run.retractions(model),
        deletions=run.deletions(model),
        is_connected=not inputs or any(other.is_connected for other in inputs),
        data_at=max((other.data_at for other in inputs if other.data_at), default=None),
    )
    if isinstance(model, Seed):
        return _build_seed(run, model, state)
    if not model.inputs:
        state = replace(state, data_at=run.clock())
    if reason := _reason_to_start_again(run, model, before):
        return _build_full(evaluation, state, f"built in full: {reason}", restart=True)
    if state.code_version != before.code_version:
        # With another partition_by or time zone, the rows that stay may belong to other days.
        state = replace(state, partitions={**state.partitions, ANY_DAY: state.mark.version + 1})

    has_news = (state.consumed, state.as_of) != (before.consumed, before.as_of)
    if model.materialized == "incremental":
        return _build_incremental(evaluation, before, state, has_news)
    is_rewritten = (state.sql_hash, state.code_version) != (before.sql_hash, before.code_version)
    if has_news or is_rewritten or not model.inputs or model.language == "python":
        return _build_full(evaluation, state, "rebuilt")
    if reason := evaluation.find_instability() or _find_custom_instability(evaluation, state):
        return _build_full(evaluation, state, f"rebuilt: {reason}")
    return _keep_table(model, state)


def _start_evaluation(run: RunContext, declared: Model) -> Evaluation:
    """Give the evaluation of the model as its `config.set` calls leave it."""
    first = Evaluation(run, declared)
    return first if first.full.model == declared else Evaluation(run, first.full.model)


def evaluate_again(run: RunContext, declared: Model, *, patches: bool) -> str:
    """Stage the rows of a full build, or of the patched table, for comparing and not publishing."""
    evaluation = _start_evaluation(run, declared)
    model, engine, state = evaluation.model, run.engine, run.state(declared.key)
    if patches and model.materialized == "incremental":
        build, days = Incremental(evaluation, state), run.invocation
        if model.partition_by and (days.first_day or days.last_day):
            delta = build.window(days.first_day, days.last_day)
        elif build.can_run_again:
            delta = build.delta()
        else:
            return relation(model.key)
        return engine.stage(f"select * from {delta.patch.applied_to(delta.current)} as patched")
    rows = evaluation.all_rows()
    if _is_custom(model):
        rows = subquery(_materialize(evaluation, state, rows, engine.describe(rows)))
    return _stage_all_rows(evaluation, rows, engine.describe(rows), None)


def _stage_all_rows(
    evaluation: Evaluation, rows: str, columns: Mapping[str, str], becomes: str | None
) -> str:
    staged, model = stage_latest(evaluation, rows, columns, becomes=becomes), evaluation.model
    evaluation.ranking.has_every_row = True
    if model.materialized == "incremental" and not model.latest_by:
        return keep_last_merged(evaluation, staged, columns, becomes=becomes)
    return staged


def _build_seed(run: RunContext, seed: Seed, state: TableState) -> Candidate:
    if reason := _reason_to_start_again(run, seed, run.state(seed.key)):
        rows, notices = stage_seed(run.engine, seed, run.project.timezone)
        refuse_invalid_columns(seed, run.engine.describe(rows))
        staged = run.engine.stage(f"select * from {rows} as seed", becomes=seed.key)
        how = f"read {seed.origin.file}: {reason}"
        candidate = _replace_table(run, seed, state, staged, how, " ".join(notices), restart=True)
    else:
        candidate = _keep_table(seed, state)
    if seed.is_keyed_by_first_column:
        return replace(candidate, table=replace(seed, grain=tuple(candidate.state.columns)[:1]))
    return candidate


def _find_custom_instability(evaluation: Evaluation, state: TableState) -> str | None:
    model = evaluation.model
    if not _is_custom(model):
        return None
    rows = evaluation.all_rows()
    analysis = analyze(_materialize(evaluation, state, rows, evaluation.run.engine.describe(rows)))
    # One that builds on its own past may well stamp each change with the time.
    volatility = None if model.builds_on_this else analysis.find_volatility()
    return analysis.find_outside_read([*model.inputs, model.key]) or volatility


def _materialize(
    evaluation: Evaluation, state: TableState, rows: str, columns: Mapping[str, str]
) -> str:
    """Give the select that the model's custom materialization makes of its rows."""
    run, model = evaluation.run, evaluation.model
    was_this = run.state(model.key).materialized == model.materialized
    continues = was_this and run.engine.kind(model.key) and not _refresh_is_asked(run, model)
    stored = set(map(fold, state.columns))
    added = {name: kind for name, kind in columns.items() if fold(name) not in stored}
    widened = {**state.columns, **added}
    this = conform(relation(model.key), state.columns, widened) if continues else None
    if model.language == "python":  # Its rows are in a staged table.
        rows = f"(select * from {rows} as built)"
    return render_materialization(run.project, model, run.invocation, rows, this, tuple(columns))


def _is_custom(model: Model) -> bool:
    return model.materialized not in ("table", "view", "incremental")


def _follows_the_date(model: Model) -> bool:
    return model.uses_as_of or _is_custom(model)


def _refresh_is_asked(run: RunContext, model: Model) -> bool:
    return run.invocation.full_refresh if model.full_refresh is None else model.full_refresh


def _reason_to_start_again(run: RunContext, model: Model, before: TableState) -> str | None:
    kind = run.engine.kind(model.key)
    if kind is None or not before.mark.version:
        return "first build"
    if before.materialized != model.materialized:
        return f"it was materialized as {before.materialized}"
    if (kind == "view") != (model.materialized == "view"):
        return f"it was a {kind}"
    if _refresh_is_asked(run, model):
        return "full refresh"
    if before.code_version != model.code_version and model.full_refresh is not False:
        return "its code or config changed"
    return None


def _build_incremental(
    evaluation: Evaluation, before: TableState, state: TableState, has_news: bool
) -> Candidate:
    model, invocation = evaluation.model, evaluation.run.invocation
    build = Incremental(evaluation, before)
    if model.partition_by and (invocation.first_day or invocation.last_day):
        if has_news and not build.can_leave_news_unread:
            return _build_full(
                evaluation, state, "recomputed: its inputs changed beyond --from and --to"
            )
        window = build.window(invocation.first_day, invocation.last_day)
        if not has_news:
            return _apply_window(evaluation, state, window)
        # What is new for other days has not been consumed.
        unread = replace(
            state, consumed=before.consumed, as_of=before.as_of, data_at=before.data_at
        )
        candidate = _apply_window(evaluation, unread, window)
        return replace(candidate, notices=(*candidate.notices, OTHER_DAYS_WAIT))
    is_sql = model.language == "sql"
    if is_sql and not model.keeps_its_past:
        reason = evaluation.find_instability(allow_time_stamps=True)
        if before.is_rowwise and not reason and evaluation.find_row_combination():
            reason = "an earlier release patched it, and that is not proved safe"
        if reason:
            state = replace(state, is_rowwise=None)
            return _build_full(evaluation, state, f"recomputed: {reason}")
    is_rewritten = state.code_version != before.code_version
    notice = "Its code changed. With full_refresh: false, the rows already built stay as they are."
    if not has_news and not (
        build.can_run_again and (is_rewritten or evaluation.find_instability())
    ):
        return _keep_table(model, state, notice if is_rewritten else "")
    try:
        delta = build.delta()
    except UnsafePatchError as error:
        return _build_full(evaluation, state, f"recomputed: {error}")
    return replace(_apply_patch(evaluation, state, delta), bindings=build.bindings())


def _keep_table(model: Model, state: TableState, notice: str = "") -> Candidate:
    notices = (notice,) if notice else ()
    return Candidate(
        model, state, relation(model.key), "nothing new", is_unchanged=True, notices=notices
    )


def _build_full(
    evaluation: Evaluation, state: TableState, how: str, *, restart: bool = False
) -> Candidate:
    """Compute every row. Unless this is a new start, consumers are told only what differs."""
    run, model, engine = evaluation.run, evaluation.model, evaluation.run.engine
    rows = evaluation.all_rows()
    columns, notice = engine.describe(rows), ""
    refuse_repeated_columns(
        model, columns, [name for key in model.inputs for name in run.state(key).columns]
    )
    if _is_custom(model):
        rows = subquery(_materialize(evaluation, state, rows, columns))
        columns = engine.describe(rows)
    elif model.materialized == "incremental" and not restart:
        selected = columns
        columns, notice = apply_schema_policy(model, state.columns, selected)
        rows = conform(rows, selected, columns)
    refuse_invalid_columns(model, columns)
    if problem := find_view_on_watched(model, run.project.tables):
        raise BlockedError(problem)
    if model.materialized == "view":
        state = replace(state, rows=engine.count(rows), columns=columns)
        return _start_epoch(
            run, model, state, rows, View(model.key, f"select * from {rows} as viewed"), how
        )
    staged = _stage_all_rows(evaluation, rows, columns, model.key)
    return _replace_table(run, model, state, staged, how, notice, restart=restart)


def _replace_table(
    run: RunContext,
    model: Model,
    state: TableState,
    staged: str,
    how: str,
    notice: str,
    *,
    restart: bool,
) -> Candidate:
    before = run.state(model.key)
    state = replace(state, rows=run.engine.count(staged), columns=run.engine.describe(staged))
    change = Replace(model.key, staged)
    is_comparable = list(state.columns.items()) == list(before.columns.items())
    # Comparing is worth its scan if it spares a consumer a full build, or the run a new release.
    is_wanted = changelog.list_consumers(run, model.key) or _is_custom(model)
    is_wanted = is_wanted or model.language == "python" or state.consumed == before.consumed
    if restart or not (is_wanted and is_comparable and model.grain and state.rows and before.rows):
        candidate = _start_epoch(run, model, state, staged, change, how)
        return replace(candidate, notices=(notice,) if notice else ())
    return _next_version(run, model, state, relation(model.key), change, staged, how, notice)


def _start_epoch(
    run: RunContext, model: Model, state: TableState, rows: str, change: Change, how: str
) -> Candidate:
    state = replace(state, mark=new_epoch(state.mark), partitions={})
    state, logs = changelog.log_version(run, model, state, None)
    return Candidate(model, state, rows, how, (change, *logs))


def _apply_window(evaluation: Evaluation, state: TableState, window: Delta) -> Candidate:
    built = _apply_patch(evaluation, state, window)
    if not built.is_unchanged:
        return built
    has_rows = evaluation.run.engine.count(window.patch.staged)
    notices = built.notices if has_rows else (*built.notices, "It has no row in those days.")
    return replace(built, how=f"{window.how}: no row changed", notices=notices)


def _apply_patch(evaluation: Evaluation, state: TableState, delta: Delta) -> Candidate:
    run, model, patch = evaluation.run, evaluation.model, delta.patch
    would_be = patch.applied_to(delta.current)
    if dict(delta.columns) != dict(state.columns):
        staged = run.engine.stage(f"select * from {would_be} as widened", becomes=model.key)
        return _replace_table(run, model, state, staged, delta.how, delta.notice, restart=True)
    old_rows = delta.old_rows or f"(select * from {patch.staged} as nothing where false)"
    rows = state.rows - run.engine.count(old_rows) + run.engine.count(patch.staged)
    state = replace(state, rows=rows)
    candidate = _next_version(run, model, state, old_rows, patch, would_be, delta.how, delta.notice)
    if candidate.is_unchanged:
        return candidate
    return replace(
        candidate, new_rows=patch.staged, replaced_by=patch.key_columns, old_rows=delta.old_rows
    )


def _next_version(
    run: RunContext,
    model: Model,
    state: TableState,
    old_rows: str,
    change: Replace | Patch,
    would_be: str,
    how: str,
    notice: str,
) -> Candidate:
    """Make the next version within the same epoch, unless `change` changes no row."""
    difference = changelog.stage_difference(run, model.key, old_rows, change.staged, state.columns)
    day = (
        f"cast(cast({quote(model.partition_by)} as date) as varchar)"
        if model.partition_by
        else "''"
    )
    images = f"(select {day} as _day, _removed from {difference}) as images"
    groups = run.engine.rows(
        f"select _day, _removed, count(*) from {images} group by _day, _removed"
    )
    if not groups:
        kept = _keep_table(model, state, notice)
        return replace(kept, how=f"{kept.how}; {how}") if ":" in how else kept
    version = state.mark.version + 1
    removed = sum(count for _, is_removed, count in groups if is_removed)
    added = sum(count for _, is_removed, count in groups if not is_removed)
    state = replace(
        state,
        mark=replace(state.mark, version=version),
        last_removal=version if removed else state.last_removal,
        partitions={**state.partitions, **{day or ANY_DAY: version for day, _, _ in groups}},
    )
    # A log has each row once, and is matched to its table by the grain.
    state, logs = changelog.log_version(run, model, state, difference if model.grain else None)
    return Candidate(
        model,
        state,
        would_be,
        f"{how}: {added:,} in, {removed:,} out" if ":" not in how else how,
        (change, *logs),
        notices=(notice,) if notice else (),
    )
