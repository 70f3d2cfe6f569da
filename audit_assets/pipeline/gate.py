"""The gate: builds a candidate, audits it and publishes it. No other path writes a table."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from audit_assets.checks.audit import Audit, audit
from audit_assets.checks.history.check import check_history
from audit_assets.checks.history.inputs import HistoryInput
from audit_assets.checks.probes import Subject
from audit_assets.engines.changes import Change, Comment, Drop, Replace, View
from audit_assets.engines.zone_rules import require_same_zone_rules
from audit_assets.errors import FileRefusedError
from audit_assets.outcomes import READABLE, Outcome, RuleResult, RuleScope, Status, Verdict
from audit_assets.pipeline.by_key.slices import Slicer
from audit_assets.pipeline.by_key.stamps import count_outside_write, stamp_table
from audit_assets.pipeline.candidate import Candidate
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.models.candidate import build_model_candidate
from audit_assets.pipeline.restatement.check import check_restatement
from audit_assets.pipeline.sources.candidate import build_source_candidate
from audit_assets.pipeline.sources.pulling import pull_source
from audit_assets.pipeline.sources.redeclaration import RULE, RedeclaredError, has_unchecked_change
from audit_assets.pipeline.unit_tests.check import check_unit_tests
from audit_assets.pipeline.watched import (
    build_watched_candidate,
    find_unaudited_write,
    refuse_formerly_watched,
)
from audit_assets.plain_text import join_lines
from audit_assets.project.model.feeds import Pulled
from audit_assets.project.model.tables import Model, Source, Table, WatchedTable
from audit_assets.project.templating.templates import FULL_BUILD, render_advice, render_snippet
from audit_assets.sql.quoting import literal, quote
from audit_assets.state.clock import EVENT_LEAD, find_horizon
from audit_assets.state.ledger import (
    HistoryFailure,
    Rejection,
    TableState,
    batch_record,
    rejection_record,
    state_record,
)


def build_table(run: RunContext, table: Source | Model) -> Outcome:
    obstacle = find_upstream_failure(run, run.project.ancestors(table.key))
    if obstacle := obstacle or find_unaudited_write(run, table.upstream):
        return make_outcome(run, table.key, Status.HELD, obstacle)
    gate = partial(_build_and_pass, run, table)
    if isinstance(table, WatchedTable):
        return gate(partial(build_watched_candidate, run, table))
    if isinstance(table, Model):
        return gate(partial(build_model_candidate, run, table))
    refuse_formerly_watched(run, table)
    if isinstance(table.feed, Pulled) and run.invocation.pulls:
        return pull_source(run, table, gate)
    return gate(partial(build_source_candidate, run, table))


def _build_and_pass(run: RunContext, table: Table, build: Callable[[], Candidate]) -> Outcome:
    try:
        candidate = build()
    except FileRefusedError as refusal:
        refused = RuleResult("contract", READABLE, Verdict.FAILED, str(refusal), failures=1)
        return reject(run, table.key, [refused])
    except RedeclaredError as refusal:
        refused = RuleResult("contract", RULE.value, Verdict.FAILED, str(refusal), failures=1)
        refused = replace(refused, scope=RuleScope(RULE))
        return reject(run, table.key, [refused], held=refusal.held)
    return pass_gate(run, candidate)


def pass_gate(run: RunContext, candidate: Candidate) -> Outcome:
    """Audit a candidate, and publish or reject it."""
    table = candidate.table
    if not candidate.is_unchanged:
        rows = candidate.new_rows or candidate.relation
        require_same_zone_rules(run.engine, run.project, rows, candidate.state.columns)
    candidate = check_unit_tests(run, candidate)
    before = run.state(table.key)
    audited = audit(
        run.engine,
        _subject(run, candidate, {}),
        {} if isinstance(table, WatchedTable) else before.findings,
        today=run.today,
        store_warnings=run.invocation.store_failures,
    )
    profiled, on_history, held = check_history(_make_history_input(run, candidate))
    candidate = replace(
        candidate, state=profiled.state, batches=profiled.batches, revised=profiled.revised
    )
    results = [
        escalate_warning(run, r) for r in (*audited.results, *candidate.results, *on_history)
    ]
    candidate, on_code, restated = check_restatement(run, candidate, escalate_warning)
    results, held = [*results, *on_code], [*held, *restated]
    for observe in run.observers:
        observe(candidate)

    if any(result.blocks for result in results):
        rejected = reject(run, table.key, results, audited.evidence, held)
        return replace(rejected, notices=tuple(candidate.notices))
    if not candidate.is_unchanged:
        run.invocation.stop_if_ended()
    _publish(run, candidate, audited)
    status = Status.UNCHANGED if candidate.is_unchanged else Status.PUBLISHED
    growth = candidate.state.rows - before.rows
    return replace(
        make_outcome(
            run, table.key, status if candidate.state.is_connected else Status.NOT_CONNECTED
        ),
        message=candidate.how,
        results=tuple(results),
        notices=candidate.notices,
        rows_added=max(growth, 0),
        rows_removed=max(-growth, 0),
    )


def find_upstream_failure(run: RunContext, upstream: Sequence[str]) -> str | None:
    """Say which table upstream was rejected, never built or redeclared, if one was.

    The ledger is asked, because Dagster's blocking checks hold within one run only.
    """
    for key in upstream:
        if rejection := run.ledger.rejections.get(key):
            return (
                f"The last candidate of {key} was rejected, so nothing is built on it: "
                f"{rejection.message} Mend that, then run {key} too."
            )
        if key not in run.ledger.states:
            return f"{key} has never been built. Run it first."
        if has_unchecked_change(run, key):
            return f"The declarations of {key} changed the meaning of its rows. Run it first."
    return None


def make_outcome(run: RunContext, key: str, status: Status, message: str = "") -> Outcome:
    """Make an outcome whose counts and times are those of the published table."""
    state = run.state(key)
    return Outcome(
        key,
        status,
        run.clock(),
        message,
        rows=state.rows,
        version=state.mark.version,
        data_at=state.data_at,
        newest_event=state.newest_event,
        columns=state.columns,
    )


def escalate_warning(run: RunContext, result: RuleResult) -> RuleResult:
    if result.verdict is Verdict.WARNED and run.invocation.warn_error:
        message = f"{result.message} (A warning, which --warn-error makes a failure.)"
        return replace(result, verdict=Verdict.FAILED, message=message)
    return result


def _subject(run: RunContext, candidate: Candidate, sliced: Mapping[str, str]) -> Subject:
    """The tables in `sliced` have only the rows that are given there."""
    table, slicer = candidate.table, Slicer(run, candidate)

    def rows_of(key: str) -> str:
        return sliced.get(key) or run.relation(key)

    def render(template: str, this: str, as_built: bool) -> str:
        bindings = replace(
            candidate.bindings if as_built else FULL_BUILD,
            is_incremental=False,
            relation=lambda key: this if key == table.key else rows_of(key),
        )
        return render_snippet(run.project, table, template, run.invocation, bindings)

    return Subject(
        table,
        sliced.get(table.key, candidate.relation),
        candidate.state.columns,
        candidate.state.rows,
        candidate.new_rows,
        candidate.is_unchanged,
        candidate.state.is_connected,
        candidate.replaced_by,
        render,
        lambda key: rows_of(key) if run.state(key).is_connected else None,
        lambda key: run.state(key).mark,
        run.project.timezone,
        lambda text, values: render_advice(run.project, table, run.invocation, text, values),
        run.state(table.key).consumed,
        lambda rule: [_subject(run, candidate, version) for version in slicer.cut(rule)],
        lambda rule: sum(run.state(key).outside_writes for key in (table.key, *rule.reads)),
    )


def _make_history_input(run: RunContext, candidate: Candidate) -> HistoryInput:
    return HistoryInput(
        candidate.table,
        candidate.state,
        candidate.relation,
        candidate.new_rows,
        candidate.is_unchanged,
        candidate.batches,
        candidate.loaded,
        run.project,
        run.ledger,
        run.engine,
        run.relation,
        run.landing,
        run.clock(),
        run.today,
        run.invocation.full_refresh,
        candidate.reread,
    )


def reject(
    run: RunContext,
    key: str,
    results: Sequence[RuleResult],
    evidence: Sequence[Replace] = (),
    held: Sequence[HistoryFailure] = (),
) -> Outcome:
    blocking = [result for result in results if result.blocks]
    first = blocking[0]
    message = f"{join_lines(first.rule)}: {first.safe_message}"
    if len(blocking) > 1:
        message += f" {len(blocking) - 1} more failed."
    stored = [change.table for change in evidence]
    earlier = run.ledger.rejections.get(key, Rejection("")).stored
    outdated = [Drop(table) for table in earlier if table not in stored]
    rejection = Rejection(message, stored, held, first.scope)
    run.ledger.commit([*outdated, *evidence], [rejection_record(key, rejection)])
    # Rows set aside are kept with their batch, and this one was not loaded.
    kept = [replace(r, stored_in=None) if r.rule == READABLE else r for r in results]
    could_not_run = all(result.verdict is Verdict.ERRORED for result in blocking)
    outcome = make_outcome(run, key, Status.BROKE if could_not_run else Status.BLOCKED, message)
    return replace(outcome, results=tuple(kept))


def _publish(run: RunContext, candidate: Candidate, audited: Audit) -> None:
    key = candidate.table.key
    before, rejection = run.state(key), run.ledger.rejections.get(key)
    state = _with_newest_event(run, candidate, replace(candidate.state, findings=audited.findings))
    state, comments = _with_docs(candidate, count_outside_write(run, key, state))
    if isinstance(candidate.table, Model):
        state = replace(state, code_parts=candidate.table.code_parts)
    wanted = {finding.stored_in for finding in audited.findings.values()}
    stored = {finding.stored_in for finding in before.findings.values()}
    stored |= set(rejection.stored if rejection else ())
    outdated = [Drop(table) for table in stored - wanted if table]
    records = [batch_record(batch) for batch in (*candidate.revised, *candidate.batches)]
    records += candidate.records
    if state != before:
        records.append(state_record(key, state))
    # An engine may take names that differ only in case for one table.
    records += [
        state_record(k, None) for k in run.ledger.states if k != key and k.lower() == key.lower()
    ]
    if rejection:
        records.append(rejection_record(key, None))
    run.ledger.commit([*candidate.changes, *comments, *outdated, *audited.evidence], records)
    stamp_table(run, key)


def _with_newest_event(run: RunContext, candidate: Candidate, state: TableState) -> TableState:
    field = candidate.table.freshness.loaded_at_field
    if field is None:
        return replace(state, newest_event=None, event_field=None)
    # An event in the future would keep the table fresh until its time came.
    horizon = find_horizon(run.clock()) + EVENT_LEAD
    if state.newest_event and state.newest_event > horizon:
        state = replace(state, event_field=None)
    if candidate.is_unchanged and field == state.event_field:
        return state
    only_gains = isinstance(candidate.table, Source) and not candidate.table.mirror_key
    is_known = only_gains and field == state.event_field
    rows = (is_known and candidate.new_rows) or candidate.relation
    newest = _find_newest_event(run, rows, quote(field), horizon)
    moments = [] if newest is None else [newest]
    if rows != candidate.relation and state.newest_event:
        moments.append(state.newest_event)
    return replace(state, newest_event=max(moments, default=None), event_field=field)


def _find_newest_event(
    run: RunContext, rows: str, column: str, horizon: datetime
) -> datetime | None:
    def find(where: str) -> float | None:
        newest = f"select cast(max({column}) as timestamptz) as newest from {rows} as t {where}"
        seconds = "case when isfinite(newest) then epoch(newest) end"
        found = run.engine.value(f"select {seconds} from ({newest}) as found")
        return None if found is None else float(found)

    seconds = find("")  # Without a filter, no value is converted but the greatest.
    if seconds is None or seconds > horizon.timestamp():
        seconds = find(f"where cast({column} as timestamptz) <= {literal(horizon.astimezone(UTC))}")
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _with_docs(candidate: Candidate, state: TableState) -> tuple[TableState, list[Change]]:
    table = candidate.table
    description = table.description if table.persist_relation_docs else ""
    described = {c.name.lower(): c.description for c in table.columns if table.persist_column_docs}
    columns = {name: described.get(name.lower(), "") for name in state.columns}
    has_docs = description or any(columns.values())
    docs = (
        hashlib.sha256(repr((description, columns)).encode()).hexdigest()[:16] if has_docs else ""
    )
    is_new = any(isinstance(c, Replace | View) and c.table == table.key for c in candidate.changes)
    if docs == ("" if is_new else state.docs):
        return replace(state, docs=docs), []
    return replace(state, docs=docs), [Comment(table.key, description, columns)]
