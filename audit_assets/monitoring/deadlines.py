"""Works out when each table is next due, and which heartbeats have stopped."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice

from audit_assets.project.model.calendars import (
    DAY,
    add_counted_time,
    feeding_calendars,
    moments_after,
    moments_until,
)
from audit_assets.project.model.tables import Calendar, Project
from audit_assets.state.clock import find_horizon
from audit_assets.state.journal_records import Heartbeat, Snapshot

DAEMON = "daemon"
DAEMON_EXPECTED = "daemon_expected"
"""Stored once, as a heartbeat, by a watchdog that is told to expect a daemon."""
DAEMON_START = timedelta(minutes=2)
WATCHDOG = "watchdog"
MISSING_SENSOR = "missing_materializations"
RUNS_SENSOR = "run_deadlines"
RUN_POLL_INTERVAL = timedelta(seconds=5)
_INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True)
class Due:
    at: datetime
    is_declared: bool
    """False if the table has no deadline, and is due because the schedule should have run."""
    by: str = "its deadline"


def find_next_due(project: Project, snapshot: Snapshot) -> dict[str, Due]:
    """Find, for each table, the first deadline that its last build does not meet.

    A table never built counts from when it was first watched. One without a deadline is due a
    `run_deadline` after each scheduled run, unless a deadline downstream already speaks for it.
    With no schedule either, its first build is due when data from that at would be stale.

    Until a daemon has been seen, runs come from someone's own cron at hours of their choosing. So
    the schedule then says how often a build is due, but not when.
    """
    keeps_hours = DAEMON in snapshot.heartbeats
    declared = [key for key, table in project.tables.items() if table.deadline]
    spoken_for = set(project.ancestors(*declared))
    found = {}
    for key, table in project.tables.items():
        state = snapshot.tables.get(key)
        built_at = state.good.at if state and state.good else None
        start = built_at or snapshot.watched_since.get(key)
        if start is None:
            continue
        if table.deadline:
            for deadline in moments_after(table.deadline, start):
                opens, due = _find_window(
                    table.deadline, project.schedule, project.run_deadline, deadline
                )
                if not keeps_hours:
                    opens = min(opens, find_earliest(table.deadline, deadline))
                if built_at is None or built_at < opens:
                    found[key] = Due(due, is_declared=True)
                    break
        elif project.schedule and key not in spoken_for:
            for tick in islice(moments_after(project.schedule, start), 1):
                if built_at and not keeps_hours:
                    tick += built_at - next(moments_until(project.schedule, built_at), built_at)
                found[key] = Due(tick + project.run_deadline, False, "the end of the scheduled run")
        elif built_at is None and key not in spoken_for:
            ages = (table.freshness.arrival, table.freshness.event)
            if limit := min(filter(None, (age.error_after for age in ages)), default=None):
                due = add_counted_time(feeding_calendars(project, table), start, limit)
                found[key] = Due(due, False, "its error_after")
    return found


def _find_previous(calendar: Calendar, at: datetime) -> datetime:
    return next(moments_until(calendar, at - _INSTANT), at - DAY)


@lru_cache(maxsize=256)
def find_earliest(calendar: Calendar, deadline: datetime) -> datetime:
    """Find the previous deadline, at most a day back, so Friday's repair is not Monday's build."""
    return max(_find_previous(calendar, deadline), deadline - DAY)


@lru_cache(maxsize=256)
def _find_window(
    calendar: Calendar, schedule: Calendar | None, run_takes: timedelta, deadline: datetime
) -> tuple[datetime, datetime]:
    """Find from when a build counts toward this deadline, and when the deadline is missed."""
    floor = find_earliest(calendar, deadline)
    if schedule is None:
        return floor, deadline
    if next(moments_after(schedule, floor), None) == deadline and deadline - floor > run_takes:
        # Due the at its only run starts, so that run is given its time.
        return deadline - run_takes, deadline + run_takes
    first = next(moments_after(schedule, floor - _INSTANT), deadline)
    if first < deadline:
        return first, deadline
    return max(_find_previous(calendar, deadline), _find_previous(schedule, deadline)), deadline


def compute_tolerance(interval: timedelta) -> timedelta:
    """Return how long something that beats at this interval may be silent. A tick may take 60 s."""
    return 2 * interval + timedelta(seconds=60)


def find_stopped(
    heartbeats: Mapping[str, Heartbeat], monitor_interval: timedelta, now: datetime
) -> dict[str, datetime]:
    """Find the daemon, or else each sensor, that has stopped, with its last heartbeat.

    The daemon beats when a tick begins, and a sensor when its check has ended. So a sensor that
    crashes on every tick is told from a dead daemon, even if it has never worked.
    """
    daemon = heartbeats.get(DAEMON)
    if daemon is None:
        expected = heartbeats.get(DAEMON_EXPECTED)
        return {DAEMON: expected.at} if expected and now - expected.at > expected.tolerance else {}
    # A live daemon would have overwritten a heartbeat that a wrong clock left in the future.
    if now - daemon.at > daemon.tolerance or daemon.at > find_horizon(now):
        return {DAEMON: daemon.at}
    silent = {}
    for name, interval in ((MISSING_SENSOR, monitor_interval), (RUNS_SENSOR, RUN_POLL_INTERVAL)):
        beat = heartbeats.get(name)
        last = max(beat.at, daemon.since) if beat and beat.at <= find_horizon(now) else daemon.since
        if daemon.at - last > (beat.tolerance if beat else compute_tolerance(interval)):
            silent[name] = beat.at if beat else daemon.since
    return silent
