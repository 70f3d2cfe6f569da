"""Check each new day of a table against the days before it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from statistics import median

from audit_assets.checks.history import recency, volume
from audit_assets.checks.history.day_rules import DayRules, is_snapshot
from audit_assets.checks.history.folding import group_symptoms, merge_symptoms
from audit_assets.checks.history.holidays import is_near_holiday
from audit_assets.checks.history.missing_days import MissingDayRules
from audit_assets.checks.history.past import FEWEST_DAYS, WINDOW, Arrival, Day, Past
from audit_assets.checks.history.pulled_days import PulledDayRules, drop_late_days
from audit_assets.checks.history.results import ACCEPTED, finalize, find_skip_reason, make_result
from audit_assets.checks.history.roles import Roles, infer_roles
from audit_assets.outcomes import RuleKind, RuleResult, RuleScope, Verdict
from audit_assets.project.model.calendars import holiday_name
from audit_assets.project.model.tables import Project, Role, Source, Table

DAYS_IN_FULL = 7
"""Of a long catch-up, the earlier days report only what is wrong or was accepted."""


@dataclass(frozen=True)
class VolumePoint:
    """One day on a chart of volume. The range is None while learning."""

    day: date
    rows: int
    expected: float | None
    low: float | None
    high: float | None


def check_days(
    project: Project, table: Table, past: Past, *, today: date, now: datetime
) -> tuple[RuleResult, ...]:
    """Give the results of each new day or, with nothing new, those of the latest day."""
    if not table.history.enabled or not past.arrivals:
        return ()
    found = _DayChecker(project, table, past, today, now).check_all()
    results = [result for result in found if not find_skip_reason(table, result.scope)]
    # What cannot be accepted comes first, so that it is what a rejection names.
    if final := [r for r in results if r.blocks and not r.scope.kind.can_be_accepted]:
        results = [*dict.fromkeys(final), *(r for r in results if r.scope.kind.can_be_accepted)]
    results += [
        replace(make_result(RuleKind(name), Verdict.EXEMPT, f"Not judged: {reason}"), rule=name)
        for name, reason in table.history.skip.items()
    ]
    return tuple(results)


def infer_past_roles(
    project: Project, table: Table, columns: Mapping[str, str], past: Past
) -> Roles:
    detailed = [a for a in sorted(past.arrivals, key=lambda a: a.day) if a.profile.details]
    earlier, new = (
        [(a.day, a.profile.details) for a in detailed if a.profile.details and a.is_new is is_new]
        for is_new in (False, True)
    )
    return infer_roles(project, table, columns, earlier, new)


def check_event_time_is_known(
    project: Project, table: Table, columns: Mapping[str, str], past: Past
) -> tuple[RuleResult, ...]:
    """Report `future` as exempt if there are time columns and none is known as an event time."""
    roles = infer_past_roles(project, table, columns, past)
    times = roles.having(Role.TIME)
    is_skipped = find_skip_reason(table, RuleScope(RuleKind.FUTURE))
    if table.event_time is not None or roles.events or not times or is_skipped:
        return ()
    message = (
        f"Not judged: it is not known which of {', '.join(times)} says when something happened. "
        f"Set event_time on {table.key}, to [] if none does."
    )
    return (make_result(RuleKind.FUTURE, Verdict.EXEMPT, message),)


def build_volume_series(
    project: Project, table: Table, past: Past, last: int = 90
) -> tuple[VolumePoint, ...]:
    """Give the rows of the last published days, each with the range that earlier days gave."""
    published = [arrival for arrival in past.arrivals if not arrival.is_new]
    days = _group_by_day(project, table, published)
    points = []
    for index in range(max(len(days) - last, 0), len(days)):
        day = days[index]
        baseline = _trim_to_restart(days[max(index - WINDOW, 0) : index], day.day, past)
        baseline = drop_late_days(baseline, past.updated_columns)
        bounds = (
            volume.estimate_snapshot_range(baseline)
            if is_snapshot(table)
            else volume.estimate_daily_range(day, baseline)
        )
        shown = volume.check_volume(day, day.rows, bounds, "")
        points.append(VolumePoint(day.day, day.rows, shown.expected, shown.low, shown.high))
    return tuple(points)


def _group_by_day(project: Project, table: Table, arrivals: Sequence[Arrival]) -> list[Day]:
    by_day: dict[date, list[Arrival]] = defaultdict(list)
    for arrival in arrivals:
        by_day[arrival.day].append(arrival)
    code = project.get_holiday_code(table)
    days = []
    for day, batches in sorted(by_day.items()):
        if len(batches) > 1 and is_snapshot(table):
            batches = [max(batches, key=lambda batch: (batch.file, batch.batch_id))]
        elif len(batches) > 1:
            # A copy adds no rows, so it counts only for a day that has nothing else.
            own = [batch for batch in batches if batch.repeat_of is None]
            batches = own if any(batch.profile.rows for batch in own) else batches
            if any(batch.dated and batch.is_new for batch in batches):
                # An undated file that came first is no reason to go easy on the day's own.
                batches = [batch for batch in batches if batch.dated or batch.is_new]
            batches.sort(key=lambda batch: (batch.is_new, batch.batch_id))
        days.append(Day(day, tuple(batches), holiday_name(code, day), is_near_holiday(code, day)))
    return days


def _find_undated_days(days: Sequence[Day]) -> set[date]:
    """Find the days with only undated files, in a feed that usually dates them."""
    return {
        day.day
        for index, day in enumerate(days)
        if not day.dated
        and (recent := days[max(index - 7, 0) : index])
        and sum(other.dated for other in recent) * 2 > len(recent)
    }


def _trim_to_restart(earlier: Sequence[Day], day: date, past: Past) -> Sequence[Day]:
    restarts = [given.day for given in past.acceptances if given.new_normal and given.day < day]
    start = max(restarts, default=None)
    return [other for other in earlier if other.day >= start] if start else earlier


class _DayChecker:
    """Walks the days in order, and decides which of them join the baseline."""

    def __init__(
        self, project: Project, table: Table, past: Past, today: date, now: datetime
    ) -> None:
        self.project, self.table, self.past, self.today, self.now = project, table, past, today, now
        self.is_source = isinstance(table, Source)
        self.days = _group_by_day(project, table, past.arrivals)
        self.undated = set() if is_snapshot(table) else _find_undated_days(self.days)
        self.is_dated_by_rows = isinstance(table, Source) and bool(table.dated_by)
        self.rules = (
            PulledDayRules(project, table, self.days, past.updated_columns, today)
            if self.is_dated_by_rows
            else DayRules(project, table, self.days, self.undated, today)
        )
        self.accepted: dict[RuleScope, set[int]] = defaultdict(set)
        for given in (given for given in past.acceptances if not given.is_superseded):
            self.accepted[RuleScope(given.kind, given.column, given.day)].update(given.batch_ids)
        self.gaps = MissingDayRules(project, table, past, self.days, self.undated)

    def check_all(self) -> Iterator[RuleResult]:
        future = self._check_future()
        yield from future
        if all(arrival.is_new for arrival in self.past.arrivals):
            last = self.days[-1]
            message = "The first load sets the baseline, and is not judged."
            result = make_result(RuleKind.VOLUME, Verdict.LEARNING, message, last.rows)
            yield finalize(result, self.table, last.day)
            return
        yield from self._check_changed_days()
        new_days = [day.day for day in self.days if day.is_new]
        good: list[Day] = []
        for day in self.days:
            kept = day.arrivals
            if day.is_new:
                baseline = self._select_baseline(good, day.day)
                results = self._check_new_day(day, baseline)
                its_own = [*results, *(r for r in future if r.scope.day == day.day)]
                if any(result.verdict == Verdict.FAILED for result in its_own):
                    kept = tuple(arrival for arrival in kept if not arrival.is_new)
                # A table that is compared as a whole has a day only when it changes.
                is_due = self.is_source or (day.day <= self.today and not is_snapshot(self.table))
                if day.day not in self.undated and is_due:
                    results += self.gaps.check_gap(day, baseline, self.today)
                    results += self._check_previous_day(day, baseline)
                in_full = day.day >= new_days[-DAYS_IN_FULL:][0]
                yield from (result for result in results if in_full or self._is_notable(result))
            if kept and day.day not in self.undated:
                good.append(day if kept is day.arrivals else replace(day, arrivals=kept))
        if not new_days:
            baseline = self._select_baseline(good[:-1], good[-1].day)
            yield from self._repeat_published(good[-1], baseline)
        if self.is_source:
            yield from self.gaps.check_companions(self._select_baseline(good, date.max), self.now)

    def _select_baseline(self, good: Sequence[Day], day: date) -> Sequence[Day]:
        baseline = _trim_to_restart(good[-WINDOW:], day, self.past)
        baseline = drop_late_days(baseline, self.past.updated_columns)
        if len(baseline) > 1 and baseline[0] is good[0] and not is_snapshot(self.table):
            # A feed often starts with its whole history in one file, which is no day's worth.
            first, rest = baseline[0], baseline[1:]
            if first.rows > 10 * median(other.rows for other in rest) > 0:
                return rest
        return baseline

    def _list_new_files(self, day: date) -> list[str]:
        arrivals = (arrival for arrival in self.past.arrivals if arrival.day == day)
        return [arrival.file for arrival in arrivals if arrival.is_new or arrival.is_reread]

    def _is_notable(self, result: RuleResult) -> bool:
        return result.verdict in (Verdict.FAILED, Verdict.WARNED) or result.scope in self.accepted

    def _check_future(self) -> list[RuleResult]:
        by_day: dict[date, list[Arrival]] = defaultdict(list)
        for arrival in self.past.arrivals:
            if (arrival.is_new or arrival.is_reread) and arrival.profile.newest:
                by_day[arrival.day].append(arrival)
        results = [
            finalize(result, self.table, day, files=self._list_new_files(day))
            for day, arrivals in sorted(by_day.items())
            for result in recency.check_future_times(
                arrivals,
                self.now,
                self.project.timezone,
                are_files=self.is_source and not self.is_dated_by_rows,
            )
            if not find_skip_reason(self.table, result.scope)
        ]
        if self.is_source:
            names = recency.check_file_dates(
                self.past.arrivals, self.today, is_snapshot=is_snapshot(self.table)
            )
            results += [
                finalize(result, self.table, day, files=self._list_new_files(day))
                for day, result in names
            ]
        if results or not by_day:
            return results
        passed = make_result(RuleKind.FUTURE, Verdict.PASSED, "No event time is in the future.")
        return [finalize(passed, self.table, max(by_day))]

    def _repeat_published(self, day: Day, baseline: Sequence[Day]) -> Iterator[RuleResult]:
        """Repeat the results of a published day. What failed or warned then passes."""
        for result in self.rules.check(day, baseline):
            if result.verdict in (Verdict.FAILED, Verdict.WARNED):
                is_accepted = replace(result.scope, day=day.day) in self.accepted
                was = ACCEPTED if is_accepted else "Published"
                result = replace(result, verdict=Verdict.PASSED, message=f"{was}: {result.message}")
            yield finalize(result, self.table, day.day)

    def _check_previous_day(self, day: Day, baseline: Sequence[Day]) -> list[RuleResult]:
        """Warn if the day before ended with too few files, which shows only when this begins."""
        if len(baseline) < 2 or day.is_published:
            return []
        result = self.rules.check_unfinished(baseline[-1], baseline[:-1])
        if result is None or replace(result.scope, day=baseline[-1].day) in self.accepted:
            return []
        return [finalize(result, self.table, baseline[-1].day)]

    def _check_new_day(self, day: Day, baseline: Sequence[Day]) -> list[RuleResult]:
        return self._finalize(day, baseline, self.rules.check(day, baseline))

    def _finalize(
        self, day: Day, baseline: Sequence[Day], results: Sequence[RuleResult]
    ) -> list[RuleResult]:
        """Give one result for each fault. It is accepted if any of its symptoms was."""
        wanted = [result for result in results if not find_skip_reason(self.table, result.scope)]
        return [
            finalize(
                merge_symptoms(group, day.place),
                self.table,
                day.day,
                any(self._is_accepted(result, day, baseline) for result in group),
                [arrival.file for arrival in day.arrivals if arrival.is_new],
            )
            for group in group_symptoms(wanted)
        ]

    def _check_changed_days(self) -> Iterator[RuleResult]:
        """Judge a model's past days again, beside the others as they were published."""
        published = [day for day in self.days if not day.is_new]
        for index, former in enumerate(published):
            if (profile := self.past.changed.get(former.day)) is None:
                continue
            baseline = _trim_to_restart(
                published[max(index - WINDOW, 0) : index], former.day, self.past
            )
            unsure: tuple[RuleKind, ...] = ()
            if len(baseline) < 3 * FEWEST_DAYS:
                # Later days stand in. They are less mature, which shows in their mix and hours.
                baseline = [*baseline, *published[index + 1 : index + 1 + 3 * FEWEST_DAYS]]
                unsure = (RuleKind.MIX, RuleKind.HOURS)
            arrival = replace(former.arrivals[0], profile=profile, is_new=True)
            day = replace(former, arrivals=(arrival,))
            failed = [r for r in self.rules.check(day, baseline) if r.blocks]
            if failed := [result for result in failed if result.scope.kind not in unsure]:
                known = {r.scope for r in self.rules.check(former, baseline) if r.blocks}
                news = [result for result in failed if result.scope not in known]
                for result in self._finalize(day, baseline, news):
                    note = f"This day was published with {former.rows:,} rows, and has changed."
                    yield replace(result, message=f"{result.message} {note}")

    def _is_accepted(self, result: RuleResult, day: Day, baseline: Sequence[Day]) -> bool:
        """Whether an acceptance covers the failure. Batches that came later must pass alone."""
        is_volume = result.scope.kind is RuleKind.VOLUME
        if not self.is_source and is_volume and day.day in self.past.explained_days:
            return True  # Its file is gone for a recorded reason, and others left it a few rows.
        covered = self.accepted.get(replace(result.scope, day=day.day))
        if result.verdict != Verdict.FAILED or covered is None:
            return False
        ids = {arrival.batch_id for arrival in day.arrivals if arrival.is_new}
        only_adds_rows = is_volume and not is_snapshot(self.table)
        if ids <= covered or only_adds_rows or not self.is_source or not covered:
            return True
        settled = [replace(a, is_new=a.is_new and a.batch_id not in covered) for a in day.arrivals]
        return not any(
            again.scope == result.scope and again.verdict == Verdict.FAILED
            for again in self.rules.check(replace(day, arrivals=tuple(settled)), baseline)
        )
