"""Converts local times to instants, by DuckDB's time zone rules in Python and in SQL."""

import re
from datetime import UTC, datetime, time, timedelta
from functools import cache, lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from audit_assets.ingest.values.cells import BadValueError
from audit_assets.sql.time_zones import Zone, is_known_zone, load_zone

_FIRST_DAY = datetime(1970, 1, 1)  # noqa: DTZ001 (a local time)
_PERIOD = timedelta(days=4)
"""Shorter than any offset has lasted since 1970, so one that ends as it began had no change."""
_PERIODS = 75 * 365 // _PERIOD.days
_MICROSECOND = timedelta(microseconds=1)
UTC_NAMES = frozenset(("UTC", "Etc/UTC"))
_DROPPED_HOURS = {"AMT": -4, "AMST": -3, "ACT": -5, "FNT": -2, "ART": -3, "COT": -5, "PET": -5}
"""Abbreviations that programs still print, although the zone database now has numbers for them."""
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_ZONE_IN_HEADING = re.compile(
    r"(?<![a-z])(?:(brt)|utc|gmt)(?![a-z])(?: ?([-+−]) ?([0-9]{1,2})(?::?([0-9]{2}))?(?![0-9]))?"
)
_PLACE_IN_HEADING = re.compile(r"[A-Z][A-Za-z]+(?:/[A-Z][A-Za-z_-]+)+")
_BRACKETED = re.compile(r"[(\[]([A-Z]{3,4})[)\]]")
_ABBREVIATED_HOURS = {
    **{"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4},
    **{"BRST": -2, "BST": 1, "CET": 1, "CEST": 2, **_DROPPED_HOURS},
}
"""Some have other meanings too. A wrong one can only refuse a file, and never shifts a time."""
_SEASONS = [datetime(2025, month, 1) for month in (1, 7)]  # noqa: DTZ001 (local times)


class ZoneHint(NamedTuple):
    """What a file itself says of the zone of one column's times."""

    origin: str
    """The subject of a sentence, such as `its heading`."""
    minutes: int | None
    """The offset from UTC. None if the times may be in UTC, or local."""
    place: str | None = None
    """The zone, if it is named as in the zone database."""

    def agrees_with(self, zone: str) -> bool:
        """Whether reading the times in this zone is what the file asks for."""
        if self.place:
            return _list_offsets(self.place) == _list_offsets(zone)
        offsets = set(_list_offsets(zone))
        return self.minutes in offsets if self.minutes else offsets == {0}

    def describe_conflict(self, zone: str) -> str:
        if self.place:
            return f"would be read in {zone}, but {self.origin} says {self.place}"
        if self.minutes is None:
            return f"is stored as {self.origin}, which may be in UTC or in {zone}"
        hours, minutes = divmod(abs(self.minutes), 60)
        offset = f"{'-' if self.minutes < 0 else '+'}{hours:02}:{minutes:02}" * bool(self.minutes)
        return f"would be read in {zone}, but {self.origin} says UTC{offset}"


@lru_cache(maxsize=4096)
def find_heading_zone(heading: str) -> ZoneHint | None:
    """Find the zone in a heading such as `Created (UTC)`, `createdAtUtc` or `Hora GMT-3`."""
    if not (match := _ZONE_IN_HEADING.search(_WORD_START.sub(" ", heading).lower())):
        return _find_named_zone(heading)
    brt, sign, hours, minutes = match.groups("")
    offset = (int(hours or 0) * 60 + int(minutes or 0)) * (1 if sign == "+" else -1)
    return ZoneHint("its heading", -180 if brt else offset)


def _find_named_zone(heading: str) -> ZoneHint | None:
    """Find the zone in a heading such as `Data (America/Manaus)` or `Date (PST)`."""
    if place := next(filter(is_known_zone, _PLACE_IN_HEADING.findall(heading)), None):
        return ZoneHint("its heading", None, place)
    hours = next(filter(None, map(_ABBREVIATED_HOURS.get, _BRACKETED.findall(heading))), None)
    return ZoneHint("its heading", hours * 60) if hours else None


def _list_offsets(zone: str) -> list[int]:
    """List a zone's offsets in winter and in summer, in minutes."""
    return [_offsets(day, load_zone(zone))[0] // timedelta(minutes=1) for day in _SEASONS]


def find_named_offset(local: datetime, abbreviation: str, zone: str) -> timedelta:
    """The offset of a time such as `3:48 PDT`, if the zone's clocks had that name then."""
    info = load_zone(zone)
    first, second = _offsets(local, info)
    for fold, offset in enumerate((first, second) if first >= second else ()):
        hours = offset / timedelta(hours=1)
        name = info.tzname(local.replace(fold=fold))
        if name == abbreviation or _DROPPED_HOURS.get(abbreviation) == hours:
            return offset
    raise BadValueError(
        f"says {abbreviation}, which was not then the time in {zone}"
        " (set format.timezone to the zone that it stands for)"
    )


def find_offset(local: datetime, zone: str) -> tuple[timedelta, bool]:
    """The zone's offset at a local time, and whether its clocks showed that time twice."""
    first, second = _offsets(local, load_zone(zone))
    # Where clocks jump at midnight, 00:00 still means the start of that day.
    if first < second and local.time() != time():
        raise BadValueError(
            f"never happened in {zone}, whose clocks skipped it (format.timezone names the zone)"
        )
    return first, first > second


def utc_micros_sql(local: str, zone: str) -> str:
    """SQL for a local timestamp's instant. Null near a change of clocks, and in far years."""
    if zone in UTC_NAMES:
        return f"epoch_us({local})"
    period = f"greatest(epoch_us({local}) // {_PERIOD // _MICROSECOND}, 0)"
    return f"(epoch_us({local}) - {_offsets_sql(zone)}[{period}])"


@cache
def _offsets_sql(zone: str) -> str:
    info = load_zone(zone)
    edges = [_offsets(_FIRST_DAY + _PERIOD * number, info) for number in range(1, _PERIODS)]
    offsets = (
        str(start[0] // _MICROSECOND) if start == end and start[0] == start[1] else "null"
        for start, end in pairwise(edges)
    )
    runs = (f"repeat('{offset},', {len(list(run))})" for offset, run in groupby(offsets))
    return f"cast(concat('[', {', '.join(runs)}, 'null]') as bigint[])"


def _offsets(local: datetime, zone: Zone) -> tuple[timedelta, timedelta]:
    none = UTC.utcoffset(None)
    return zone.utcoffset(local) or none, zone.utcoffset(local.replace(fold=1)) or none
