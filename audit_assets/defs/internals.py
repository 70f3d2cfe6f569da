"""Every use of Dagster's private modules, storage objects and tables. An upgrade can change them
without notice, so `test_internals.py` checks each assumption made here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path

import dagster as dg
import sqlalchemy as sql
import yaml
from dagster._core.definitions import freshness
from dagster._core.definitions.asset_checks import asset_check_evaluation
from dagster._core.definitions.assets.definition.asset_spec import (
    SYSTEM_METADATA_KEY_AUTO_CREATED_STUB_ASSET,
)
from dagster._core.definitions.assets.graph.base_asset_graph import BaseAssetNode
from dagster._core.definitions.target import ExecutableDefinition
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecord
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage, SqlEventLogStorage

from audit_assets.errors import AuditAssetsError

Job = ExecutableDefinition
CheckTarget = asset_check_evaluation.AssetCheckEvaluationTargetMaterializationData
WindowPolicy = freshness.TimeWindowFreshnessPolicy
CronPolicy = freshness.CronFreshnessPolicy
_BUSY_SECONDS = 30
EVENT_LOG_SETTINGS = """
# One file for all runs is quicker than one file each.
event_log_storage:
  module: dagster._core.storage.event_log
  class: ConsolidatedSqliteEventLogStorage
  config:
    base_dir: {folder}
"""


class CannotDeleteRunsError(AuditAssetsError):
    """The instance refuses to delete runs, as Dagster+ does."""


class PooledEventLog(ConsolidatedSqliteEventLogStorage):
    """Dagster's SQLite event log, in the same file and format, over one connection pool.

    The stock class makes an engine for each statement, so it compiles each anew and checkpoints the
    file each time, and a run stores some 230 events. Only `audit-assets run` uses this class:
    the UI learns of new events from the checkpoints of long-lived processes.
    """

    @cached_property
    def _pool(self) -> sql.Engine:
        url = sql.URL.create("sqlite", database=self.get_db_path())  # type: ignore[no-untyped-call]
        pool = sql.create_engine(url, connect_args={"timeout": _BUSY_SECONDS})
        # With a write-ahead log, a power cut can then lose the last events, but not the file.
        relax = "pragma synchronous = normal"
        sql.event.listen(pool, "connect", lambda connection, _: connection.execute(relax))
        return pool

    @cached_property
    def _tables(self) -> set[str]:
        return set()

    def has_table(self, table_name: str) -> bool:
        """Remember the tables found: Dagster asks at every check's event, and never drops one."""
        if table_name not in self._tables:
            self._tables.update(sql.inspect(self._pool).get_table_names())
        return table_name in self._tables

    def index_connection(self) -> AbstractContextManager[sql.Connection]:
        return self._pool.begin()

    def run_connection(self, run_id: str | None) -> AbstractContextManager[sql.Connection]:
        return self.index_connection()

    def dispose(self) -> None:
        self._pool.dispose()
        super().dispose()  # type: ignore[no-untyped-call]


def open_instance(home: Path) -> dg.DagsterInstance:
    """Open the instance in that home, with `PooledEventLog` if it is set to the stock class."""
    path = home / "dagster.yaml"
    settings = yaml.safe_load(path.read_bytes()) if path.is_file() else None
    storage = (settings or {}).get("event_log_storage", {})
    if storage.get("class") != ConsolidatedSqliteEventLogStorage.__name__:
        return dg.DagsterInstance.from_config(str(home))
    pooled = {**storage, "module": __name__, "class": PooledEventLog.__name__}
    return dg.DagsterInstance.local_temp(str(home), overrides={"event_log_storage": pooled})


def fetch_last_evaluations(
    instance: dg.DagsterInstance, checks: Sequence[dg.AssetCheckKey]
) -> dict[dg.AssetCheckKey, dg.AssetCheckEvaluation]:
    """Read each check's last evaluation. A check that a later run has only planned is left out."""
    stored = instance.event_log_storage.get_latest_asset_check_execution_by_key(checks)
    last = {check: record.evaluation for check, record in stored.items()}
    return {check: e for check, e in last.items() if isinstance(e, dg.AssetCheckEvaluation)}


def fetch_check_target(instance: dg.DagsterInstance, key: dg.AssetKey) -> CheckTarget | None:
    """Refer to the latest materialization. The graph hides an evaluation that does not."""
    for last in instance.fetch_materializations(key, limit=1).records:
        return CheckTarget(storage_id=last.storage_id, run_id=last.run_id, timestamp=last.timestamp)
    return None


def get_location_name(context: dg.SensorEvaluationContext) -> str | None:
    origin = context.code_location_origin
    return origin.location_name if origin else None


def fetch_step_tags(
    instance: dg.DagsterInstance, run: dg.DagsterRun, *, only_undone: bool = False
) -> list[Mapping[str, str]]:
    """Read the tags of each step that the run is to execute. A run with no plan has none.

    `only_undone` leaves out the steps that succeeded or were skipped.
    """
    plan_id = run.execution_plan_snapshot_id
    plan = instance.get_execution_plan_snapshot(plan_id) if plan_id else None
    if plan is None:
        return []
    chosen = set(plan.step_keys_to_execute)
    if only_undone:
        done = {dg.DagsterEventType.STEP_SUCCESS, dg.DagsterEventType.STEP_SKIPPED}
        chosen -= {event.step_key for event in instance.all_logs(run.run_id, of_type=done)}
    return [step.tags or {} for step in plan.steps if step.key in chosen]


def fetch_planned_assets(
    instance: dg.DagsterInstance, run: dg.DagsterRun, *, with_checked: bool = False
) -> set[dg.AssetKey]:
    """Read which assets the run is to materialize and, if `with_checked`, to check."""
    plan_id = run.execution_plan_snapshot_id
    plan = instance.get_execution_plan_snapshot(plan_id) if plan_id else None
    if plan is None:
        return set()
    checked = (check.asset_key for check in plan.asset_check_keys if with_checked)
    return {*plan.asset_selection, *checked}


def fetch_planned_steps(
    instance: dg.DagsterInstance, which: dg.AssetRecordsFilter, limit: int
) -> list[tuple[str, str]]:
    """Read the last runs that were to materialize an asset, each with its step, newest first."""
    planned = instance.event_log_storage.get_event_records(
        which.to_event_records_filter(dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED), limit
    )
    return [(record.run_id, record.event_log_entry.step_key or "") for record in planned]


def read_check_attempts(
    instance: dg.DagsterInstance, check: dg.AssetCheckKey
) -> Iterator[AssetCheckExecutionRecord]:
    """Read a check's evaluations, and those that were only planned, newest first."""
    read, cursor, size = instance.event_log_storage.get_asset_check_execution_history, None, 4
    while page := read(check, size, cursor):
        yield from page
        cursor, size = page[-1].id, 100


def is_stub(node: BaseAssetNode) -> bool:
    """Tell whether Dagster made the asset up, because another names it as a dependency."""
    return SYSTEM_METADATA_KEY_AUTO_CREATED_STUB_ASSET in node.metadata


def describe_step_error(entry: dg.EventLogEntry) -> str:
    """Give the user's own exception, which Dagster wraps in one that only names the step."""
    error = getattr(entry.get_dagster_event().event_specific_data, "error", None)
    while error and error.cause and str(error.cls_name).startswith(("Dagster", "Retry")):
        error = error.cause
    return str(error.message) if error else ""


def delete_runs(instance: dg.DagsterInstance, run_ids: list[str]) -> None:
    """Delete the runs' check results and logs, and then the runs, which alone lead to them.

    The first run goes before all else, so that an instance which refuses loses nothing.
    """
    try:
        for run_id in run_ids[:1]:
            instance.delete_run(run_id)
    except Exception as error:  # Dagster+ raises a bare Exception
        raise CannotDeleteRunsError(f"This Dagster instance cannot delete runs: {error}") from error
    _delete_check_results(instance, run_ids)
    for run_id in run_ids:
        with suppress(FileNotFoundError):  # Another process is deleting them too.
            instance.compute_log_manager.delete_logs(prefix=[run_id])
    for run_id in run_ids[1:]:
        instance.delete_run(run_id)


def _delete_check_results(instance: dg.DagsterInstance, run_ids: list[str]) -> None:
    """Delete the runs' rows from Dagster's index of checks, which no call of Dagster's does.

    Each check's last row stays, and so does its last evaluation if that row is only a plan.
    """
    storage = instance.event_log_storage
    if not (run_ids and isinstance(storage, SqlEventLogStorage) and storage.supports_asset_checks):
        return
    names = ("id", "asset_key", "check_name", "run_id", "execution_status")
    index = sql.table("asset_check_executions", *map(sql.column, names))
    last = sql.select(sql.func.max(index.c.id)).group_by(index.c.asset_key, index.c.check_name)
    evaluated = last.where(index.c.execution_status != "PLANNED")
    with storage.index_connection() as connection:
        kept = {*connection.scalars(last), *connection.scalars(evaluated)}
        connection.execute(index.delete().where(index.c.run_id.in_(run_ids), ~index.c.id.in_(kept)))
