"""Builds the sensor of `watch_assets`, which copies the assets' state into the journal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import dagster as dg

from audit_assets.defs import internals
from audit_assets.defs.audit_tags import AuditTag, read_audit_tag
from audit_assets.defs.fresh_checks import report_fresh_checks
from audit_assets.defs.observation import Observer, WatchedSpec
from audit_assets.defs.ownership import MAX_RUNTIME_TAG, OTHER_RUNTIME_TAG, PROJECT_TAG
from audit_assets.defs.runs import UNFINISHED
from audit_assets.defs.sensors import raise_if_missing, summarize
from audit_assets.errors import Origin, UsageError
from audit_assets.monitoring.alerts import RETRY_PAUSE, notify
from audit_assets.monitoring.assets import LOOK_INTERVAL, SENSOR, has_stopped, read_assets
from audit_assets.monitoring.incidents import join_names
from audit_assets.project.assets import WatchSettings, read_watch_settings
from audit_assets.project.model.assets import Deadline, OpenRun, Watch, to_table_key
from audit_assets.project.model.calendars import find_cron_problem
from audit_assets.project.model.tables import Calendar
from audit_assets.settings import Settings
from audit_assets.state.asset_store import AssetStore
from audit_assets.state.journal import Journal

_LIMIT_TAGS = (MAX_RUNTIME_TAG, OTHER_RUNTIME_TAG)


def build_watch(
    defs: dg.Definitions,
    selection: Any,
    arguments: Mapping[str, Any],
    data_dir: str | Path | None,
) -> dg.Definitions:
    if not isinstance(defs, dg.Definitions):
        raise UsageError(
            f"watch_assets takes your Definitions, and was given a {type(defs).__name__}. "
            "Write watch_assets(dg.Definitions(assets=[...]), ...)."
        )
    settings = read_watch_settings(arguments, Origin("watch_assets"))
    specs, audited = _read_specs(defs, selection, settings)
    root = Settings.resolve(data_dir=data_dir).data.root
    for key, tag in audited.items():
        if (own := Settings.resolve(data_dir=tag.data_dir).data.root) != root:
            raise UsageError(
                f"{key} keeps its audits in {own}, and watch_assets looks in {root}. "
                "Give both the same data_dir."
            )
    undated = [k for k, s in specs.items() if not (s.deadline or s.is_external or k in audited)]

    @dg.sensor(
        name=SENSOR,
        minimum_interval_seconds=int(LOOK_INTERVAL.total_seconds()),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Alerts on late assets, failures, failed checks and hung runs. "
        "Fails while an asset is not materialized in time.",
    )
    def watched_assets(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        with Journal.open(Settings.resolve(data_dir=data_dir).data) as journal:
            _look(context, journal, specs, audited, settings)
            notified = notify(read_assets(journal), journal, datetime.now(UTC), RETRY_PAUSE)
        with_checks = {key: specs[key].key for key in audited}
        report_fresh_checks(context.instance, notified.assessment, with_checks.get)
        raise_if_missing(notified.assessment)
        gaps = f" No deadline: {join_names(undated)}." if undated else ""
        return summarize(f"No materialization is missing.{gaps}", notified)

    return dg.Definitions(sensors=[watched_assets])


def _read_specs(
    defs: dg.Definitions, selection: Any, settings: WatchSettings
) -> tuple[dict[str, WatchedSpec], dict[str, AuditTag]]:
    graph = defs.resolve_asset_graph()
    chosen = graph.get_all_asset_keys()
    if selection is not None:
        chosen = dg.AssetSelection.from_coercible(selection).resolve(graph)
    specs: dict[str, WatchedSpec] = {}
    audited: dict[str, AuditTag] = {}
    for key in (key for key in graph.toposorted_asset_keys if key in chosen):
        node, table = graph.get(key), to_table_key(key.path)
        policy, is_external = node.to_asset_spec().freshness_policy, not node.is_materializable
        tags = {} if is_external else node.assets_def.node_def.tags
        if PROJECT_TAG in tags or (is_external and not (policy or node.check_keys)):
            continue  # A project has sensors of its own.
        if table in specs:
            raise UsageError(
                f"The assets {specs[table].key.to_user_string()} and {key.to_user_string()} would "
                f"both be shown as {table}. Rename one, or leave it out of selection."
            )
        if tag := read_audit_tag(tags):
            audited[table] = tag
        deadline = Deadline(settings.deadline) if settings.deadline and not is_external else None
        parents = (to_table_key(parent.path) for parent in sorted(node.parent_keys))
        specs[table] = WatchedSpec(
            key,
            tuple(parent for parent in parents if parent in specs),
            _convert_policy(key, policy) if policy else deadline,
            is_external,
            node.partitions_def,
            tuple(
                sorted({check.name for check in node.check_keys} - {*(tag.checks if tag else ())})
            ),
        )
    if not specs:
        raise UsageError(
            "watch_assets was given no asset to watch. Pass the Definitions that has your assets, "
            "and see that selection matches some."
        )
    return specs, audited


def _convert_policy(key: dg.AssetKey, policy: dg.FreshnessPolicy) -> Deadline:
    if isinstance(policy, internals.WindowPolicy):
        warn = policy.warn_window.to_timedelta() if policy.warn_window else None
        return Deadline(window=policy.fail_window.to_timedelta(), warn_window=warn, is_policy=True)
    assert isinstance(policy, internals.CronPolicy)
    if problem := find_cron_problem(policy.deadline_cron):
        raise UsageError(f"The freshness policy of {key.to_user_string()}: {problem}")
    calendar = Calendar(policy.deadline_cron, policy.timezone)
    return Deadline(calendar, policy.lower_bound_delta, is_policy=True)


def _look(
    context: dg.SensorEvaluationContext,
    journal: Journal,
    specs: Mapping[str, WatchedSpec],
    audited: Mapping[str, AuditTag],
    settings: WatchSettings,
) -> None:
    """Read the instance, and store what it says. A tick that raises would lose its cursor."""
    instance, store, now = context.instance, AssetStore(journal), datetime.now(UTC)
    location = internals.get_location_name(context)
    before = store.read_watch() or Watch(now, now, location)
    if before.location != location and not has_stopped(before, now):
        raise UsageError(
            f"The journal ({journal.connection.name}) is in use by watch_assets of the code "
            f"location {before.location}. Give this one a data_dir and a journal of its own."
        )
    journal.watch(specs, now)
    since, at_the_gate = journal.snapshot().watched_since, store.read_faults()
    unfinished = instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED))
    observer, assets = Observer(instance, now, before.settled_at), {}
    for key, spec in specs.items():
        faults = before.assets[key].faults if key in before.assets else ()
        seen = observer.observe(spec, faults, since[key])
        told = {fault.partition for fault in at_the_gate.get(key, ()) if key in audited}
        untold = (fault for fault in seen.faults if fault.check or fault.partition not in told)
        assets[key] = replace(seen, faults=tuple(untold))
    runs = tuple(_list_open_runs(instance, unfinished, specs, settings.run_deadline))
    settled_at = min([now, *(record.create_timestamp for record in unfinished)])
    with journal.transaction():
        for key in {*before.assets, *specs}:
            store.save_audited(key, audited[key].declared if key in audited else None)
        store.save_watch(Watch(now, settled_at, location, settings.timezone, assets, runs))


def _list_open_runs(
    instance: dg.DagsterInstance,
    records: Sequence[dg.RunRecord],
    specs: Mapping[str, WatchedSpec],
    run_deadline: timedelta,
) -> Iterator[OpenRun]:
    for record in records:
        run = record.dagster_run
        if run.status is dg.DagsterRunStatus.QUEUED and "dagster/backfill" in run.tags:
            continue  # A long backfill queues all of its runs at once.
        planned = internals.fetch_planned_assets(instance, run, with_checked=True)
        if assets := tuple(key for key, spec in specs.items() if spec.key in planned):
            since = record.update_timestamp if "dagster/backfill" in run.tags else None
            if record.start_time:
                since = datetime.fromtimestamp(record.start_time, UTC)
            since = since or record.create_timestamp
            own = (run.tags.get(tag, "") for tag in _LIMIT_TAGS)
            limits = [timedelta(seconds=int(text)) for text in own if text.isdecimal()]
            yield OpenRun(
                run.run_id, since, since + next(filter(None, limits), run_deadline), assets
            )
