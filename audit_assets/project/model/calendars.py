"""Cron expressions, holidays and expected days: the one place that says when something is due.

Daylight-saving changes follow Dagster's scheduler, so that schedule, sensor and watchdog agree: a
skipped time moves to the end of the gap, and a repeated time is the later of the two. Expressions
that fire in every hour simply follow the clock.
"""

from calendar import monthrange
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from itertools import groupby

from cronsim import CronSim, CronSimError

from audit_assets.project.model.tables import Calendar, Project, Source, Table, WatchedTable
from audit_assets.sql.time_zones import load_zone

DAY = timedelta(days=1)
SEARCH_DAYS = 366 * 8
"""Long enough to find the next 29 February."""

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EXAMPLE = 'Write minute, hour, day, month and weekday, as in "0 6 * * 1-5".'
# Optional by law, but Brazil's shops and carriers close.
_BRAZIL_ALSO = ("Carnival", "Corpus Christi")


def _spell_out(cron: str) -> str:
    """Return the expression with single spaces, and a nickname such as `@daily` spelled out."""
    return _NICKNAMES.get(cron.strip().lower(), " ".join(cron.split()))


def normalize_cron(cron: str) -> str:
    """Write the expression in plain lists and ranges, which Dagster reads as this module does.

    Dagster gives other meanings to forms such as `1-1` and `1/2`.
    """
    parsed = _parse_cron(cron)
    longest = max(monthrange(2000, month)[1] for month in parsed.months)
    days = {day for day in parsed.days if day <= longest}
    weekdays = {day % 7 for day in parsed.weekdays if isinstance(day, int)}
    nths = {(day[0] % 7, day[1]) for day in parsed.weekdays if isinstance(day, tuple)}
    is_every_day = days >= set(range(1, longest + 1))
    day = "*" if is_every_day else _write_field(days - {CronSim.LAST}, range(1, 32))
    if CronSim.LAST in days and not is_every_day:
        day = f"{day},L".lstrip(",")
    weekday = _write_field(weekdays, range(7))
    if nths and weekday != "*":  # Dagster takes no list that has days with and without a `#`.
        nths |= {(number, nth) for number in weekdays for nth in range(1, 6)}
        weekday = ",".join(f"{number}#{nth}" for number, nth in sorted(nths))
    if not parsed.day_and and "*" in (day, weekday):  # Either field is enough for a day.
        day = weekday = "*"
    month = _write_field(parsed.months, range(1, 13))
    if (day, month) == ("29", "2"):  # Dagster's shortcut for this spelling can miss the day.
        month = "feb"
    clock = _write_field(parsed.minutes, range(60)), _write_field(parsed.hours, range(24))
    return " ".join((*clock, day or "*", month, weekday))


def _write_field(values: set[int], whole: range) -> str:
    ordered = sorted(values)
    if ordered == list(whole):
        return "*"
    if (
        len(ordered) > 2
        and ordered == list(whole[:: ordered[1] - ordered[0]])
        and len(whole) in (24, 60)
    ):
        return f"*/{ordered[1]}"
    runs = (
        [value for _, value in run] for _, run in groupby(enumerate(ordered), lambda p: p[1] - p[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if run[2:] else ",".join(map(str, run)) for run in runs)


def find_cron_problem(cron: str) -> str | None:
    """Return a sentence on why the expression cannot be used, or None if it can."""
    fields = _spell_out(cron).upper().split()
    if len(fields) != 5:
        return f'"{cron}" has {len(fields)} fields, and a cron expression has 5. {_EXAMPLE}'
    try:
        _parse_cron(cron)
    except CronSimError as error:
        return f'"{cron}" is not a cron expression: {str(error).lower()}. {_EXAMPLE}'
    day, weekday = fields[2], fields[4]
    if "W" in day or "L" in weekday:
        return f'"{cron}" uses W, or L as a weekday, which the scheduler lacks. List the days.'
    stepped = any(field.startswith("*") and field != "*" for field in (day, weekday))
    if "*" not in (day, weekday) and (stepped or "#" in weekday):
        return f'"{cron}" limits both day and weekday, in a way that crons disagree on. Limit one.'
    return None


def find_holidays_problem(code: str) -> str | None:
    """Return a sentence on why there is no such holiday calendar, or None if there is."""
    from holidays import country_holidays
    from holidays.registry import EntityLoader

    country, dash, subdivision = code.upper().partition("-")
    if country not in set(EntityLoader.get_country_codes()) or (dash and not subdivision):
        return f'"{code}" is not a holiday calendar. Give a country code, as in BR, US or BR-SP.'
    subdivisions = country_holidays(country).subdivisions
    if subdivision and subdivision not in _list_subdivisions(country):
        choice = f", alone or with one of: {', '.join(subdivisions)}" if subdivisions else ""
        return f'"{code}" is not a holiday calendar. Use {country}{choice}.'
    return None


@cache
def _list_subdivisions(country: str) -> Mapping[str, str]:
    """Give the library's spelling of each subdivision and alias, by its name in upper case."""
    from holidays import country_holidays

    known = country_holidays(country)
    return {name.upper(): name for name in (*known.subdivisions_aliases, *known.subdivisions)}


def holiday_name(code: str | None, day: date) -> str | None:
    return _load_holidays(code.upper(), day.year).get(day) if code else None


@cache
def _load_holidays(code: str, year: int) -> Mapping[date, str]:
    from holidays import country_holidays

    country, _, subdivision = code.partition("-")
    region = _list_subdivisions(country)[subdivision] if subdivision else None
    days = dict(country_holidays(country, region, years=year, language="en_US"))
    if country in ("BR", "BRA"):
        optional = country_holidays(country, years=year, language="en_US", categories=("optional",))
        days = {day: name for day, name in optional.items() if name in _BRAZIL_ALSO} | days
    return days


@cache
def _parse_cron(cron: str) -> CronSim:
    return CronSim(_spell_out(cron), datetime(2000, 1, 1, tzinfo=UTC))


def is_expected(calendar: Calendar | None, day: date) -> bool:
    """Whether the calendar has a moment on this day. With no calendar, every day is expected."""
    if calendar is None:
        return True
    cron = _parse_cron(calendar.cron)
    matches = day.month in cron.months and cron.match_day(day)
    return matches and holiday_name(calendar.holidays, day) is None


@cache
def times_of_day(cron: str) -> tuple[time, ...]:
    parsed = _parse_cron(cron)
    return tuple(time(h, m) for h in sorted(parsed.hours) for m in sorted(parsed.minutes))


@lru_cache(maxsize=256)
def _moments_on(calendar: Calendar, day: date) -> tuple[datetime, ...]:
    if not is_expected(calendar, day):
        return ()
    zone = load_zone(calendar.timezone)
    every_hour = len(_parse_cron(calendar.cron).hours) == 24
    moments: set[datetime] = set()
    for clock in times_of_day(calendar.cron):
        local = datetime.combine(day, clock, zone)
        first, second = local.astimezone(UTC), local.replace(fold=1).astimezone(UTC)
        if first <= second:
            moments.update((first, second) if every_hour else (second,))
        elif not every_hour:  # The clock skips this time.
            while second.astimezone(zone).utcoffset() == local.utcoffset():
                second += timedelta(minutes=1)
            moments.add(second)
    return tuple(sorted(moments))


def moments_after(calendar: Calendar, start: datetime) -> Iterator[datetime]:
    """Yield the calendar's moments later than `start`, in UTC, earliest first."""
    first = start.astimezone(load_zone(calendar.timezone)).date()
    for offset in range(SEARCH_DAYS):
        yield from (at for at in _moments_on(calendar, first + offset * DAY) if at > start)


def moments_until(calendar: Calendar, end: datetime) -> Iterator[datetime]:
    """Yield the calendar's moments up to and including `end`, in UTC, latest first."""
    last = end.astimezone(load_zone(calendar.timezone)).date()
    for offset in range(SEARCH_DAYS):
        yield from (at for at in reversed(_moments_on(calendar, last - offset * DAY)) if at <= end)


def feeding_calendars(project: Project, table: Table) -> frozenset[Calendar]:
    """Return the calendars on whose days new data can reach the table. Empty means every day.

    An optional source may never be connected, so it decides only if there is no other.
    """
    sources, waiting = [], [table]
    seen: set[str] = set()
    while waiting:
        current = waiting.pop()
        if isinstance(current, Source | WatchedTable):
            sources.append(current)
        waiting.extend(project.tables[key] for key in current.inputs if key not in seen)
        seen.update(current.inputs)
    calendars = [source.expected for source in sources if not source.optional]
    calendars = calendars or [source.expected for source in sources]
    return frozenset() if None in calendars else frozenset(filter(None, calendars))


def is_counted_day(calendars: frozenset[Calendar], day: date) -> bool:
    """Whether data grows older on this day."""
    return not calendars or any(is_expected(calendar, day) for calendar in calendars)


def add_counted_time(calendars: frozenset[Calendar], start: datetime, age: timedelta) -> datetime:
    """Return the moment at which data from `start` reaches `age`, counting only expected days."""
    at = start.astimezone(UTC)
    if not calendars:
        return at + age
    zone = load_zone(min(calendar.timezone for calendar in calendars))
    day = at.astimezone(zone).date()
    for _ in range(SEARCH_DAYS * 4):
        midnight = datetime.combine(day + DAY, time(), zone).astimezone(UTC)
        if is_counted_day(calendars, day):
            if age < midnight - at:
                break
            age -= midnight - at
        at, day = midnight, day + DAY
    return at + age


def span(duration: timedelta) -> str:
    """Format a duration as people write it: 45s, 30m, 26h, 2h 30m, 3d 4h."""
    seconds = max(0, int(duration.total_seconds()))
    units = [("d", 86400)] * (seconds >= 3 * 86400) + [("h", 3600), ("m", 60), ("s", 1)]
    parts: list[str] = []
    for name, size in units:
        count, seconds = divmod(seconds, size)
        if count or parts:
            parts.append(f"{count}{name}" if count else "")
    return " ".join(filter(None, parts[:2])) or "0s"


def local_time(at: datetime, timezone: str) -> str:
    """Format a moment in the time zone, as messages show it."""
    return at.astimezone(load_zone(timezone)).strftime("%Y-%m-%d %H:%M %Z")
