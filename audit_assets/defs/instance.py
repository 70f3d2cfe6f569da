"""The Dagster instance that keeps the promises: its settings, our runs' tags and retention."""

import json
import os
import threading
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir

if TYPE_CHECKING:
    from dagster import DagsterInstance

PROJECT_TAG = "audit_assets/project"
MANAGED = "# Written by audit-assets. Remove this line to keep changes of your own.\n"
CONFIG = """\
telemetry:
  enabled: false
nux:
  enabled: false

# The warehouse has one writer, so a second run would only wait.
concurrency:
  runs:
    max_concurrent_runs: 1

# Ends runs that hang or whose process is gone. The pipeline's job carries its own limit, from
# run_deadline; this one is for runs launched without that job.
run_monitoring:
  enabled: true
  poll_interval_seconds: 10
  start_timeout_seconds: 180
  cancel_timeout_seconds: 60
  max_runtime_seconds: {max_runtime}
  free_slots_after_run_end_seconds: 30

# A slow look by one sensor must not delay the other.
sensors:
  use_threads: true
  num_workers: 4

freshness:
  enabled: true

retention:
  schedule:
    purge_after_days: 90
  sensor:
    purge_after_days:
      skipped: 1
      failure: 7
      success: 90
"""
_EVENT_LOG = """
# One file for all runs is quicker than one file each.
event_log_storage:
  module: dagster._core.storage.event_log
  class: ConsolidatedSqliteEventLogStorage
  config:
    base_dir: {folder}
"""
_TIME_TO_ALERT = timedelta(seconds=15)
"""A hung run is reported as hung before it is ended."""
MOST_PRUNED = 20
"""Runs deleted in one call, so that a backlog holds up neither a run nor a tick."""


def max_runtime_seconds(run_deadline: timedelta) -> int:
    return int((run_deadline + _TIME_TO_ALERT).total_seconds())


def run_tags(project: Project) -> dict[str, str]:
    return {
        PROJECT_TAG: project.name,
        "dagster/max_runtime": str(max_runtime_seconds(project.run_deadline)),
    }


def prepare_home(data: DataDir, project: Project) -> Path:
    """Create Dagster's home with our settings, unless it has settings or a past of its own."""
    home = data.dagster_home
    home.mkdir(parents=True, exist_ok=True)
    path = home / "dagster.yaml"
    wanted = (
        MANAGED
        + CONFIG.format(max_runtime=max_runtime_seconds(project.run_deadline))
        + _EVENT_LOG.format(folder=json.dumps(str(home.resolve() / "history"), ensure_ascii=False))
    )
    # Looked at first: a process that is preparing this home writes the settings before any history.
    has_past = (home / "history").exists() and home != data.root / "dagster"
    try:
        present = path.read_text(encoding="utf-8", errors="replace")
        is_ours = present.startswith(MANAGED)
    except FileNotFoundError:
        present, is_ours = "", not has_past
    if is_ours and present != wanted:
        scratch = home / f".dagster.yaml.{os.getpid()}.{threading.get_ident()}"
        scratch.write_text(wanted, encoding="utf-8")
        scratch.replace(path)
    return home


def prune_runs(instance: "DagsterInstance", project: Project, now: datetime) -> int:
    """Delete our oldest runs that ended before `retention.history`, with all they stored.

    A run stays while it holds an asset's last materialization. Gives the number deleted.
    """
    from dagster import DagsterRunStatus as Status
    from dagster import RunsFilter

    expired = RunsFilter(
        tags={PROJECT_TAG: project.name},
        statuses=[Status.SUCCESS, Status.FAILURE, Status.CANCELED],
        updated_before=now - project.retention.history,
    )
    if not instance.get_run_records(expired, limit=1):
        return 0
    latest = (record.asset_entry.last_materialization for record in instance.get_asset_records())
    kept = {event.run_id for event in latest if event}
    oldest = instance.get_run_records(expired, limit=MOST_PRUNED + len(kept), ascending=True)
    run_ids = [r.dagster_run.run_id for r in oldest if r.dagster_run.run_id not in kept]
    run_ids = run_ids[:MOST_PRUNED]
    # Check results and logs first: once a run is gone, nothing would lead to them.
    if run_ids:
        _prune_check_results(instance, run_ids)
    for run_id in run_ids:
        with suppress(FileNotFoundError):  # Another process is deleting them too.
            instance.compute_log_manager.delete_logs(prefix=[run_id])
        instance.delete_run(run_id)
    return len(run_ids)


def _prune_check_results(instance: "DagsterInstance", run_ids: list[str]) -> None:
    """Deleting a run leaves its rows in Dagster's index of checks, and no call removes them.

    Each check's last row stays, and so does its last evaluation if that row is only a plan.
    """
    import sqlalchemy as sql
    from dagster._core.storage.event_log import SqlEventLogStorage

    storage = instance.event_log_storage
    if not isinstance(storage, SqlEventLogStorage) or not storage.supports_asset_checks:
        return
    names = ("id", "asset_key", "check_name", "run_id", "execution_status")
    index = sql.table("asset_check_executions", *map(sql.column, names))
    last = sql.select(sql.func.max(index.c.id)).group_by(index.c.asset_key, index.c.check_name)
    evaluated = last.where(index.c.execution_status != "PLANNED")
    with storage.index_connection() as connection:
        kept = {*connection.scalars(last), *connection.scalars(evaluated)}
        connection.execute(index.delete().where(index.c.run_id.in_(run_ids), ~index.c.id.in_(kept)))
