"""Gives Python the time zone rules of DuckDB, which groups instants into days by them.

The system's own rules may be older or newer. A time read by one set and grouped by another would
come out an hour off, and perhaps on another day.
"""

import struct
from bisect import bisect_right
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache
from io import BytesIO
from itertools import pairwise
from typing import Self
from zoneinfo import ZoneInfo

from audit_assets.sql.quoting import literal
from audit_assets.sql.syntax import ask_duckdb

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()
_FIRST_DAY, _LAST_DAY = 2 - _EPOCH_DAY, date.max.toordinal() - 2 - _EPOCH_DAY
_DAY = 86_400
_STEPS = (4 * _DAY, 4800, 60, 1)
"""Changes of clocks are searched for at each step in turn. No offset has lasted less than four
days, and each step divides the one before."""
_ERA = 2048 * _STEPS[0]
"""The rules are fetched for about 22 years at a time."""


class Zone(tzinfo):
    """A named zone. Skipped and repeated times follow `fold`, as they do in `zoneinfo`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return load_zone, (self.name,)

    def find_offset(self, instant: int) -> int:
        """Find the offset from UTC at an instant. Both are in seconds."""
        changes, offsets = _fetch_rules(self.name, instant // _ERA)
        return offsets[bisect_right(changes, instant)]

    def utcoffset(self, local: datetime | None) -> timedelta | None:
        if local is None:
            return None
        clock = _count_seconds(local)
        before, after = self.find_offset(clock - _DAY), self.find_offset(clock + _DAY)
        if before == after:
            return timedelta(seconds=before)
        possible = [o for o in (before, after) if self.find_offset(clock - o) == o]
        return timedelta(seconds=(possible or (before, after))[-1 if local.fold else 0])

    def fromutc(self, utc: datetime) -> datetime:
        offset = timedelta(seconds=self.find_offset(_count_seconds(utc)))
        local = utc + offset
        return local if self.utcoffset(local) == offset else local.replace(fold=1)

    def dst(self, local: datetime | None) -> None:
        return None

    def tzname(self, local: datetime | None) -> str | None:
        """Give the system's abbreviation, unless that stands for another offset."""
        if local is None or (offset := self.utcoffset(local)) is None:
            return None
        known = local.replace(tzinfo=ZoneInfo(self.name))
        return known.tzname() if known.utcoffset() == offset else timezone(offset).tzname(None)


@cache
def load_zone(name: str) -> Zone:
    return Zone(name)


def is_known_zone(name: str) -> bool:
    if name == "UTC":
        return True
    import duckdb

    try:
        load_zone(name).find_offset(0)
    except duckdb.Error:
        return False
    return True


def choose_frame_zone(name: str, days: Collection[int]) -> ZoneInfo:
    """Give a `ZoneInfo`, which pandas needs, with DuckDB's rules on these days since 1970."""
    ours, system = load_zone(name), ZoneInfo(name)
    for start in (day * _DAY for day in days if _FIRST_DAY < day < _LAST_DAY):
        step = _DAY if ours.find_offset(start) == ours.find_offset(start + _DAY) else 900
        for instant in range(start, start + _DAY + 1, step):
            offset = (_EPOCH + timedelta(seconds=instant)).astimezone(system).utcoffset()
            if offset != timedelta(seconds=ours.find_offset(instant)):
                eras = {*range(5), *(day * _DAY // _ERA for day in days)}
                return _FrameZone.build(name, tuple(sorted(eras)))
    return system


class _FrameZone(ZoneInfo):
    """DuckDB's rules for some eras, read from the file format of RFC 8536."""

    _eras: tuple[int, ...]

    @classmethod
    def build(cls, name: str, eras: tuple[int, ...]) -> Self:
        starts, offsets = [], []
        for era in eras:
            changes, around = _fetch_rules(name, era)
            starts += [era * _ERA, *changes]
            offsets += around
        kinds = list(dict.fromkeys(offsets))
        header = struct.Struct(">5s15x6l")
        parts = [
            header.pack(b"TZif2", 0, 0, 0, 0, 0, 0),
            header.pack(b"TZif2", 0, 0, 0, len(starts), len(kinds), 1),
            struct.pack(f">{len(starts)}q", *starts),
            bytes(map(kinds.index, offsets)),
            *(struct.pack(">lbb", offset, 0, 0) for offset in kinds),
            b"\0\n\n",
        ]
        zone = cls.from_file(BytesIO(b"".join(parts)), key=name)
        zone._eras = eras
        return zone

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return _FrameZone.build, (self.key, self._eras)


def _count_seconds(clock: datetime) -> int:
    days = clock.toordinal() - _EPOCH_DAY
    return days * _DAY + clock.hour * 3600 + clock.minute * 60 + clock.second


@cache
def _fetch_rules(name: str, era: int) -> tuple[list[int], list[int]]:
    """Give the instants at which the offset changes in an era, and the offsets around them."""
    if name == "UTC":
        return [], [0]
    starts, offsets = [era * _ERA], []
    for span, step in pairwise((_ERA, *_STEPS)):
        found = ask_duckdb(
            f"select start + part as instant, epoch_us(timezone({literal(name)}, "
            "make_timestamptz(instant * 1000000))) // 1000000 - instant "
            f"from unnest({starts}) as a (start), range(0, {span + 1}, {step}) as b (part) "
            "order by instant"
        )
        changes = [(at, after) for (at, before), (_, after) in pairwise(found) if before != after]
        starts, offsets = [at for at, _ in changes], [found[0][1], *(o for _, o in changes)]
        if not starts:
            break
    return [start + 1 for start in starts], offsets
