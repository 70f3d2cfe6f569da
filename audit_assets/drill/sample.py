"""Copies from the real warehouse one day to replay, and the past before it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

from audit_assets.checks.history.holidays import is_near_holiday
from audit_assets.engines.base import Engine
from audit_assets.ingest.landing.pull_names import lists_deletions
from audit_assets.pipeline.context import latest_snapshot
from audit_assets.pipeline.sources.candidate import summarize_batches
from audit_assets.project.model.tables import Project, Source
from audit_assets.sql.quoting import literal, literals, relation
from audit_assets.state.ledger import Acceptance, Batch, Ledger, TableState

_DAYS_SEARCHED = 7


@dataclass(frozen=True)
class Extent:
    """How much to copy, and which days not to replay."""

    max_rows: int
    whole: frozenset[str] = frozenset()
    """Sources that are copied whatever their size."""
    avoided: frozenset[date] = frozenset()


@dataclass(frozen=True)
class Feed:
    """One source's part of a sample."""

    source: Source
    rows: str
    """A relation over the copied Bronze rows, of all the batches below."""
    state: TableState
    """As it was before the day."""
    earlier: tuple[Batch, ...]
    """All of them, since their profiles are what the checks have learned."""
    copied: tuple[int, ...]
    """Those of `earlier` whose rows are put back."""
    delivery: tuple[Batch, ...]
    old: tuple[Batch, ...]
    """The delivery of about a week before."""
    is_cut: bool

    def rows_of(self, batches: Sequence[Batch]) -> str:
        ids = [batch.repeat_of or batch.id for batch in batches]
        return f"(select * from {self.rows} where {batch_in(ids)})"

    @property
    def interval(self) -> timedelta:
        """The usual time from one delivery to the next."""
        days = sorted({batch.day for batch in (*self.earlier, *self.delivery)})[-15:]
        gaps = sorted(after - before for before, after in pairwise(days))
        return gaps[(len(gaps) - 1) // 2] if gaps else timedelta(days=1)


@dataclass(frozen=True)
class Sample:
    day: date
    feeds: dict[str, Feed]
    drilled: tuple[str, ...]
    """The sources whose faults are tried on this day."""
    acceptances: dict[str, Sequence[Acceptance]]


def batch_in(ids: Collection[int]) -> str:
    return f"_batch_id in ({literals(sorted(set(ids)))})" if ids else "false"


def take_samples(engine: Engine, project: Project, folder: Path, extent: Extent) -> list[Sample]:
    """Take a sample for each source's latest ordinary day, that with the most history first."""
    ledger = Ledger(engine)
    acceptances = {key: ledger.acceptances(key) for key in project.tables}
    odd = {str(day) for day in extent.avoided}
    odd |= {str(entry.held.scope.day) for entries in acceptances.values() for entry in entries}
    odd |= {str(batch.day) for batch in ledger.batches() if batch.retracted and not batch.reload}
    drilled: dict[date, list[str]] = defaultdict(list)
    for source in project.sources:
        if day := _choose_day(project, source, ledger.batches(source.key), odd):
            drilled[day].append(source.key)
    connected = [source for source in project.sources if ledger.batches(source.key)]
    samples = []
    for day, keys in drilled.items():
        here = folder / str(day)
        feeds = {s.key: _sample_source(engine, ledger, s, day, here, extent) for s in connected}
        samples.append(Sample(day, feeds, tuple(keys), acceptances))
    return sorted(samples, key=lambda s: (-sum(len(f.earlier) for f in s.feeds.values()), s.day))


def _choose_day(
    project: Project, source: Source, batches: Sequence[Batch], odd: Collection[str]
) -> date | None:
    """Choose a recent day away from holidays that was not overruled, as checks are lenient then."""
    filled = (b for b in batches if b.rows and not b.retracted and not lists_deletions(b.file))
    days = sorted({batch.day for batch in filled}, reverse=True)
    code = project.get_holiday_code(source)
    recent = days[:-1][:_DAYS_SEARCHED]
    ordinary = (day for day in recent if str(day) not in odd and not is_near_holiday(code, day))
    return next(ordinary, days[0] if days else None)


def _sample_source(
    engine: Engine, ledger: Ledger, source: Source, day: date, folder: Path, extent: Extent
) -> Feed:
    batches = ledger.batches(source.key)
    live = [batch for batch in batches if not batch.retracted]
    # A table that came later, such as a list of stores, is needed all the same.
    first = min((batch.day for batch in live if batch.rows), default=day)
    earlier = [b for b in batches if b.day < day or b.day == first > day]
    known = {batch.id for batch in earlier}
    earlier = [batch for batch in earlier if batch.repeat_of in (None, *known)]
    today = [batch for batch in live if batch.day == day and not lists_deletions(batch.file)]
    delivery = [batch for batch in today if batch.repeat_of is None]
    earlier += [batch for batch in today if batch.repeat_of in known]
    earlier += [batch for batch in batches if batch.day == day and batch.retracted]

    filled = [b for b in earlier if b.rows and not b.retracted]
    max_rows = None if source.key in extent.whole else extent.max_rows
    copied = _choose_batches(source, earlier, max_rows)
    week_ago, days_before = day - timedelta(weeks=1), [b.day for b in filled if b.day < day]
    old_day = min(days_before, key=lambda other: abs(other - week_ago), default=None)
    old = [b for b in filled if b.day == old_day and not lists_deletions(b.file)]
    wanted = [*copied, *(batch.id for batch in (*delivery, *old))]
    engine.export(
        f"select * from {relation(source.key)} where {batch_in(wanted)}", folder / source.name
    )
    state = summarize_batches(source, ledger.states[source.key], earlier)
    return Feed(
        source,
        f"read_parquet({literal(str(folder / source.name / 'all.parquet'))})",
        replace(state, mark=replace(state.mark, last_batch=max(copied, default=0))),
        tuple(earlier),
        tuple(copied),
        tuple(sorted(delivery, key=lambda batch: batch.order)),
        tuple(old),
        is_cut=source.extract == "changes" and len(copied) < len(filled),
    )


def _choose_batches(source: Source, batches: Sequence[Batch], max_rows: int | None) -> list[int]:
    """Choose the newest batches that have about that many rows, always in whole days."""
    if source.extract == "snapshot":
        return [latest] if (latest := latest_snapshot(batches)) else []
    by_day: dict[date, list[Batch]] = defaultdict(list)
    for batch in batches:
        if batch.rows and not batch.retracted:
            by_day[batch.day].append(batch)
    ids: list[int] = []
    total = 0
    for day in sorted(by_day, reverse=True):
        total += sum(batch.rows for batch in by_day[day])
        if ids and max_rows is not None and total > max_rows:
            break
        ids += [batch.id for batch in by_day[day]]
    return ids
