"""Builds the project's schedule, which uses the project's time zone and is on by default."""

import dagster as dg

from audit_assets.defs.internals import Job
from audit_assets.defs.ownership import PROJECT_TAG, Owner, Share, build_run_tags
from audit_assets.project.model.calendars import holiday_name, normalize_cron


def build_schedules(owner: Owner, job: Job) -> list[dg.ScheduleDefinition]:
    project, calendar = owner.project, owner.project.schedule
    if calendar is None:
        return []

    @dg.schedule(
        name=f"{job.name}_schedule",
        job=job,
        cron_schedule=normalize_cron(calendar.cron),
        execution_timezone=calendar.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Loads what has landed, audits it, and publishes.",
    )
    def scheduled(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if name := holiday_name(calendar.holidays, context.scheduled_execution_time.date()):
            return dg.SkipReason(f"It is a holiday: {name}.")
        if context.instance_ref is None:  # Someone is trying the schedule out, with no queue.
            return dg.RunRequest(tags=build_run_tags(project))
        return request_run(owner, context.instance)

    return [scheduled]


def request_run(owner: Owner, instance: dg.DagsterInstance) -> dg.RunRequest | dg.SkipReason:
    """Request a run unless a schedule or sensor has one queued, so that runs do not pile up."""
    project = owner.project
    waiting = dg.RunsFilter(tags={PROJECT_TAG: project.name}, statuses=[dg.DagsterRunStatus.QUEUED])
    for run in instance.get_runs(waiting):
        is_unattended = "dagster/schedule_name" in run.tags or "dagster/sensor_name" in run.tags
        if is_unattended and owner.find_share(instance, run) is not Share.NONE:
            return dg.SkipReason(f"Run {run.run_id[:8]} is queued, and will do this work.")
    return dg.RunRequest(tags=build_run_tags(project))
