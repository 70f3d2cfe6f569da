"""Converts a table's outcome into Dagster's check results, metadata and failure message."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import dagster as dg

from audit_assets.defs.display import format_table
from audit_assets.outcomes import WORST_FIRST, Outcome, RuleResult, Status, Verdict

_RULES_SHOWN = 30


FindRemedy = Callable[[Outcome, Sequence[RuleResult]], Mapping[str, object]]


def build_check_results(
    outcome: Outcome,
    checks: Sequence[str],
    key: dg.AssetKey | None = None,
    find_remedy: FindRemedy = lambda outcome, results: {},
) -> Iterator[dg.AssetCheckResult]:
    """Yield one result for each named check, also for one that did not run.

    A step with several assets must give the `key` of this one.
    """
    # A red check is what tells a cause from its victims in the graph.
    is_cause = outcome.status.is_at_fault
    has_no_red = is_cause and not any(r.blocks and r.check in checks for r in outcome.results)
    blamed = next((c for c in ("contract", *checks) if c in checks), None) if has_no_red else None
    for check in checks:
        results = [result for result in outcome.results if result.check == check]
        if check == blamed:
            results.append(RuleResult(check, "builds", Verdict.ERRORED, outcome.message))
        if not results and outcome.status.is_good:
            is_connected = outcome.status is not Status.NOT_CONNECTED
            why = "Nothing to judge yet." if is_connected else "Not connected."
            results = [RuleResult(check, check, Verdict.EXEMPT, why)]
        yield (
            _combine(outcome, check, results, key, find_remedy(outcome, results))
            if results
            else _mark_unevaluated(outcome, check, key)
        )


def _mark_unevaluated(outcome: Outcome, check: str, key: dg.AssetKey | None) -> dg.AssetCheckResult:
    """Warn that a check did not run. With no result, Dagster would show it as failed."""
    why = f"the attempt ended before this check ({outcome.status}). The red check says why."
    if outcome.status is Status.HELD:
        why = f"{outcome.table} was not built. {outcome.message}"
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=check,
        passed=False,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"Not evaluated: {why}",
        metadata={"verdict": "not evaluated"},
    )


def _combine(
    outcome: Outcome,
    check: str,
    results: list[RuleResult],
    key: dg.AssetKey | None,
    remedy: Mapping[str, object],
) -> dg.AssetCheckResult:
    ranked = sorted(results, key=lambda result: WORST_FIRST.index(result.verdict))
    worst = ranked[0]
    description = f"{worst.verdict.capitalize()}: {worst.message} {worst.advice}".strip()
    if worst.verdict is Verdict.PASSED:
        description = worst.message if len(results) == 1 else f"All {len(results)} rules hold."
    if check == "fresh" and not outcome.status.is_good:
        description = f"This is about the last good version. {description}"
    elif not outcome.status.is_good:
        # Dagster shows this result beside the last good materialization, which it is not about.
        description = f"The candidate was rejected, and was not published. {description}"
    metadata: dict[str, object] = {**remedy, "verdict": str(worst.verdict)}
    if check not in ("non_empty", "fresh"):
        metadata["failures"] = sum(result.failures for result in results)
    metadata["rules"] = dg.MetadataValue.table(
        [
            dg.TableRecord({"rule": r.rule, "verdict": str(r.verdict), "result": r.message})
            for r in ranked[:_RULES_SHOWN]
        ],
        dg.TableSchema([dg.TableColumn(name) for name in ("rule", "verdict", "result")]),
    )
    if worst.sample:
        # Dagster folds Markdown away, so one row stands in plain sight.
        metadata["first_offending_row"] = _format_first_row(worst)
        metadata["offending_rows"] = format_table(worst.sample)
    if worst.stored_in:
        metadata["all_offending_rows"] = f'audit-assets query "select * from {worst.stored_in}"'
    warns = worst.verdict.is_warning  # One that is still learning says so in its description.
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=check,
        passed=not (worst.verdict.is_failure or warns),
        severity=dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR,
        description=description,
        metadata=metadata | _collect_metrics(results),  # type: ignore[arg-type]
    )


def _collect_metrics(results: list[RuleResult]) -> dict[str, float]:
    """Collect the numbers that Dagster plots. If several days have one, the last day's is used."""
    numbers = {}
    for result in sorted(results, key=lambda result: result.subject):
        for name in ("observed", "expected", "low", "high"):
            if (value := getattr(result, name)) is not None:
                numbers[f"{result.rule} {name}"] = float(value)
    return numbers


def _format_first_row(result: RuleResult) -> str:
    cells = result.sample[0].items()
    return ", ".join(f"{name}: {'null' if value is None else value}" for name, value in cells)


def build_run_metadata(outcome: Outcome) -> dict[str, object]:
    metadata: dict[str, object] = {
        "dagster/row_count": outcome.rows,
        "rows_added": outcome.rows_added,
        "status": str(outcome.status),
        "how": outcome.message,
    }
    if outcome.data_at:
        metadata["newest_batch_loaded_at"] = dg.MetadataValue.timestamp(outcome.data_at)
    if outcome.notices:
        metadata["notices"] = "\n".join(outcome.notices)
    return metadata


def explain_failure(outcome: Outcome) -> str:
    """Say why a build failed, what to do, and which version readers have meanwhile."""
    blocking = [result for result in outcome.results if result.blocks]
    causes = [f"{r.rule}: {r.safe_message} {r.advice}".strip() for r in blocking[:5]] or [
        outcome.message
    ]
    causes += [f"For example: {_format_first_row(r)}" for r in blocking[:1] if r.sample]
    readers = "Readers keep the last good version." if outcome.rows else "Nothing was published."
    return "\n".join([f"{outcome.table}: {outcome.status}. {readers}", *causes])
