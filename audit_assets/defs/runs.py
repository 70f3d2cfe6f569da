"""Follows the project's runs in Dagster, for what a dead or waiting run cannot do itself."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from audit_assets.defs.cancellation import find_starter
from audit_assets.defs.instance import FINISHED, NO_TIMEOUT
from audit_assets.defs.ownership import Owner, Share
from audit_assets.state.journal import Journal

_Status = dg.DagsterRunStatus
_WAITING = [_Status.NOT_STARTED, _Status.QUEUED, _Status.STARTING]
UNFINISHED = [*_WAITING, _Status.STARTED, _Status.CANCELING]
_RECENT = timedelta(minutes=10)
"""Ended runs are read again for this long, since the clocks of several hosts stamp them."""
MAX_READ = 200
"""Ended runs read in one call, so that a backlog does not hold up a tick."""
_START_TIMEOUT = timedelta(seconds=180)
_CANCEL_TIMEOUT = timedelta(seconds=60)


def follow_runs(
    instance: dg.DagsterInstance,
    owner: Owner,
    journal: Journal,
    now: datetime,
    since: datetime | None = None,
) -> datetime:
    """Journal and tag our runs that are unfinished or ended after `since`. Gives the next one."""
    unfinished = dg.RunsFilter(statuses=UNFINISHED)
    recent = dg.RunsFilter(statuses=FINISHED, updated_after=since or now - _RECENT)
    found = [*instance.get_run_records(unfinished)]
    ended = instance.get_run_records(recent, MAX_READ, "update_timestamp", ascending=True)
    if open_ids := [run.run_id for run in journal.snapshot().runs if not run.ended_at]:
        found += instance.get_run_records(dg.RunsFilter(run_ids=open_ids))
    succeeded = {run.run_id: run for run in journal.runs() if run.succeeded}
    for run_id, record in {r.dagster_run.run_id: r for r in (*ended, *found)}.items():
        run = record.dagster_run
        share = owner.find_share(instance, run)
        is_news = not run.is_finished or run.status is _Status.FAILURE
        if run_id in open_ids or (is_news and share is not Share.NONE):
            noted = succeeded.get(run_id) if run.status is _Status.FAILURE else None
            # With a process for each step, one that passes notes a success for the whole run.
            is_belied = noted is not None and owner.has_undone_steps(instance, run)
            with journal.transaction():
                if noted and is_belied:
                    journal.run_started(run_id, noted.started_at, noted.deadline)
                _copy_run(record, journal, now, owner.project.run_deadline)
        if share is Share.ALL:
            _end_if_stuck(instance, record, now)
            # Dagster tags a run while it launches it, and of two writers at once, one loses.
            if run.status not in _WAITING:
                owner.tag_run(instance, run)
    return ended[-1].update_timestamp if len(ended) == MAX_READ else now - _RECENT


def _copy_run(record: dg.RunRecord, journal: Journal, now: datetime, limit: timedelta) -> None:
    run, queued_at = record.dagster_run, record.create_timestamp.astimezone(UTC)
    journal.run_queued(run.run_id, queued_at, queued_at + limit)
    if run.status in _WAITING:
        journal.run_waits(run.run_id, now)
    elif run.is_finished:
        ended_at = datetime.fromtimestamp(record.end_time, UTC) if record.end_time else now
        how = "was canceled" if run.status is _Status.CANCELED else "failed, or its process died"
        message = "" if run.is_success else f"It {how}. Dagster's log of run {run.run_id} says why."
        journal.run_ended(run.run_id, ended_at, run.is_success, message)


def _end_if_stuck(instance: dg.DagsterInstance, record: dg.RunRecord, now: datetime) -> None:
    """End a run that neither starts nor stops, where our settings keep Dagster from doing so."""
    run, waited = record.dagster_run, now - record.update_timestamp
    starter = None if run.is_finished else find_starter(instance, run)
    if starter and starter.is_finished:
        # Read again, as both may have ended well since this record was read.
        if (latest := instance.get_run_by_id(run.run_id)) and not latest.is_finished:
            instance.report_run_failed(run, f"Its process ended with run {starter.run_id}.")
    elif run.status in (_Status.NOT_STARTED, _Status.STARTING):
        if instance.run_monitoring_start_timeout_seconds == NO_TIMEOUT and waited > _START_TIMEOUT:
            instance.report_run_failed(run, f"It did not start in {_START_TIMEOUT.seconds} s.")
    elif (
        run.status is _Status.CANCELING
        and instance.run_monitoring_cancel_timeout_seconds == NO_TIMEOUT
        and waited > _CANCEL_TIMEOUT
    ):
        instance.report_run_canceled(run, f"It did not stop in {_CANCEL_TIMEOUT.seconds} s.")
