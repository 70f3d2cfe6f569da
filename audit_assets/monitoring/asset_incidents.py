"""Groups the findings on a user's own Dagster assets into incidents."""

from collections.abc import Iterator
from dataclasses import replace

from audit_assets.monitoring.assets import SENSOR, AssetProject
from audit_assets.monitoring.findings import Assessment, FindingKind
from audit_assets.monitoring.incidents import Incident, Topic, find_incidents, join_names
from audit_assets.project.model.assets import LAYER, is_asset_key
from audit_assets.project.model.calendars import local_time, span
from audit_assets.project.model.tables import Project
from audit_assets.state.alert_store import AlertKind

_FAILED = (FindingKind.BROKE, FindingKind.BLOCKED, FindingKind.HELD)
_AS_WRITTEN = "the assets as they were last written."


def is_own_alert(project: Project, alert_key: str) -> bool:
    """A project and the assets share the stored alerts, and each opens and ends only its own."""
    subject = alert_key.partition(":")[2]
    is_of_assets = is_asset_key(subject)
    if isinstance(project, AssetProject):
        return is_of_assets
    return not is_of_assets or subject in project.tables


def find_asset_incidents(assessment: Assessment) -> list[Incident]:
    """List everything that is wrong, gravest first.

    A failure does not excuse lateness, as it does in a project: a check or an old partition can
    stay failed for months while the asset goes on being materialized.
    """
    project = assessment.project
    assert isinstance(project, AssetProject)
    found = [*_report_stopped(project, assessment), *_report_hung(project, assessment)]
    for wants_failures in (True, False):
        findings = {
            key: tuple(finding for finding in own if (finding.kind in _FAILED) == wants_failures)
            for key, own in assessment.findings.items()
        }
        part = replace(assessment, findings=findings)
        found += [_adapt(project, part, incident) for incident in find_incidents(part)]
    return sorted(found, key=lambda incident: list(AlertKind).index(incident.kind))


def _adapt(project: AssetProject, assessment: Assessment, incident: Incident) -> Incident:
    """Word a project's incident for assets, and have each further failure announced."""
    if incident.kind is AlertKind.MISSED:
        late = frozenset(assessment.find_first(FindingKind.MISSED))
        return replace(incident, key=f"missed:{LAYER}.", subjects=late)
    topic, _, key = incident.key.partition(":")
    asset = project.assets[key]
    if topic == Topic.FAILED:
        incident = replace(incident, subjects=frozenset(f.rule for f in assessment.findings[key]))
    kinds = {fault.kind for fault in asset.faults if fault.since <= assessment.now} - {"warned"}
    if incident.kind is AlertKind.BLOCKED and "failed_check" in kinds and "blocked" not in kinds:
        incident = replace(incident, title=f"{key} failed a check")
    if not asset.is_audited or kinds - {"blocked", "held"}:
        incident = replace(incident, readers_see="whatever was last written to it.")
    return incident


def _report_stopped(project: AssetProject, assessment: Assessment) -> Iterator[Incident]:
    if project.watch and project.is_unwatched(assessment.now):
        yield Incident(
            f"down:{LAYER}.",
            AlertKind.DOWN,
            f"the Dagster daemon, or its sensor {SENSOR}, has stopped",
            f"the sensor {SENSOR} is no longer missing",
            "Its heartbeat is missing, so scheduled runs may not start, and failures go unseen.",
            project.watch.looked_at,
            _AS_WRITTEN,
            "Start the daemon, and see that the code location loads and the sensor is on. If you "
            "no longer use it, run `audit-assets watchdog --once --forget-assets`.",
        )


def _report_hung(project: AssetProject, assessment: Assessment) -> Iterator[Incident]:
    if (watch := project.watch) is None:
        return
    # A live sensor must have seen the run past its deadline, or it may have ended just in time.
    seen_at = assessment.now if project.is_unwatched(assessment.now) else watch.looked_at
    if overdue := [run for run in watch.runs if run.deadline < seen_at]:
        yield Incident(
            f"run:{LAYER}.",
            AlertKind.HUNG,
            f"run {join_names([run.run_id[:8] for run in overdue], 2)} is overdue",
            "no run is overdue",
            "\n".join(
                f"Run {run.run_id} of {join_names(run.assets, 3)}, from "
                f"{local_time(run.since, project.timezone)}, did not end within "
                f"{span(run.deadline - run.since)}."
                for run in overdue[:5]
            ),
            min(run.deadline for run in overdue),
            _AS_WRITTEN,
            "It hangs, is stuck in the queue, or its process was killed. End it in Dagster, and "
            "run again. If it needs longer, raise run_deadline in watch_assets.",
            subjects=frozenset(run.run_id for run in overdue),
        )
