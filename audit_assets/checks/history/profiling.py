"""The SQL that profiles rows, plain enough for every engine.

Only the rows given are read: no other table, and nothing that was loaded before.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

from audit_assets.checks.history.profile import Group, Magnitudes, Profile, merge_profiles
from audit_assets.checks.history.roles import Roles, is_temporal
from audit_assets.project.model.tables import Source, Table
from audit_assets.sql.quoting import literal, quote
from audit_assets.sql.time_zones import Zone, load_zone

Query = Callable[[str], Sequence[tuple[Any, ...]]]

DAY = 86_400
EPOCH = date(1970, 1, 1)
ROW_HASH_LENGTH = 8
"""Characters in the hash of one sampled row."""
MOST_GROUPS = 12
MOST_VALUES = 8
MOST_ROW_HASHES = 16
FEW_VALUES = 30
SAMPLE = 5_000
OLDEST_AGE = 60


def profile_batches(
    query: Query, relation: str, table: Table, roles: Roles, now: datetime
) -> dict[int, Profile]:
    """Give a profile for each `_batch_id` in `relation`, which also has `_batch_day`.

    A batch with no rows is not in the result: its profile is `Profile()`.
    """
    profiles = _profile_units(query, relation, 't."_batch_id"', roles)
    # A snapshot repeats its rows by design.
    is_changes = not (isinstance(table, Source) and table.extract == "snapshot")
    median_days = _query_median_days(query, relation, roles) if is_changes else {}
    row_hashes = _query_row_hashes(query, relation, roles) if is_changes else {}
    return {
        batch_id: replace(
            profile,
            median_day=median_days.get(batch_id),
            row_hashes=row_hashes.get(batch_id, ""),
            taken_at=int(now.timestamp()),
        )
        for batch_id, profile in profiles.items()
    }


def profile_days(
    query: Query, relation: str, column: str, roles: Roles, now: datetime, timezone: str
) -> dict[date, Profile]:
    """Give a profile for each day of `column`. Rows without a day are left out."""
    seconds = f"epoch(t.{quote(column)})"
    if "ZONE" in roles.types[column].upper() or "TZ" in roles.types[column].upper():
        ((first,),) = query(f"select min({seconds}) from {relation} as t")
        seconds += f" + {_write_utc_offset(seconds, load_zone(timezone), first, now)}"
    day = f"floor(({seconds}) / {DAY})"
    profiles = _profile_units(query, relation, day, roles)
    first_day, last_day = (date.min - EPOCH).days, (date.max - EPOCH).days
    return {
        EPOCH + timedelta(days=number): profile
        for number, profile in sorted(profiles.items())
        if first_day < number < last_day
    }


def _write_utc_offset(seconds: str, zone: Zone, first: float | None, now: datetime) -> str:
    """Write the zone's offset as a `case`, since engines disagree on `at time zone`."""

    def offset(at: int) -> int:
        return int((datetime.fromtimestamp(at, zone).utcoffset() or timedelta()).total_seconds())

    end = int(now.timestamp()) + 366 * DAY
    start = min(max(int(first or 0), 0), end) // DAY * DAY
    cases = []
    for week in range(start, end, 7 * DAY):
        if (before := offset(week)) != offset(week + 7 * DAY):
            change = next(at for at in range(week, end + 7 * DAY, 900) if offset(at) != before)
            cases.append(f"when {seconds} < {change} then {literal(before)}")
    last = literal(offset(end + 7 * DAY))
    return f"case {' '.join(cases)} else {last} end" if cases else last


def _normalize(value: object) -> str:
    return "" if value is None else str(value).strip().lower()[:40]


def _profile_units(query: Query, relation: str, unit: str, roles: Roles) -> dict[int, Profile]:
    mixes = _query_mixes(query, relation, unit, roles)
    group = f"t.{quote(roles.group)}" if roles.group else "0"
    inner = [f"{unit} as unit", f"{group} as grp"]
    outer = ["unit", "grp", "count(*)"]
    for index, column in enumerate(roles.watched):
        inner.append(f"t.{quote(column)} as c{index}")
        outer.append(f"count(c{index})")
    for index, column in enumerate(roles.numbers):
        number = f"cast(t.{quote(column)} as double)"
        # The upper bound keeps out infinity and NaN.
        is_usable = f"{number} <> 0 and abs({number}) < 1e300"
        inner.append(f"case when {is_usable} then ln(abs({number})) end as n{index}")
        positive = f"count(case when c{roles.watched.index(column)} > 0 then n{index} end)"
        outer += [f"count(n{index})", positive, f"sum(n{index})", f"sum(n{index} * n{index})"]
    outer += [f"epoch(max(c{roles.watched.index(column)}))" for column in roles.events]
    rows = query(
        f"select {', '.join(outer)} from (select {', '.join(inner)} from {relation} as t) as s "
        "where unit is not null group by unit, grp"
    )

    parts: dict[int, list[tuple[str, Profile]]] = defaultdict(list)
    for number, value, count, *rest in rows:
        values = iter(rest)
        nulls = {column: lack for column in roles.watched if (lack := count - next(values))}
        numbers = {
            column: Magnitudes(next(values), next(values), next(values) or 0.0, next(values) or 0.0)
            for column in roles.numbers
        }
        newest = {column: int(at) for column in roles.events if (at := next(values)) is not None}
        name = _normalize(value) if roles.group else ""
        part = Profile(count, roles.watched, {name: Group(count, nulls)}, numbers, newest=newest)
        parts[int(number)].append((name, part))
    return {number: _merge_groups(named, mixes.get(number, {})) for number, named in parts.items()}


def _merge_groups(parts: list[tuple[str, Profile]], mixes: dict[str, dict[str, int]]) -> Profile:
    """Make one profile from those of its groups, with rare groups pooled and sums rounded."""
    sizes: Counter[str] = Counter()
    for name, part in parts:
        sizes[name] += part.rows
    kept = sorted(sizes, key=lambda name: (-sizes[name], name))[:MOST_GROUPS]
    pooled = [p if name in kept else replace(p, groups={"": p.groups[name]}) for name, p in parts]
    whole = merge_profiles(pooled)
    numbers = {
        column: sums._replace(logs=round(sums.logs, 3), squares=round(sums.squares, 3))
        for column, sums in whole.numbers.items()
    }
    return replace(whole, numbers=numbers, mixes=mixes)


def _query_mixes(
    query: Query, relation: str, unit: str, roles: Roles
) -> dict[int, dict[str, dict[str, int]]]:
    columns = [*roles.categories, *_find_few_valued(query, relation, roles.texts)]
    if not columns:
        return {}
    counted = " union all ".join(
        f"select unit, {index} as col, cast(val as varchar) as val, count(*) as n "
        f"from (select {unit} as unit, t.{quote(column)} as val from {relation} as t) as s "
        "where unit is not null and val is not null group by unit, val"
        for index, column in enumerate(columns)
    )
    rows = query(
        "select unit, col, val, n from (select unit, col, val, n, "
        "row_number() over (partition by unit, col order by n desc, val) as place "
        f"from ({counted}) as c) as r where place <= {FEW_VALUES}"
    )
    counts: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for number, index, value, count in rows:
        counts[int(number), columns[index]][_normalize(value)] += count
    mixes: dict[int, dict[str, dict[str, int]]] = defaultdict(dict)
    for (number, column), values in sorted(counts.items()):
        commonest = sorted(values.items(), key=lambda item: (-item[1], item[0]))[:MOST_VALUES]
        # A text that occurs once may be a person's name, which has no place in a profile.
        fewest = 1 if column in roles.categories else 2
        mixes[number][column] = {value: count for value, count in commonest if count >= fewest}
    return mixes


def _find_few_valued(query: Query, relation: str, texts: Sequence[str]) -> list[str]:
    if not texts:
        return []
    names = [quote(column) for column in texts]
    (distinct,) = query(
        f"select {', '.join(f'count(distinct {name})' for name in names)} "
        f"from (select {', '.join(names)} from {relation} as t limit {SAMPLE}) as s"
    )
    return [column for column, count in zip(texts, distinct, strict=True) if count <= FEW_VALUES]


def _query_median_days(query: Query, relation: str, roles: Roles) -> dict[int, int]:
    if not roles.events:
        return {}
    times = [f"t.{quote(column)}" for column in roles.events]
    if len({roles.types[column] for column in roles.events}) > 1:
        latest = f"greatest({', '.join(f'epoch({time})' for time in times)})"
    else:  # one conversion a row, not one a column
        latest = f"epoch(greatest({', '.join(times)}))" if times[1:] else f"epoch({times[0]})"
    rows = query(
        'select batch, own, event_day, count(*) from (select t."_batch_id" as batch, '
        f't."_batch_day" as own, floor({latest} / {DAY}) as event_day from {relation} as t) as s '
        "group by batch, own, event_day"
    )
    days: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for batch, batch_day, day, count in rows:
        if day is not None and day >= 0:
            own = (batch_day - EPOCH).days
            days[batch].append((min(max(round(day), own - OLDEST_AGE), own + 2), count))
    median_days = {}
    for batch, counts in days.items():
        remaining = sum(count for _, count in counts) / 2
        for day, count in sorted(counts, reverse=True):
            remaining -= count
            if remaining <= 0:
                median_days[batch] = day
                break
    return median_days


def _query_row_hashes(query: Query, relation: str, roles: Roles) -> dict[int, str]:
    """Hash, for each last character of the key, the row with the greatest key.

    Hashing every row would cost more than loading it. These rows are the same whatever the order
    and spelling of the file, and with serial keys they are its newest.
    """
    if roles.key is None or not roles.watched:
        return {}

    def text(column: str) -> str:
        value = f"t.{quote(column)}"
        value = f"epoch({value})" if is_temporal(roles.types[column]) else value
        return f"cast({value} as varchar)"

    key = text(roles.key)
    content = " || '|' || ".join(f"coalesce({text(column)}, '')" for column in roles.watched)
    rows = query(
        f"select k.batch, min(md5({content})) from {relation} as t join "
        f'(select t."_batch_id" as batch, max({key}) as top from {relation} as t '
        f'group by t."_batch_id", right({key}, 1)) as k '
        f'on t."_batch_id" = k.batch and {key} = k.top group by k.batch, k.top'
    )
    hashes: dict[int, list[str]] = defaultdict(list)
    for batch, digest in rows:
        hashes[batch].append(digest[-ROW_HASH_LENGTH:])
    return {batch: "".join(sorted(found)[:MOST_ROW_HASHES]) for batch, found in hashes.items()}
