"""Converts local times to instants, by DuckDB's time zone rules in Python and in SQL."""

from datetime import UTC, datetime, time, timedelta
from functools import cache
from itertools import groupby, pairwise

from audit_assets.ingest.values.cells import BadValueError
from audit_assets.sql.time_zones import Zone, load_zone

_FIRST_DAY = datetime(1970, 1, 1)  # noqa: DTZ001 (a local time)
_PERIOD = timedelta(days=4)
"""Shorter than any offset has lasted since 1970, so one that ends as it began had no change."""
_PERIODS = 75 * 365 // _PERIOD.days
_MICROSECOND = timedelta(microseconds=1)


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
    if zone in ("UTC", "Etc/UTC"):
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
