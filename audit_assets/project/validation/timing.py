"""Finds freshness limits and deadlines that the project's own settings could never meet.

Calendars are compared by the wall clock over fixed years, so a project that loads today also loads
tomorrow, and the long day of a daylight-saving change refuses nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache
from itertools import islice, pairwise

from audit_assets.errors import Origin, Problem
from audit_assets.project.model import calendars
from audit_assets.project.model.calendars import DAY, span
from audit_assets.project.model.dbt import SOURCE_LAYER, DbtModel
from audit_assets.project.model.tables import Calendar, Project, Table
from audit_assets.project.validation.consistency import origin_of
from audit_assets.sql.time_zones import load_zone

_FIRST_DAY = date(2026, 1, 1)
_DAYS = 2 * 365 + 1
_DEADLINES_TRIED = 400


def find_impossible_limits(project: Project) -> list[Problem]:
    """Return one problem for each limit that cannot be met, however many tables inherit it."""
    found: dict[tuple[Origin, str], list[str]] = {}
    for table in project.tables.values():
        if isinstance(table, DbtModel) and table.layer == SOURCE_LAYER:
            continue  # dbt's limits were not written for this project's schedule.
        for setting, message in _check_limits(project, table):
            found.setdefault((origin_of(table, setting), message), []).append(table.key)
    return [
        Problem(origin, f"{keys[0]}{f' and {len(keys) - 1} more' if keys[1:] else ''}: {message}")
        for (origin, message), keys in found.items()
    ]


def _check_limits(project: Project, table: Table) -> Iterator[tuple[str, str]]:
    schedule = project.schedule
    ages = (table.freshness.arrival, table.freshness.event)
    limits = [("error_after", age.error_after) for age in ages if age.error_after]
    limits += [("warn_after", age.warn_after) for age in ages if age.warn_after]
    if schedule and limits and not project.run_on_arrival:
        expected = _trim_holidays(calendars.feeding_calendars(project, table), schedule)
        wait = _longest_wait(schedule, expected)
        for name, limit in [(name, limit) for name, limit in limits if limit < wait][:1]:
            yield (
                "freshness",
                f'freshness has {name} {span(limit)}, but the schedule "{schedule.cron}" leaves up '
                f"to {span(wait)} between runs. Run more often, allow more than {span(wait)}, or "
                "say on which days the source is expected.",
            )
    if schedule and table.deadline and (unmet := _find_unmet(table.deadline, schedule)):
        yield (
            "deadline",
            f'the deadline "{table.deadline.cron}" needs a run between {unmet[0]:%a %d %b %H:%M} '
            f'and {unmet[1]:%a %d %b %H:%M}, and the schedule "{schedule.cron}" has none. '
            "Run more often, or set a rarer deadline.",
        )
    intervals = [(limit, "freshness", f"freshness has {name}") for name, limit in limits]
    if table.deadline:
        intervals.append((shortest_gap(table.deadline.cron), "deadline", "a deadline comes every"))
    if intervals and project.monitor_interval * 2 > min(intervals)[0]:
        shortest, setting, what = min(intervals)
        yield (
            setting,
            f"{what} {span(shortest)}, but monitor_interval is {span(project.monitor_interval)}, "
            f"and the monitor must look twice in that time. Set monitor_interval to "
            f"{span(shortest / 2)} or less.",
        )


def _trim_holidays(given: frozenset[Calendar], schedule: Calendar) -> frozenset[Calendar]:
    """Drop holidays, which are slow to load, unless the schedule skips holidays too."""
    if schedule.holidays:
        return given
    return frozenset(replace(calendar, holidays=None) for calendar in given)


@cache
def _since_midnight(cron: str) -> tuple[timedelta, ...]:
    return tuple(timedelta(hours=t.hour, minutes=t.minute) for t in calendars.times_of_day(cron))


@cache
def shortest_gap(cron: str) -> timedelta:
    """Return the shortest time between two of its moments, and at most a day."""
    times = _since_midnight(cron)
    return min(later - earlier for earlier, later in pairwise([*times, times[0] + DAY]))


def longest_gap(calendar: Calendar) -> timedelta:
    return _longest_wait(calendar, frozenset())


@cache
def _longest_wait(schedule: Calendar, expected: frozenset[Calendar]) -> timedelta:
    """Return the most that data can age between two scheduled runs."""
    times = _since_midnight(schedule.cron)
    within_a_day = max((later - earlier for earlier, later in pairwise(times)), default=timedelta())
    longest = waited = timedelta()
    for day in (_FIRST_DAY + offset * DAY for offset in range(_DAYS)):
        weight = int(calendars.is_counted_day(expected, day))
        if calendars.is_expected(schedule, day):
            longest = max(longest, waited + times[0] * weight, within_a_day * weight)
            waited = (DAY - times[-1]) * weight
        else:
            waited += DAY * weight
    return max(longest, waited)


@cache
def _find_unmet(deadline: Calendar, schedule: Calendar) -> tuple[datetime, datetime] | None:
    """Find two deadlines in a row with no run that starts after the first and up to the second."""
    (deadline,) = _trim_holidays(frozenset([deadline]), schedule)
    zone = load_zone(deadline.timezone)
    start = datetime.combine(_FIRST_DAY, datetime.min.time(), zone)
    # A week of them at least, or a deadline in every minute would hide an idle weekend.
    per_day = len(calendars.times_of_day(deadline.cron))
    tried = max(_DEADLINES_TRIED, 8 * per_day)
    if schedule.holidays is None and len(calendars.times_of_day(schedule.cron)) > 24:
        tried = min(tried, 32 * per_day)  # A dense one is slow to walk.
    runs, run = calendars.moments_after(schedule, start), start
    for earlier, later in pairwise(islice(calendars.moments_after(deadline, start), tried)):
        if later - start > _DAYS * DAY:
            break
        while run <= earlier:
            run = next(runs, later + DAY)
        if run > later:
            return earlier.astimezone(zone), later.astimezone(zone)
    return None
