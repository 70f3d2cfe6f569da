"""Run every check on history that applies to a candidate."""

from dataclasses import replace

from audit_assets.checks.history.acceptances import find_unused_acceptances, pin_held_days
from audit_assets.checks.history.active_warnings import find_active_warnings, repeat_warnings
from audit_assets.checks.history.daily import check_days, check_event_time_is_known
from audit_assets.checks.history.deletions import check_deletions
from audit_assets.checks.history.folding import fold_lasting
from audit_assets.checks.history.inputs import HistoryInput
from audit_assets.checks.history.model_past import profile_model
from audit_assets.checks.history.parents import check_parents
from audit_assets.checks.history.results import make_result, set_scope
from audit_assets.checks.history.retracted_rows import check_retracted_rows
from audit_assets.checks.history.source_past import profile_source
from audit_assets.checks.verdicts import waive
from audit_assets.outcomes import RuleKind, RuleResult, RuleScope, Verdict
from audit_assets.project.model.feeds import FromDatabase
from audit_assets.project.model.tables import Model, Source, WatchedTable
from audit_assets.state.ledger import HistoryFailure


def check_history(new: HistoryInput) -> tuple[HistoryInput, list[RuleResult], list[HistoryFailure]]:
    """Give the input with its new profiles, the results, and the failures that can be accepted."""
    table = new.table
    results: list[RuleResult] = []
    if table.history.enabled:
        new, past = profile_model(new, table) if isinstance(table, Model) else profile_source(new)
        results += check_days(new.project, table, past, today=new.today, now=new.now)
        results = repeat_warnings(new, past, results)
        if results:
            results += check_event_time_is_known(new.project, table, new.state.columns, past)
    active = tuple(_make_hold(new, result) for result in find_active_warnings(results))
    new = replace(new, state=replace(new.state, history_warnings=active))
    if isinstance(table, Model) and table.never_shrinks:
        results.append(_check_never_shrinks(new))
    is_database = isinstance(table, Source) and isinstance(table.feed, FromDatabase)
    can_lose_rows = is_database or isinstance(table, WatchedTable)
    if isinstance(table, Source | WatchedTable) and can_lose_rows and table.history.enabled:
        results += filter(None, [check_deletions(new, table)])
    new, parents = check_parents(new)
    results += parents
    each_day, results = results, fold_lasting(results, table.key)
    # A waiver is shown on every run: on what it lets through, or else on the first result.
    covered = [r for r in results if r.scope.kind.can_be_waived or not r.blocks]
    marked = [result for result in covered if result.verdict.is_failure] or covered[:1]
    results = [waive(r, table.history.waiver, new.today) if r in marked else r for r in results]
    if isinstance(table, Model) and (left := check_retracted_rows(new, table)):
        results.append(left)
    # An acceptance is for a day, so a finding that stands for many days holds each of them.
    blocking = {replace(r.scope, day=None) for r in results if r.blocks}
    shown = {r.scope for r in results if r.blocks}
    folded = [
        r for r in each_day if r.scope not in shown and replace(r.scope, day=None) in blocking
    ]
    failed = [r for r in (*results, *folded) if r.blocks and r.scope.kind.can_be_accepted]
    held = [_make_hold(new, result) for result in failed]
    return new, results, held


def _make_hold(new: HistoryInput, result: RuleResult) -> HistoryFailure:
    """Record a failure with the version or the files for which an acceptance of it would hold."""
    contents = [new.published_version]
    if not result.scope.kind.is_about_a_publish:
        batches = pin_held_days(new.ledger, new.table.key, new.batches)
        if result.verdict is Verdict.WARNED:  # Its files may have been published by an earlier run.
            batches += [batch for batch in new.ledger.batches(new.table.key) if not batch.retracted]
        contents = [batch.sha256 for batch in batches if batch.day == result.scope.day]
    return HistoryFailure(
        result.rule, result.subject, result.message, sorted(contents), result.scope
    )


def _check_never_shrinks(new: HistoryInput) -> RuleResult:
    kind, before, after = RuleKind.NEVER_SHRINKS, new.published.rows, new.state.rows
    message = f"It had {before:,} rows and has {after:,}."
    passed = make_result(kind, Verdict.PASSED, message, observed=after, low=before)
    if after >= before:
        return passed
    if new.state.retractions > new.published.retractions:
        return replace(passed, message=f"{message} A batch upstream was retracted.")
    if before - after <= new.state.deletions - new.published.deletions:
        return replace(passed, message=f"{message} As many rows were deleted at an origin.")
    for entry in reversed(find_unused_acceptances(new, kind)):
        if (rows := entry.held.scope.rows) and after >= rows[1]:
            message += f" Accepted by {entry.decision.by}: {entry.decision.reason}"
            return replace(passed, message=message)
    return replace(
        set_scope(passed, RuleScope(kind, rows=(before, after))),
        verdict=Verdict.FAILED,
        message=f"It would shrink from {before:,} rows to {after:,}, for no recorded reason.",
        failures=before - after,
        advice=f"If they should go: audit-assets accept {new.table.key} --reason ...",
    )
