"""Assesses a user's own Dagster assets, from what the gate and the sensor put in the journal."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from audit_assets.errors import Origin
from audit_assets.monitoring.deadlines import (
    DAEMON,
    WATCHDOG,
    Due,
    compute_tolerance,
    find_earliest,
)
from audit_assets.monitoring.findings import (
    Assessment,
    Finding,
    FindingKind,
    check_age,
    check_warnings,
)
from audit_assets.monitoring.freshness import ARRIVAL
from audit_assets.monitoring.future_times import read_believable
from audit_assets.outcomes import Outcome, Status
from audit_assets.project.model.assets import LAYER, Audited, Fault, Watch, Watched, is_asset_key
from audit_assets.project.model.calendars import local_time, moments_after, span
from audit_assets.project.model.tables import Freshness, Model, Project
from audit_assets.settings import DELIVERY_AUDIT, PROJECT_FILE, Settings
from audit_assets.state.asset_store import AssetStore
from audit_assets.state.clock import find_horizon
from audit_assets.state.journal import Journal
from audit_assets.state.journal_records import Heartbeat, RunRecord, Snapshot, TableRecord

SENSOR = "watched_assets"
LOOK_INTERVAL = timedelta(seconds=15)
MATERIALIZE = "Remove the cause, then materialize it in Dagster."
NO_DEADLINE = "It has no deadline, so nobody would hear if it stopped."
_START_IT = "See that its schedule or sensor is on, or materialize it in Dagster."
_FAULT_KINDS = {
    "broke": FindingKind.BROKE,
    "unfinished": FindingKind.BROKE,
    "blocked": FindingKind.BLOCKED,
    "failed_check": FindingKind.BLOCKED,
    "held": FindingKind.HELD,
    "warned": FindingKind.WARNED,
}


@dataclass(frozen=True, kw_only=True)
class Asset(Model):
    watched: Watched
    is_audited: bool
    faults: tuple[Fault, ...]


@dataclass(frozen=True, kw_only=True)
class AssetProject(Project):
    """The assets as a project that has no files. It shares a journal with any other project."""

    assets: Mapping[str, Asset]
    watch: Watch | None

    def is_unwatched(self, now: datetime) -> bool:
        return self.watch is not None and has_stopped(self.watch, now)


def has_stopped(watch: Watch, now: datetime) -> bool:
    is_silent = now - watch.looked_at > compute_tolerance(LOOK_INTERVAL)
    return is_silent or watch.looked_at > find_horizon(now)


def read_assets(journal: Journal) -> AssetProject:
    store = AssetStore(journal)
    with journal.transaction(write=False):
        watch, audited, faults = store.read_watch(), store.read_audited(), store.read_faults()
    seen = watch.assets if watch else {}
    assets = {
        key: _make_asset(key, seen.get(key, Watched()), audited.get(key), faults.get(key, []))
        for key in (*seen, *audited)
    }
    zones = [*([watch.timezone] if watch else []), *(a.timezone for a in audited.values()), "UTC"]
    return AssetProject(
        name=LAYER, root=Path(), tables=assets, timezone=zones[0], assets=assets, watch=watch
    )


def has_only_assets(settings: Settings, journal: Journal, assets: AssetProject) -> bool:
    """Tell whether the journal has assets, and no project was named or has been run there."""
    folder = settings.project_dir
    is_unnamed = folder == DELIVERY_AUDIT.resolve() or (
        folder == Path.cwd() and not (folder / PROJECT_FILE).is_file()
    )
    if not is_unnamed or not assets.tables:
        return False
    snapshot = journal.snapshot()
    return all(map(is_asset_key, snapshot.tables)) and DAEMON not in snapshot.heartbeats


def _make_asset(key: str, watched: Watched, audited: Audited | None, own: list[Fault]) -> Asset:
    own = own if audited else []
    explained = {fault.partition for fault in own}
    seen = [f for f in watched.faults if f.check or f.partition not in explained]
    return Asset(
        layer=LAYER,
        name=key.partition(".")[2],
        origin=Origin(key),
        path=Path(),
        code="",
        inputs=watched.inputs,
        freshness=audited.freshness if audited else Freshness(),
        allow_empty=audited.allow_empty if audited else None,
        watched=watched,
        is_audited=audited is not None,
        faults=(*own, *seen),
    )


def assess_assets(journal: Journal, now: datetime) -> Assessment:
    project = read_assets(journal)
    stored, _ = read_believable(journal, now)
    watch, records, due, findings = project.watch, {}, {}, {}
    for key, asset in project.assets.items():
        record = stored.tables.get(key) if asset.is_audited else _make_record(asset)
        if record:
            records[key] = record
        if found := _find_due(asset, record, stored.watched_since.get(key, now)):
            due[key] = found
        findings[key] = tuple(_check_asset(project, asset, record, found, now))
    runs = tuple(
        RunRecord(run.run_id, run.since, run.deadline, run.since)
        for run in (watch.runs if watch else ())
        if now <= run.deadline
    )
    tolerance = compute_tolerance(LOOK_INTERVAL)
    beats = {SENSOR: Heartbeat(watch.looked_at, watch.looked_at, tolerance)} if watch else {}
    beats |= {name: beat for name, beat in stored.heartbeats.items() if name == WATCHDOG}
    since = {key: at for key, at in stored.watched_since.items() if is_asset_key(key)}
    return Assessment(project, now, Snapshot(records, runs, since, beats), findings, due, True)


def _make_record(asset: Asset) -> TableRecord | None:
    if (at := asset.watched.built_at) is None:
        return None
    built = Outcome(asset.key, Status.PUBLISHED, at, version=1, data_at=at)
    return TableRecord(built, "", at, built)


def _find_due(asset: Asset, record: TableRecord | None, watched_since: datetime) -> Due | None:
    """Find the first deadline that is not met. With none, the first audit is still due in time."""
    watched, deadline = asset.watched, asset.watched.deadline
    audited_at = record.good.at if record and record.good else None
    built_at = max(filter(None, (watched.built_at, audited_at)), default=None)
    if deadline is None:
        limit = asset.freshness.arrival.error_after or asset.freshness.event.error_after
        return (
            Due(watched_since + limit, True, "its error_after") if limit and not built_at else None
        )

    by = "its freshness policy's deadline" if deadline.is_policy else "its deadline"
    start = built_at or watched_since
    awaited_since = watched.awaited[1] if watched.awaited else None
    if awaited_since and not built_at:
        awaited_since = max(awaited_since, watched_since)
    if deadline.window:
        return Due(min(start, awaited_since or start) + deadline.window, True, by)
    assert deadline.calendar is not None
    if watched.has_time_partitions:  # A backfill of old partitions does not bring the new one.
        moments = moments_after(deadline.calendar, awaited_since) if awaited_since else iter(())
        return next((Due(at, True, by) for at in moments), None)
    for at in moments_after(deadline.calendar, start):
        opens = at - deadline.lead if deadline.lead else find_earliest(deadline.calendar, at)
        if built_at is None or built_at < opens:
            return Due(at, True, by)
    return None


def _check_asset(
    project: AssetProject, asset: Asset, record: TableRecord | None, due: Due | None, now: datetime
) -> Iterator[Finding]:
    watched, zone = asset.watched, project.timezone
    good = record.good if record else None
    yield from _report_faults(asset, now)
    if good is None and (watched.deadline or not watched.is_external):
        never = "passed its audit" if asset.is_audited else "been materialized"
        yield Finding(FindingKind.NEVER_BUILT, f"It has never {never}.", None, _START_IT)
    if record and good and asset.is_audited:
        yield from (replace(f, advice=_START_IT) for f in check_age(project, asset, good, now))
        yield from check_warnings(record, now)

    limit = watched.deadline.warn_window if watched.deadline else None
    if due and now > due.at:
        what = f"Partition {watched.awaited[0]} was not" if watched.awaited else "Not"
        last = f"last materialized {local_time(good.at, zone)}" if good else "never materialized"
        message = f"{what} materialized by {due.by}, {local_time(due.at, zone)}; {last}."
        yield Finding(FindingKind.MISSED, message, due.at, _START_IT)
    elif good and limit and now > good.at + limit:
        message = f"It was last materialized over {span(limit)} ago, its policy's warn_window."
        yield Finding(FindingKind.AGING, message, good.at + limit, _START_IT, ARRIVAL, True)
    if not (watched.deadline or asset.is_audited or watched.is_external):
        yield Finding(FindingKind.UNEVALUATED, NO_DEADLINE, None, is_warning=True)
    if project.watch and project.is_unwatched(now) and asset.key in project.watch.assets:
        at = project.watch.looked_at
        message = f"What happened to it in Dagster since {local_time(at, zone)} is not known."
        yield Finding(FindingKind.BEHIND, message, at, is_warning=asset.is_audited)


def _report_faults(asset: Asset, now: datetime) -> Iterator[Finding]:
    due = [fault for fault in asset.faults if fault.since <= now or fault.kind != "unfinished"]
    for fault in sorted(due, key=lambda fault: list(_FAULT_KINDS).index(fault.kind)):
        yield Finding(
            _FAULT_KINDS[fault.kind],
            f"Partition {fault.partition}: {fault.message}" if fault.partition else fault.message,
            fault.since,
            fault.advice or MATERIALIZE,
            f"{fault.check or fault.kind} {fault.partition}".strip(),
            is_warning=fault.kind == "warned",
        )
