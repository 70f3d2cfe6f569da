"""Judge each new day of a table against the days before it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial

from audit_assets.checks.history import contents, recency, volume
from audit_assets.checks.history.absences import Absences
from audit_assets.checks.history.parents import judge_parents
from audit_assets.checks.history.past import WINDOW, Acceptance, Arrival, Day, Past
from audit_assets.checks.history.roles import declared_categories
from audit_assets.checks.history.statistics import median
from audit_assets.checks.history.verdicts import finished, is_skipped
from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.project.calendars import holiday_name
from audit_assets.project.tables import Project, Source, Table

__all__ = ["Acceptance", "Arrival", "Past", "Point", "judge", "judge_parents", "volume_series"]

DAYS_IN_FULL = 7
"""Of a long catch-up, the earlier days report only what is wrong or was accepted."""
SUBSTANTIAL = 0.25
"""The share of a usual file from which a late file is judged as a sample of its day."""


@dataclass(frozen=True)
class Point:
    """One day on a chart of volume. The range is None while learning."""

    day: date
    rows: int
    expected: float | None
    low: float | None
    high: float | None


def judge(
    project: Project, table: Table, past: Past, *, today: date, now: datetime
) -> tuple[RuleResult, ...]:
    """The results for each new day, or with nothing new the standing of the latest day."""
    if not table.history.enabled or not past.arrivals:
        return ()
    results = [
        r for r in _Judge(project, table, past, today, now).all() if not is_skipped(table, r.rule)
    ]
    results += [
        RuleResult("history", name, Verdict.EXEMPT, f"Not judged: {reason}")
        for name, reason in table.history.skip.items()
    ]
    return tuple(results)


def volume_series(project: Project, table: Table, past: Past, last: int = 90) -> tuple[Point, ...]:
    """The rows of the last published days, each with the range that the days before it gave."""
    days = _days(project, table, [arrival for arrival in past.arrivals if not arrival.is_new])
    points = []
    for index in range(max(len(days) - last, 0), len(days)):
        day = days[index]
        baseline = _since_restart(days[max(index - WINDOW, 0) : index], day.day, past)
        bounds = (
            volume.snapshot_range(baseline)
            if _is_snapshot(table)
            else volume.daily_range(day, baseline)
        )
        shown = volume.judge_volume(day, day.rows, bounds, "")
        points.append(Point(day.day, day.rows, shown.expected, shown.low, shown.high))
    return tuple(points)


def _is_snapshot(table: Table) -> bool:
    return isinstance(table, Source) and table.extract == "snapshot"


def _holidays(project: Project, table: Table) -> str | None:
    own = table.expected.holidays if isinstance(table, Source) and table.expected else None
    return own or project.holidays


def _days(project: Project, table: Table, arrivals: Sequence[Arrival]) -> list[Day]:
    by_day: dict[date, list[Arrival]] = defaultdict(list)
    for arrival in arrivals:
        by_day[arrival.day].append(arrival)
    code = _holidays(project, table)
    days = []
    for day, batches in sorted(by_day.items()):
        if len(batches) > 1 and _is_snapshot(table):
            batches = [max(batches, key=lambda batch: (batch.file, batch.batch_id))]
        elif len(batches) > 1:
            # A copy adds no rows, so it counts only for a day that has nothing else.
            own = [batch for batch in batches if batch.repeat_of is None]
            batches = own if any(batch.profile.rows for batch in own) else batches
            batches.sort(key=lambda batch: (batch.is_new, batch.batch_id))
        days.append(Day(day, tuple(batches), holiday_name(code, day)))
    return days


def _since_restart(earlier: Sequence[Day], day: date, past: Past) -> Sequence[Day]:
    restarts = [given.day for given in past.acceptances if given.new_normal and given.day < day]
    start = max(restarts, default=None)
    return [other for other in earlier if other.day >= start] if start else earlier


class _Judge:
    def __init__(
        self, project: Project, table: Table, past: Past, today: date, now: datetime
    ) -> None:
        self.project, self.table, self.past, self.today, self.now = project, table, past, today, now
        self.is_source = isinstance(table, Source)
        self.days = _days(project, table, past.arrivals)
        self.sightings = recency.Sightings(self.days)
        self.categories = declared_categories(table)
        self.accepted: dict[tuple[str, date], set[int]] = defaultdict(set)
        for given in past.acceptances:
            self.accepted[given.rule, given.day].update(given.batch_ids)
        holiday = partial(holiday_name, _holidays(project, table))
        self.absences = Absences(table, past, self.days, holiday, project.timezone)

    def all(self) -> Iterator[RuleResult]:
        if all(arrival.is_new for arrival in self.past.arrivals):
            yield from self._first_load()
            return
        new_days = [day.day for day in self.days if day.is_new]
        good: list[Day] = []
        baseline: Sequence[Day] = ()
        for day in self.days:
            is_rejected = False
            if day.is_new:
                baseline = self._baseline(good, day.day)
                in_full = day.day >= new_days[-DAYS_IN_FULL:][0]
                results = self._judged(day, baseline)
                is_rejected = any(result.verdict == Verdict.FAILED for result in results)
                if not self._is_aside(day, baseline) and (self.is_source or day.day <= self.today):
                    results += self.absences.before(day, baseline)
                yield from (result for result in results if in_full or self._is_notable(result))
            if not is_rejected:
                good.append(day)
            elif day.is_published:
                good.append(replace(day, arrivals=tuple(a for a in day.arrivals if not a.is_new)))
        if not new_days:
            yield from self._standing(good[-1], self._baseline(good[:-1], good[-1].day))
        if self.is_source:
            yield from self.absences.alongside(self._baseline(good, date.max), self.now)

    def _baseline(self, good: Sequence[Day], day: date) -> Sequence[Day]:
        baseline = _since_restart(good[-WINDOW:], day, self.past)
        if len(baseline) > 1 and baseline[0] is good[0] and not _is_snapshot(self.table):
            # A feed often starts with its whole history in one file, which is no day's worth.
            first, rest = baseline[0], baseline[1:]
            if first.rows > 10 * median(other.rows for other in rest):
                return rest
        return baseline

    def _is_notable(self, result: RuleResult) -> bool:
        key = (result.rule, date.fromisoformat(result.subject))
        return result.verdict in (Verdict.FAILED, Verdict.WARNED) or key in self.accepted

    def _first_load(self) -> Iterator[RuleResult]:
        for day in self.days:
            for result in recency.judge_future(day, self.now, self.project.timezone):
                yield finished(result, self.table, day.day)
        last = self.days[-1]
        message = "The first load sets the baseline, and is not judged."
        result = RuleResult("history", "volume", Verdict.LEARNING, message, observed=last.rows)
        yield finished(result, self.table, last.day)

    def _standing(self, day: Day, baseline: Sequence[Day]) -> Iterator[RuleResult]:
        """What was published has had its verdict, and is not raised again."""
        for result in self._measured(day, baseline):
            if result.verdict in (Verdict.FAILED, Verdict.WARNED):
                was = "Accepted as real" if (result.rule, day.day) in self.accepted else "Published"
                result = replace(result, verdict=Verdict.PASSED, message=f"{was}: {result.message}")
            yield finished(result, self.table, day.day)

    def _judged(self, day: Day, baseline: Sequence[Day]) -> list[RuleResult]:
        results = [
            finished(result, self.table, day.day, self._is_accepted(result, day, baseline))
            for result in self._measured(day, baseline)
            if not is_skipped(self.table, result.rule)
        ]
        future = list(recency.judge_future(day, self.now, self.project.timezone))
        if day.profile.newest and not future:
            message = f"{day.place}: no event time is in the future."
            future = [RuleResult("history", "future", Verdict.PASSED, message)]
        return results + [
            finished(result, self.table, day.day)
            for result in future
            if not is_skipped(self.table, result.rule)
        ]

    def _is_accepted(self, result: RuleResult, day: Day, baseline: Sequence[Day]) -> bool:
        """An acceptance covers the batches it was given for; any others must pass on their own."""
        covered = self.accepted.get((result.rule, day.day))
        if result.verdict != Verdict.FAILED or covered is None:
            return False
        ids = {arrival.batch_id for arrival in day.arrivals if arrival.is_new}
        if ids <= covered or not self.is_source or not covered:
            return True
        settled = [replace(a, is_new=a.is_new and a.batch_id not in covered) for a in day.arrivals]
        return not any(
            again.rule == result.rule and again.verdict == Verdict.FAILED
            for again in self._measured(replace(day, arrivals=tuple(settled)), baseline)
        )

    def _is_aside(self, day: Day, baseline: Sequence[Day]) -> bool:
        """A file without a date, in a feed that dates its files, is an extra and not a day."""
        recent = baseline[-7:]
        return not day.dated and sum(other.dated for other in recent) * 2 > len(recent)

    def _measured(self, day: Day, baseline: Sequence[Day]) -> Iterator[RuleResult]:
        is_late = day.is_new and day.is_published
        is_extra = is_late or self._is_aside(day, baseline)
        is_filling = not self.is_source and day.day >= self.today
        counted = self._volume(day, baseline)
        if is_filling and counted.verdict != Verdict.WARNED:
            message = f"{day.day} has {day.rows:,} rows so far, and is judged once it has ended."
            counted = replace(counted, verdict=Verdict.LEARNING, message=message, low=None)
        elif is_extra and counted.verdict == Verdict.FAILED and not _is_snapshot(self.table):
            why = "It adds to a day already let in" if is_late else "It has no date, so is an extra"
            verdict = Verdict.PASSED if is_late else Verdict.WARNED
            counted = replace(counted, verdict=verdict, message=f"{counted.message} {why}.")
        yield counted

        part = replace(day, arrivals=tuple(a for a in day.arrivals if a.is_new)) if is_late else day
        if not part.rows:
            return
        yield from contents.judge_scale(part, baseline)
        usual_file = median([other.rows / len(other.arrivals) for other in baseline] or [0])
        # A correction is a few odd rows by its nature: old, and all of one kind.
        if is_filling or (is_extra and part.rows < SUBSTANTIAL * usual_file):
            return
        if _is_snapshot(self.table):
            if advance := recency.judge_advance(day, baseline):
                yield advance
        elif self.is_source:
            yield recency.judge_old_rows(part, baseline, self.sightings)
        files = self._usual_files(baseline)
        if files > 1:  # Each file may hold its own kind of rows, so like is compared with like.
            part = day
            if len(day.arrivals) < files:
                baseline = [replace(b, arrivals=b.arrivals[: len(day.arrivals)]) for b in baseline]
        yield from contents.judge_nulls(part, baseline, self.table.history.group_by)
        for result in contents.judge_mix(part, baseline, self.categories):
            # A model's older days have had time to mature, so its newest always differ.
            is_soft = result.verdict == Verdict.FAILED and not self.is_source
            is_soft = is_soft and (result.observed or 0) < 1
            yield replace(result, verdict=Verdict.WARNED) if is_soft else result

    def _usual_files(self, baseline: Sequence[Day]) -> float:
        return median([len(other.arrivals) for other in baseline[-14:]] or [1])

    def _volume(self, day: Day, baseline: Sequence[Day]) -> RuleResult:
        if _is_snapshot(self.table):
            bounds = volume.snapshot_range(baseline)
            return volume.judge_volume(day, day.rows, bounds, "as in the last snapshot")
        usually = f"on a {day.day:%A}" + (f", or fewer on {day.holiday}" if day.holiday else "")
        files = len(day.arrivals)
        if files < self._usual_files(baseline) and day is self.days[-1]:
            bounds = volume.daily_range(day, baseline, files)
            usually += f" from the first {files} of its files"
            return volume.judge_volume(day, day.rows, bounds, usually)
        return volume.judge_volume(day, day.rows, volume.daily_range(day, baseline), usually)
