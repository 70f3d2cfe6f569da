"""Writes Dagster's settings, and deletes old runs."""

import json
import os
import threading
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path

import dagster as dg

from audit_assets.defs import internals
from audit_assets.defs.ownership import PROJECT_TAG, Owner, Share
from audit_assets.settings import DataDir

FINISHED = [dg.DagsterRunStatus[name] for name in ("SUCCESS", "FAILURE", "CANCELED")]
NO_TIMEOUT = 10 * 365 * 24 * 3600
MANAGED_HEADER = "# Written by audit-assets. Remove this line to keep changes of your own.\n"
CONFIG = f"""\
telemetry:
  enabled: false
nux:
  enabled: false

# The warehouse has one writer, so a second run would only wait.
concurrency:
  runs:
    max_concurrent_runs: 1

# Ends a run that passes the limit in its own tags, which ours take from run_deadline. A limit
# here would end everyone's runs. So none is set, and the two that Dagster cannot turn off are ten
# years: the sensor run_deadlines applies shorter ones to our runs.
run_monitoring:
  enabled: true
  poll_interval_seconds: 10
  start_timeout_seconds: {NO_TIMEOUT}
  cancel_timeout_seconds: {NO_TIMEOUT}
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
MAX_PRUNED = 20
"""Runs deleted in one call, so that a backlog holds up neither a run nor a tick."""


def prepare_home(data: DataDir) -> Path:
    """Create Dagster's home with our settings, unless someone else's settings or runs are there."""
    home = data.dagster_home
    home.mkdir(parents=True, exist_ok=True)
    path = home / "dagster.yaml"
    folder = json.dumps(str(home.resolve() / "history"), ensure_ascii=False)
    wanted = MANAGED_HEADER + CONFIG + internals.EVENT_LOG_SETTINGS.format(folder=folder)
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


def prune_runs(instance: dg.DagsterInstance, owner: Owner, now: datetime) -> int:
    """Delete our oldest runs that ended before `retention.history`, with all they stored.

    A run stays while it holds an asset's last materialization. Gives the number deleted.
    """
    expired = dg.RunsFilter(
        tags={PROJECT_TAG: owner.project.name},
        statuses=FINISHED,
        updated_before=now - owner.project.retention.history,
    )
    if not instance.get_run_records(expired, limit=1):
        return 0
    latest = (record.asset_entry.last_materialization for record in instance.get_asset_records())
    kept = {event.run_id for event in latest if event}
    ours = (
        run.run_id
        for run in _read_oldest_first(instance, expired)
        if run.run_id not in kept and owner.find_share(instance, run) is Share.ALL
    )
    run_ids = list(dict.fromkeys(islice(ours, MAX_PRUNED)))
    internals.delete_runs(instance, run_ids)
    return len(run_ids)


def _read_oldest_first(
    instance: dg.DagsterInstance, which: dg.RunsFilter
) -> Iterator[dg.DagsterRun]:
    cursor = None
    while page := instance.get_run_records(which, 5 * MAX_PRUNED, ascending=True, cursor=cursor):
        yield from (record.dagster_run for record in page)
        cursor = page[-1].dagster_run.run_id
