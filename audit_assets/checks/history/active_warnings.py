"""Repeats a warning on history until it is accepted or a later day passes."""

from collections.abc import Sequence
from dataclasses import replace

from audit_assets.checks.history.inputs import HistoryInput
from audit_assets.checks.history.past import Past
from audit_assets.checks.history.results import find_skip_reason, make_result
from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.state.ledger import HistoryFailure


def repeat_warnings(new: HistoryInput, past: Past, results: list[RuleResult]) -> list[RuleResult]:
    """Put each earlier warning that still stands in the place of its day's result."""
    for warning in new.published.history_warnings:
        if _is_still_active(new, past, warning):
            earlier = make_result(warning.scope, Verdict.WARNED, warning.message)
            same = [result for result in results if result.scope == warning.scope]
            if not any(result.verdict.is_failure for result in same):
                earlier = replace(
                    [earlier, *same][-1], verdict=Verdict.WARNED, message=warning.message
                )
                results = [*(result for result in results if result not in same), earlier]
    advice = f"If it is real, run: audit-assets accept {new.table.key} --reason '...'"
    active = find_active_warnings(results)
    return [replace(r, advice=r.advice or advice) if r in active else r for r in results]


def find_active_warnings(results: Sequence[RuleResult]) -> list[RuleResult]:
    """Find the warnings on a day after which no day has passed."""
    passed = [(r.scope.kind, r.scope.day) for r in results if r.verdict is Verdict.PASSED]
    return [
        result
        for result in results
        if result.verdict is Verdict.WARNED
        and (day := result.scope.day)
        and not result.scope.kind.is_about_a_publish
        and not any(kind is result.scope.kind and later and later > day for kind, later in passed)
    ]


def _is_still_active(new: HistoryInput, past: Past, warning: HistoryFailure) -> bool:
    """A warning ends with a retraction, a skip, or a new batch of its day or a later one."""
    day = warning.scope.day
    batches = (*new.ledger.batches(new.table.key), *new.batches)
    live = {batch.sha256 for batch in batches if not batch.retracted}
    return (
        day is not None
        and not any(arrival.is_new and arrival.day >= day for arrival in past.arrivals)
        and live >= set(warning.contents)
        and new.state.retractions == new.published.retractions
        and not find_skip_reason(new.table, warning.scope)
    )
