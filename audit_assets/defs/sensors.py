"""Builds the sensors. They call `audit_assets.monitoring`, which decides what is late or hung."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import dagster as dg

from audit_assets.defs.fresh_checks import report_fresh_checks
from audit_assets.defs.instance import prune_runs
from audit_assets.defs.internals import CannotDeleteRunsError, Job, get_location_name
from audit_assets.defs.names import NO_PREFIX, Names
from audit_assets.defs.ownership import Owner
from audit_assets.defs.runs import follow_runs
from audit_assets.defs.schedules import request_run
from audit_assets.errors import AuditAssetsError, BrokeError
from audit_assets.monitoring.alerts import RETRY_PAUSE, NotifyResult, notify
from audit_assets.monitoring.deadlines import (
    DAEMON,
    MISSING_SENSOR,
    RUN_POLL_INTERVAL,
    RUNS_SENSOR,
    compute_tolerance,
)
from audit_assets.monitoring.declarations import Declarations
from audit_assets.monitoring.findings import Assessment, FindingKind
from audit_assets.monitoring.links import record_prefix
from audit_assets.monitoring.verification import Scrubber
from audit_assets.project.model.tables import Project
from audit_assets.redaction import redact
from audit_assets.settings import Settings
from audit_assets.state.journal import Journal
from audit_assets.state.ownership import require_own_journal

_ON = dg.DefaultSensorStatus.RUNNING
_ARRIVAL_INTERVAL = 10
_PRUNE_INTERVAL = 600
_MEBIBYTES_PER_TICK = 128


class MissingMaterializationsError(AuditAssetsError):
    """Assets were not materialized by their deadlines."""


def build_sensors(
    settings: Settings, project: Project, job: Job, names: Names = NO_PREFIX
) -> list[dg.SensorDefinition]:
    declarations = Declarations(settings, project)
    scrubber = Scrubber(settings.data)

    @contextmanager
    def record_heartbeats(name: str, interval: timedelta) -> Iterator[tuple[Project, Journal]]:
        with Journal.open(settings.data) as journal:
            require_own_journal(declarations.current() or project, journal)
            now, quick = datetime.now(UTC), journal.heartbeats().get(RUNS_SENSOR)
            # With the quick sensor off, the next sign of the daemon is this sensor's next tick.
            is_quick_alive = quick is not None and now - quick.at <= quick.tolerance
            journal.beat(
                DAEMON, now, compute_tolerance(RUN_POLL_INTERVAL if is_quick_alive else interval)
            )
            yield declarations.current() or project, journal
            journal.beat(name, datetime.now(UTC), compute_tolerance(interval))

    @dg.sensor(
        name=names.qualify(MISSING_SENSOR),
        minimum_interval_seconds=max(1, int(project.monitor_interval.total_seconds())),
        default_status=_ON,
        description="Fails, alerts and turns an asset red when it is not materialized in time.",
    )
    def missing_materializations(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        with record_heartbeats(MISSING_SENSOR, project.monitor_interval) as (current, journal):
            record_prefix(journal, names.prefix)
            scrubber.verify(current, journal, _MEBIBYTES_PER_TICK)
            notified = notify(current, journal, datetime.now(UTC), RETRY_PAUSE)
            report_fresh_checks(context.instance, notified.assessment, names.to_asset_key)
        # Raising discards whatever a tick yields, so all of the above is stored directly.
        raise_if_missing(notified.assessment)
        return summarize("No materialization is missing.", notified)

    @dg.sensor(
        name=names.qualify(RUNS_SENSOR),
        minimum_interval_seconds=int(RUN_POLL_INTERVAL.total_seconds()),
        default_status=_ON,
        description="Alerts when a run passes its deadline, without waiting for it to end.",
    )
    def run_deadlines(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        with record_heartbeats(RUNS_SENSOR, RUN_POLL_INTERVAL) as (current, journal):
            owner = _find_owner(context, settings, current, names)
            since = datetime.fromisoformat(context.cursor) if context.cursor else None
            since = follow_runs(context.instance, owner, journal, datetime.now(UTC), since)
            context.update_cursor(since.isoformat())
            notified = notify(current, journal, datetime.now(UTC), RETRY_PAUSE)
        return summarize("Looked at the runs.", notified)

    # A sensor of its own, so that a slow or failing deletion never delays the other two.
    @dg.sensor(
        name=names.qualify("run_retention"),
        minimum_interval_seconds=_PRUNE_INTERVAL,
        default_status=_ON,
        description="Deletes this project's runs, with their logs, after retention.history.",
    )
    def run_retention(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        owner = _find_owner(context, settings, declarations.current() or project, names)
        try:
            count = prune_runs(context.instance, owner, datetime.now(UTC))
        except CannotDeleteRunsError as refusal:
            return dg.SkipReason(redact(str(refusal)))
        return dg.SkipReason(f"Old runs deleted: {count}.")

    arrivals = (
        [_build_arrival_sensor(settings, project, job, names)] if project.run_on_arrival else []
    )
    return [missing_materializations, run_deadlines, run_retention, *arrivals]


def raise_if_missing(assessment: Assessment) -> None:
    missed = {key: assessment.find(key, FindingKind.MISSED) for key in assessment.findings}
    if missing := [f"{key}: {f.message}" for key, found in missed.items() for f in found]:
        raise MissingMaterializationsError("\n".join([f"Missing: {len(missing)}.", *missing]))


def summarize(lead: str, notified: NotifyResult) -> dg.SkipReason:
    parts = [f"{incident.kind}: {incident.title}." for incident in notified.incidents[:10]]
    parts += [
        f"Undelivered: {m.text.title}. {m.error}" for m in notified.undelivered[:3] if m.error
    ]
    return dg.SkipReason(" ".join([lead, *parts]))


def _find_owner(
    context: dg.SensorEvaluationContext, settings: Settings, project: Project, names: Names
) -> Owner:
    return Owner(project, settings.data, get_location_name(context), names)


def _build_arrival_sensor(
    settings: Settings, project: Project, job: Job, names: Names
) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.qualify("landed_files"),
        job=job,
        minimum_interval_seconds=_ARRIVAL_INTERVAL,
        default_status=_ON,
        description="Starts a run when the landing files have changed, and then stayed the same.",
    )
    def landed_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        from audit_assets.ingest.landing.files import scan

        files: list[tuple[str, ...]] = []
        for source in project.sources:
            try:
                found = scan(settings.data, source)
                files += [(source.name, f.name, f.sha256) for f in found.files]
                files += [(source.name, sentence) for sentence in found.unread]
            except BrokeError as error:  # a run reports it, and loads the other sources
                files.append((source.name, str(error)))
        present = hashlib.sha256(json.dumps(files).encode()).hexdigest() if files else ""
        seen, _, handled = (context.cursor or "").partition("/")
        context.update_cursor(f"{present}/{seen if present == seen else handled}")
        if present == handled:
            return dg.SkipReason("No new file.")
        if present != seen:
            return dg.SkipReason("Files have changed. Waiting for them to settle.")
        return request_run(_find_owner(context, settings, project, names), context.instance)

    return landed_files
