"""An outcome as Dagster shows it."""

import re
from collections.abc import Iterator, Mapping, Sequence

import dagster as dg

from audit_assets.defs.specs import asset_key
from audit_assets.outcomes import Outcome, RuleResult, Status, Verdict

_RULES_SHOWN = 30
_WORST_FIRST = (
    Verdict.ERRORED,
    Verdict.FAILED,
    Verdict.WAIVED,
    Verdict.WARNED,
    Verdict.LEARNING,
    Verdict.PASSED,
    Verdict.EXEMPT,
)


def check_results(outcome: Outcome, checks: Sequence[str]) -> Iterator[dg.AssetCheckResult]:
    """A result for each check."""
    for check in checks:
        results = [result for result in outcome.results if result.check == check]
        if not results and outcome.status.is_good:
            why = (
                "Not connected."
                if outcome.status is Status.NOT_CONNECTED
                else "Nothing to judge yet."
            )
            results = [RuleResult(check, check, Verdict.EXEMPT, why)]
        yield _check_result(outcome, check, results) if results else _unevaluated(outcome, check)


def _unevaluated(outcome: Outcome, check: str) -> dg.AssetCheckResult:
    """Left without a result, it would show as failed, and hide which check really did."""
    return dg.AssetCheckResult(
        asset_key=asset_key(outcome.table),
        check_name=check,
        passed=False,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"Not evaluated: the attempt ended before this check ({outcome.status}).",
        metadata={"verdict": "not evaluated"},
    )


def _check_result(outcome: Outcome, check: str, results: list[RuleResult]) -> dg.AssetCheckResult:
    ranked = sorted(results, key=lambda result: _WORST_FIRST.index(result.verdict))
    worst = ranked[0]
    description = f"{worst.verdict.capitalize()}: {worst.message} {worst.advice}".strip()
    if worst.verdict is Verdict.PASSED:
        description = worst.message if len(results) == 1 else f"All {len(results)} rules hold."
    if not outcome.status.is_good:
        # Dagster shows this result beside the last good materialization, which it is not about.
        description = f"The candidate was rejected, and was not published. {description}"
    metadata: dict[str, object] = {"verdict": str(worst.verdict)}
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
        metadata["first_offending_row"] = _example(worst)
        metadata["offending_rows"] = _table(worst.sample)
    if worst.stored_in:
        metadata["all_offending_rows"] = f'audit-assets query "select * from {worst.stored_in}"'
    # Dagster has no third state, and green would say "Passed" of what was not judged.
    warns = worst.verdict.is_warning or worst.verdict is Verdict.LEARNING
    return dg.AssetCheckResult(
        asset_key=asset_key(outcome.table),
        check_name=check,
        passed=not (worst.verdict.is_failure or warns),
        severity=dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR,
        description=description,
        metadata=metadata | _plotted(results),  # type: ignore[arg-type]
    )


def _plotted(results: list[RuleResult]) -> dict[str, float]:
    """Numbers, which Dagster plots from run to run. Of several days, the last one's stay."""
    numbers = {}
    for result in sorted(results, key=lambda result: result.subject):
        for name in ("observed", "expected", "low", "high"):
            if (value := getattr(result, name)) is not None:
                numbers[f"{result.rule} {name}"] = float(value)
    return numbers


def _example(result: RuleResult) -> str:
    cells = result.sample[0].items()
    return ", ".join(f"{name}: {'null' if value is None else value}" for name, value in cells)


def _table(rows: Sequence[Mapping[str, str | None]]) -> dg.MarkdownMetadataValue:
    def line(cells: Sequence[str | None]) -> str:
        return f"| {' | '.join('*null*' if cell is None else _as_text(cell) for cell in cells)} |"

    header = [line(list(rows[0])), "|" + " --- |" * len(rows[0])]
    return dg.MetadataValue.md("\n".join([*header, *(line(list(row.values())) for row in rows)]))


def _as_text(text: str) -> str:
    """Markdown that shows exactly this text."""
    return re.sub(r"[\\`*_\[\]<>|#!~&$]", r"\\\g<0>", " ".join(text.splitlines()))


def run_metadata(outcome: Outcome) -> dict[str, object]:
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


def explanation(outcome: Outcome) -> str:
    """Why an attempt failed, what to do, and what readers have meanwhile."""
    blocking = [result for result in outcome.results if result.blocks]
    causes = [f"{r.rule}: {r.message} {r.advice}".strip() for r in blocking[:5]] or [
        outcome.message
    ]
    causes += [f"For example: {_example(r)}" for r in blocking[:1] if r.sample]
    readers = "Readers keep the last good version." if outcome.version else "Nothing was published."
    return "\n".join([f"{outcome.table}: {outcome.status}. {readers}", *causes])
