"""Writes Dagster's settings, tags the project's runs, and deletes old runs."""

import json
import os
import threading
from datetime import datetime, timedelta
from pathlib import Path

import dagster as dg

from audit_assets.defs import internals
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir

PROJECT_TAG = "audit_assets/project"
MANAGED_HEADER = "# Written by audit-assets. Remove this line to keep changes of your own.\n"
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
_TIME_TO_ALERT = timedelta(seconds=15)
"""Added to Dagster's time limit, so that a hung run is reported before it is ended."""
MAX_PRUNED = 20
"""Runs deleted in one call, so that a backlog holds up neither a run nor a tick."""


def _compute_max_runtime(project: Project) -> int:
    return int((project.run_deadline + _TIME_TO_ALERT).total_seconds())


def build_run_tags(project: Project) -> dict[str, str]:
    return {PROJECT_TAG: project.name, "dagster/max_runtime": str(_compute_max_runtime(project))}


def prepare_home(data: DataDir, project: Project) -> Path:
    """Create Dagster's home with our settings, unless someone else's settings or runs are there."""
    home = data.dagster_home
    home.mkdir(parents=True, exist_ok=True)
    path = home / "dagster.yaml"
    folder = json.dumps(str(home.resolve() / "history"), ensure_ascii=False)
    wanted = MANAGED_HEADER + CONFIG.format(max_runtime=_compute_max_runtime(project))
    wanted += internals.EVENT_LOG_SETTINGS.format(folder=folder)
    # Looked at first: a process that is preparing this home writes the settings before any history.
    has_past = (home / "history").exists() and home != data.root / "dagster"
    try:
        present = path.read_text(encoding="utf-8", errors="replace")
        is_ours = present.startswith(MANAGED_HEADER)
    except FileNotFoundError:
        present, is_ours = "", not has_past
    if is_ours and present != wanted:
        scratch = home / f".dagster.yaml.{os.getpid()}.{threading.get_ident()}"
        scratch.write_text(wanted, encoding="utf-8")
        scratch.replace(path)
    return home


def prune_runs(instance: dg.DagsterInstance, project: Project, now: datetime) -> int:
    """Delete our oldest runs that ended before `retention.history`, with all they stored.

    A run stays while it holds an asset's last materialization. Gives the number deleted.
    """
    expired = dg.RunsFilter(
        tags={PROJECT_TAG: project.name},
        statuses=[dg.DagsterRunStatus[name] for name in ("SUCCESS", "FAILURE", "CANCELED")],
        updated_before=now - project.retention.history,
    )
    if not instance.get_run_records(expired, limit=1):
        return 0
    latest = (record.asset_entry.last_materialization for record in instance.get_asset_records())
    kept = {event.run_id for event in latest if event}
    oldest = instance.get_run_records(expired, limit=MAX_PRUNED + len(kept), ascending=True)
    run_ids = [r.dagster_run.run_id for r in oldest if r.dagster_run.run_id not in kept]
    run_ids = run_ids[:MAX_PRUNED]
    internals.delete_runs(instance, run_ids)
    return len(run_ids)
