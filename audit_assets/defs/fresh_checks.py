"""Reports the `fresh` check between runs, since only a failed check turns an asset red."""

from collections.abc import Callable, Iterator

import dagster as dg

from audit_assets.defs.internals import fetch_check_target, fetch_last_evaluations
from audit_assets.monitoring.findings import Assessment, Finding, FindingKind
from audit_assets.monitoring.freshness import CHECK
from audit_assets.outcomes import RELEASE

_LATE = (
    FindingKind.MISSED,
    FindingKind.STALE,
    FindingKind.UNRELEASED,
    FindingKind.GONE,
    FindingKind.AGING,
)
_FAULTS = "audit_assets/faults"


def report_fresh_checks(
    instance: dg.DagsterInstance,
    assessment: Assessment,
    to_key: Callable[[str], dg.AssetKey | None],
) -> None:
    """Store a new evaluation for each asset whose last one differs from the assessment.

    `to_key` gives None for an asset that has no such check.
    """
    late = {key: found for key, found in _find_late_assets(assessment) if to_key(key)}
    checks = {key: dg.AssetCheckKey(asset, CHECK) for key in late if (asset := to_key(key))}
    stored = fetch_last_evaluations(instance, [*checks.values()])
    for key, findings in late.items():
        faults = ", ".join(sorted({finding.kind.name.lower() for finding in findings}))
        if assessment.is_mid_run and all(f.kind is not FindingKind.MISSED for f in findings):
            continue  # The run is about to evaluate it.
        is_error = any(finding.kind is not FindingKind.AGING for finding in findings)
        severity = dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN
        last = stored.get(checks[key])
        if last is None or last.passed:
            has_changed = bool(findings)
        elif findings:
            told = last.metadata.get(_FAULTS)
            has_changed = last.severity != severity or (told is not None and told.value != faults)
        else:
            # A run's verdict on a table that it failed to build stands until the next run.
            state = assessment.snapshot.tables.get(key)
            has_changed = _FAULTS in last.metadata or bool(state and state.latest.status.is_good)
        if has_changed:
            instance.report_runless_asset_event(
                dg.AssetCheckEvaluation(
                    asset_key=checks[key].asset_key,
                    check_name=CHECK,
                    passed=not findings,
                    metadata={_FAULTS: faults},
                    target_materialization_data=fetch_check_target(instance, checks[key].asset_key),
                    severity=severity,
                    description=" ".join([*dict.fromkeys(f.message for f in findings)][:5])
                    or "On time.",
                )
            )


def _find_late_assets(assessment: Assessment) -> Iterator[tuple[str, list[Finding]]]:
    def find_own(key: str) -> list[Finding]:
        found = assessment.find(key, *_LATE)
        return [f for f in found if not (f.kind is FindingKind.UNRELEASED and f.is_warning)]

    for key in assessment.project.tables:
        yield key, find_own(key)
    if assessment.project.released:
        released = [model.key for model in assessment.project.released]
        found = [finding for key in (RELEASE, *released) for finding in find_own(key)]
        # Its valid_until also passes when anything upstream goes stale.
        upstream = assessment.project.ancestors(*released)
        found += [f for key in upstream for f in assessment.find(key, FindingKind.STALE)]
        yield RELEASE, found
