"""Replay a shop's daily files through the real profile SQL and judge, true and corrupted."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb

from audit_assets.checks.history.daily import check_days
from audit_assets.checks.history.delivery_pattern import list_days_between
from audit_assets.checks.history.past import AcceptedDay, Arrival, Past
from audit_assets.checks.history.profile import Profile
from audit_assets.checks.history.profiling import profile_batches
from audit_assets.checks.history.roles import infer_roles
from audit_assets.errors import Origin
from audit_assets.outcomes import Verdict
from audit_assets.project.model.tables import History, Project, Source
from audit_assets.sql.quoting import quote

NOW = datetime(2026, 6, 1, 9, tzinfo=UTC)
ORIGIN = Origin(Path("sources.yml"), 1)
ONE_DAY = timedelta(days=1)


def connect():
    connection = duckdb.connect()
    connection.execute("set timezone = 'UTC'")
    return connection


def source(name, group_by=None, skip=None, **settings):
    history = History(enabled=True, group_by=group_by, skip=skip or {})
    return Source(layer="bronze", name=name, origin=ORIGIN, history=history, **settings)


def project_of(*tables, holidays="BR", timezone="UTC"):
    by_key = {table.key: table for table in tables}
    return Project(name="shop", root=Path(), tables=by_key, holidays=holidays, timezone=timezone)


def profiles_by_day(connection, project, table, select, now=NOW):
    """`select` gives the source's columns and `_batch_day`; each day is one batch."""
    relation = f"(select *, _batch_day - date '0001-01-01' + 1 as _batch_id from ({select}))"
    columns = {row[0]: row[1] for row in connection.execute(f"describe from {relation}").fetchall()}
    profiles = profile_batches(
        lambda sql: connection.execute(sql).fetchall(),
        relation,
        table,
        infer_roles(project, table, columns),
        now,
    )
    return {date.fromordinal(batch): profile for batch, profile in profiles.items()}


def arrival(day, profile, is_new=False):
    return Arrival(day.toordinal(), day, True, f"{day}.csv", profile, is_new)


@dataclass(frozen=True)
class Feed:
    """A source, whose rows are in the table of its name, and the columns to corrupt."""

    table: Source
    amounts: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    status: str | None = None
    events: tuple[str, ...] = ()

    def corruptions(self):
        """(kind, variant, the corrupted rows, a condition on the rows that it changes)."""
        name = self.table.name

        def replacing(column, value):
            return f"select * replace ({value} as {quote(column)}) from {name}"

        place = "row_number() over (partition by _batch_day order by hash(rowid))"
        size = "count(*) over (partition by _batch_day)"
        yield "cut", "to a tenth", f"from {name} qualify {place} <= {size} // 10", "true"
        yield "thinned", "to a third", f"from {name} qualify {place} <= {size} // 3", "true"
        yield "cut", "to its header", f"from {name} where false", "true"
        for column in self.amounts:
            for factor in ("* 100", "/ 100"):
                scaled = replacing(column, f"cast({column} {factor} as decimal(14, 2))")
                yield "scaled", f"{column} {factor}", scaled, f"{column} <> 0"
        for column in self.optional:
            emptied = replacing(column, f"case when false then {column} end")
            yield "emptied", column, emptied, f"{column} is not null"
        resent = replacing("_batch_day", "_batch_day + 7") + " order by hash(rowid)"
        yield "resent", "last week's rows", resent, None
        if self.status:
            canceled = replacing(self.status, "'canceled'")
            yield "canceled", self.status, canceled, f"{self.status} <> 'canceled'"
        for column in self.events:
            last = (
                f"max(case when {column} is not null then rowid end) over (partition by _batch_day)"
            )
            ahead = f"case when rowid = {last} then {column} + interval 2 year else {column} end"
            yield "future", column, replacing(column, ahead), f"{column} is not null"


@dataclass
class Tally:
    days: set = field(default_factory=set)
    blocked: dict = field(default_factory=lambda: defaultdict(list))
    warned: dict = field(default_factory=lambda: defaultdict(list))
    tried: Counter = field(default_factory=Counter)
    missed: dict = field(default_factory=lambda: defaultdict(list))

    @property
    def false_alarms(self):
        return len(self.blocked) / len(self.days)

    def caught(self, kind):
        cases = [case for case in self.tried if case[0] == kind]
        tried = sum(self.tried[case] for case in cases)
        return 1 - sum(len(self.missed[case]) for case in cases) / tried if tried else None


def replay(connection, feeds, first, last, *, every=1, project=None, sends_empty_files=False):
    """Days before `first` are the first load. Each `every`-th day is also corrupted."""
    project = project or project_of(*(feed.table for feed in feeds))
    true = {
        table.key: profiles_by_day(connection, project, table, f"from {table.name}")
        for table in project.sources
    }
    if sends_empty_files:
        for key, days in true.items():
            true[key] = dict.fromkeys(list_days_between(min(days), max(days)), Profile()) | days
    tally = Tally()
    for feed in feeds:
        key = feed.table.key
        others = {other: set(days) for other, days in true.items() if other != key}
        _replay(connection, project, feed, true[key], others, (first, last, every), tally)
    return tally


def _corrupted(connection, project, feed):
    for kind, variant, select, changes in feed.corruptions():
        profiles = profiles_by_day(connection, project, feed.table, select)
        changed = f"select distinct _batch_day from {feed.table.name} where {changes}"
        days = {day for (day,) in connection.execute(changed).fetchall()} if changes else profiles
        yield (kind, feed.table.name, variant), {day: profiles.get(day, Profile()) for day in days}


def _replay(connection, project, feed, profiles, others, period, tally):
    first, last, every = period
    name = feed.table.name
    corrupted = dict(_corrupted(connection, project, feed)) if every else {}
    published = [arrival(day, profiles[day]) for day in sorted(profiles) if day < first]
    acceptances = []

    def judged(new, companions):
        past = Past([*published, *new], acceptances, companions=companions)
        return check_days(project, feed.table, past, today=NOW.date(), now=NOW)

    def attempt(case, day, new, companions):
        tally.tried[case] += 1
        if not any(result.blocks for result in judged(new, companions)):
            tally.missed[case].append(day)

    for step in range((last - first).days + 1):
        day = first + ONE_DAY * step
        companions = {key: frozenset(d for d in days if d <= day) for key, days in others.items()}
        new = [arrival(day, profiles[day], True)] if day in profiles else []
        if new and every and step % every == 0:
            for case, by_day in corrupted.items():
                if day in by_day:
                    attempt(case, day, [arrival(day, by_day[day], True)], companions)
            if following := min((other for other in profiles if other > day), default=None):
                after = [arrival(following, profiles[following], True)]
                attempt(("missing", name, "between two days"), day, after, {})
            if any(day in days for days in others.values()):
                attempt(("missing", name, "beside the other sources"), day, [], companions)
        tally.days.add(day)
        for result in judged(new, companions):
            on, kind, column = result.scope.day, result.scope.kind, result.scope.column
            if result.blocks:
                tally.blocked[on].append(f"{name} {result.rule}: {result.message}")
                acceptances.append(AcceptedDay(kind, on, (on.toordinal(),), column=column))
            elif result.verdict == Verdict.WARNED:
                tally.warned[on].append(f"{name} {result.rule}: {result.message}")
        published += [arrival(day, profiles[day])] if new else []
