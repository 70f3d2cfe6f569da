"""The `fresh` check between runs. A failed check is what turns an asset red in Dagster's graph."""

from collections.abc import Iterator

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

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


def report_fresh_checks(instance: dg.DagsterInstance, assessment: Assessment) -> None:
    """Store an evaluation wherever the last one no longer holds, and only there."""
    late = dict(_late(assessment))
    checks = {key: dg.AssetCheckKey(dg.AssetKey(key.split(".", 1)), CHECK) for key in late}
    stored = instance.event_log_storage.get_latest_asset_check_execution_by_key([*checks.values()])
    for key, findings in late.items():
        faults = ", ".join(sorted({finding.kind.name.lower() for finding in findings}))
        if assessment.is_mid_run and "missed" not in faults:
            continue  # The run is about to evaluate it.
        is_error = any(finding.kind is not FindingKind.AGING for finding in findings)
        severity = dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN
        record = stored.get(checks[key])
        last = record.evaluation if record else None
        if not isinstance(last, dg.AssetCheckEvaluation) or last.passed:
            has_changed = bool(findings)
        elif findings:
            said = last.metadata.get(_FAULTS)
            has_changed = last.severity != severity or (said is not None and said.value != faults)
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
                    target_materialization_data=_target(instance, checks[key].asset_key),
                    severity=severity,
                    description=" ".join([*dict.fromkeys(f.message for f in findings)][:5])
                    or "On time.",
                )
            )


def _late(assessment: Assessment) -> Iterator[tuple[str, list[Finding]]]:
    def own(key: str) -> list[Finding]:
        found = assessment.find(key, *_LATE)
        return [f for f in found if not (f.kind is FindingKind.UNRELEASED and f.is_warning)]

    for key in assessment.project.tables:
        yield key, own(key)
    if assessment.project.released:
        released = [model.key for model in assessment.project.released]
        found = [finding for key in (RELEASE, *released) for finding in own(key)]
        # Its valid_until also passes when anything upstream goes stale.
        found += [
            f
            for key in assessment.project.ancestors(*released)
            for f in assessment.find(key, FindingKind.STALE)
        ]
        yield RELEASE, found


def _target(instance: dg.DagsterInstance, key: dg.AssetKey) -> Target | None:
    """The graph hides an evaluation that does not point at the latest materialization."""
    for record in instance.fetch_materializations(key, limit=1).records:
        return Target(
            storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
        )
    return None
