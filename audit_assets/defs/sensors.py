"""Builds the sensors. They call `audit_assets.monitoring`, which decides what is late or hung."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import dagster as dg

from audit_assets.defs.fresh_checks import report_fresh_checks
from audit_assets.defs.instance import PROJECT_TAG, prune_runs
from audit_assets.defs.internals import Job
from audit_assets.defs.schedules import request_run
from audit_assets.errors import AuditAssetsError
from audit_assets.monitoring.alerts import RETRY_PAUSE, NotifyResult, notify
from audit_assets.monitoring.deadlines import (
    DAEMON,
    MISSING_SENSOR,
    RUN_POLL_INTERVAL,
    RUNS_SENSOR,
    compute_tolerance,
)
from audit_assets.monitoring.declarations import Declarations
from audit_assets.monitoring.findings import FindingKind
from audit_assets.monitoring.verification import Scrubber
from audit_assets.project.model.tables import Project
from audit_assets.settings import Settings
from audit_assets.state.journal import Journal

_ON = dg.DefaultSensorStatus.RUNNING
_Status = dg.DagsterRunStatus
_WAITING = [_Status.NOT_STARTED, _Status.QUEUED, _Status.STARTING]
_ARRIVAL_INTERVAL = 10
_PRUNE_INTERVAL = 600
_MEBIBYTES_PER_TICK = 128
_RECENT = timedelta(minutes=10)


class MissingMaterializationsError(AuditAssetsError):
    """Assets were not materialized by their deadlines."""


def build_sensors(settings: Settings, project: Project, job: Job) -> list[dg.SensorDefinition]:
    declarations = Declarations(settings, project)
    scrubber = Scrubber(settings.data)

    @contextmanager
    def record_heartbeats(name: str, interval: timedelta) -> Iterator[tuple[Project, Journal]]:
        with Journal.open(settings.data) as journal:
            now, quick = datetime.now(UTC), journal.heartbeats().get(RUNS_SENSOR)
            # With the quick sensor off, the next sign of the daemon is this sensor's next tick.
            is_quick_alive = quick is not None and now - quick.at <= quick.tolerance
            journal.beat(
                DAEMON, now, compute_tolerance(RUN_POLL_INTERVAL if is_quick_alive else interval)
            )
            yield declarations.current() or project, journal
            journal.beat(name, datetime.now(UTC), compute_tolerance(interval))

    @dg.sensor(
        name=MISSING_SENSOR,
        minimum_interval_seconds=max(1, int(project.monitor_interval.total_seconds())),
        default_status=_ON,
        description="Fails, alerts and turns an asset red when it is not materialized in time.",
    )
    def missing_materializations(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        with record_heartbeats(MISSING_SENSOR, project.monitor_interval) as (current, journal):
            scrubber.verify(current, journal, _MEBIBYTES_PER_TICK)
            notified = notify(current, journal, datetime.now(UTC), RETRY_PAUSE)
            report_fresh_checks(context.instance, notified.assessment)
        # Raising discards whatever a tick yields, so all of the above is stored directly.
        assessment = notified.assessment
        missed = {key: assessment.find(key, FindingKind.MISSED) for key in assessment.findings}
        if missing := [f"{key}: {f.message}" for key, found in missed.items() for f in found]:
            raise MissingMaterializationsError("\n".join([f"Missing: {len(missing)}.", *missing]))
        return _summarize("No materialization is missing.", notified)

    @dg.sensor(
        name=RUNS_SENSOR,
        minimum_interval_seconds=int(RUN_POLL_INTERVAL.total_seconds()),
        default_status=_ON,
        description="Alerts when a run passes its deadline, without waiting for it to end.",
    )
    def run_deadlines(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        with record_heartbeats(RUNS_SENSOR, RUN_POLL_INTERVAL) as (current, journal):
            copy_runs(context.instance, current, journal, datetime.now(UTC))
            notified = notify(current, journal, datetime.now(UTC), RETRY_PAUSE)
        return _summarize("Looked at the runs.", notified)

    # A sensor of its own, so that a slow or failing deletion never delays the other two.
    @dg.sensor(
        minimum_interval_seconds=_PRUNE_INTERVAL,
        default_status=_ON,
        description="Deletes this project's runs, with their logs, after retention.history.",
    )
    def run_retention(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        count = prune_runs(context.instance, declarations.current() or project, datetime.now(UTC))
        return dg.SkipReason(f"Old runs deleted: {count}.")

    arrivals = [_build_arrival_sensor(settings, project, job)] if project.run_on_arrival else []
    return [missing_materializations, run_deadlines, run_retention, *arrivals]


def _summarize(lead: str, notified: NotifyResult) -> dg.SkipReason:
    parts = [f"{incident.kind}: {incident.title}." for incident in notified.incidents[:10]]
    parts += [
        f"Undelivered: {m.text.title}. {m.error}" for m in notified.undelivered[:3] if m.error
    ]
    return dg.SkipReason(" ".join([lead, *parts]))


def copy_runs(
    instance: dg.DagsterInstance, project: Project, journal: Journal, now: datetime
) -> None:
    """Record Dagster's waiting and ended runs in the journal. A dead run cannot do it itself."""
    ours = {PROJECT_TAG: project.name}
    filters = [
        dg.RunsFilter(tags=ours, statuses=[*_WAITING, _Status.STARTED, _Status.CANCELING]),
        dg.RunsFilter(tags=ours, statuses=[_Status.FAILURE], updated_after=now - _RECENT),
    ]
    if unfinished := [run.run_id for run in journal.snapshot().runs if not run.ended_at]:
        filters.append(dg.RunsFilter(run_ids=unfinished))
    records = {r.dagster_run.run_id: r for f in filters for r in instance.get_run_records(f)}
    for run_id, record in records.items():
        run, queued_at = record.dagster_run, record.create_timestamp.astimezone(UTC)
        journal.run_queued(run_id, queued_at, queued_at + project.run_deadline)
        if run.status in _WAITING:
            journal.run_waits(run_id, now)
        elif run.is_finished:
            ended_at = datetime.fromtimestamp(record.end_time, UTC) if record.end_time else now
            how = (
                "was canceled" if run.status is _Status.CANCELED else "failed, or its process died"
            )
            message = "" if run.is_success else f"It {how}. Dagster's log of run {run_id} says why."
            journal.run_ended(run_id, ended_at, run.is_success, message)


def _build_arrival_sensor(settings: Settings, project: Project, job: Job) -> dg.SensorDefinition:
    @dg.sensor(
        name="landed_files",
        job=job,
        minimum_interval_seconds=_ARRIVAL_INTERVAL,
        default_status=_ON,
        description="Starts a run when the landing files have changed, and then stayed the same.",
    )
    def landed_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        from audit_assets.ingest.landing.files import scan

        files = [
            (source.name, file.name, file.sha256)
            for source in project.sources
            for file in scan(settings.data, source).files
        ]
        present = hashlib.sha256(json.dumps(files).encode()).hexdigest() if files else ""
        seen, _, handled = (context.cursor or "").partition("/")
        context.update_cursor(f"{present}/{seen if present == seen else handled}")
        if present == handled:
            return dg.SkipReason("No new file.")
        if present != seen:
            return dg.SkipReason("Files have changed. Waiting for them to settle.")
        return request_run(project, context.instance)

    return landed_files
