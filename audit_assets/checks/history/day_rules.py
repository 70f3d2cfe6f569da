"""Run the rules on one day's volume and contents, choosing which of its files each sees."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from datetime import date
from functools import cached_property
from statistics import median

from audit_assets.checks.history import contents, recency, volume
from audit_assets.checks.history.past import Day
from audit_assets.checks.history.roles import find_declared_categories
from audit_assets.outcomes import RuleResult, RuleScope, Verdict
from audit_assets.project.model.tables import Project, Source, Table

SUBSTANTIAL = 0.25
CORRECTION_ROWS = 10
"""An additional file below that share of a usual one, or below these rows, is a correction."""
_SEVERITY = (Verdict.PASSED, Verdict.LEARNING, Verdict.WARNED, Verdict.FAILED)


def is_snapshot(table: Table) -> bool:
    return isinstance(table, Source) and table.extract == "snapshot"


def _count_usual_files(baseline: Sequence[Day]) -> int:
    return int(median([len(other.arrivals) for other in baseline[-14:]] or [1]))


class DayRules:
    def __init__(
        self, project: Project, table: Table, days: Sequence[Day], undated: Set[date], today: date
    ) -> None:
        self._table, self._undated, self._today = table, undated, today
        self._latest = max(day.day for day in days if day.day not in undated)
        self._project = project
        self._empty_days = [day.day for day in days if not day.rows and not day.is_new]
        self._seen_rows = recency.SeenRows(days)
        self._categories = find_declared_categories(table)

    def check(self, day: Day, baseline: Sequence[Day]) -> list[RuleResult]:
        """Check the day's volume and contents. Of several files, keep each rule's worst result."""
        worst: dict[RuleScope, RuleResult] = {}
        for part, like, is_whole in self._split(day, baseline):
            for result in self._check_contents(part, like, is_whole):
                other = worst.setdefault(result.scope, result)
                if _SEVERITY.index(result.verdict) > _SEVERITY.index(other.verdict):
                    worst[result.scope] = result
        if (resend := recency.find_unusual_resend(day, baseline)) and self._double_counting_model:
            result = recency.report_resend(day, resend, self._double_counting_model)
            worst[result.scope] = result
        return [self._check_volume(day, baseline), *worst.values()]

    @cached_property
    def _double_counting_model(self) -> str | None:
        from audit_assets.checks.history import double_counts  # sqlglot is slow to import

        return double_counts.find_double_counting_model(self._project, self._table, self._today)

    def check_unfinished(self, day: Day, baseline: Sequence[Day]) -> RuleResult | None:
        """Warn if a published day ended with too few files, and so with too few rows."""
        files = _count_usual_files(baseline)
        if len(day.arrivals) >= files:
            return None
        usually = f"from {files} files, and it had {len(day.arrivals)}"
        bounds = volume.estimate_daily_range(day, baseline)
        result = volume.check_volume(day, day.rows, bounds, usually)
        return replace(result, verdict=Verdict.WARNED) if result.verdict.is_failure else None

    def _is_filling(self, day: Day) -> bool:
        return not isinstance(self._table, Source) and day.day >= self._today

    def _was_empty(self, day: Day, baseline: Sequence[Day]) -> bool:
        """Whether a day without rows was let in during the last year."""
        known = (*self._empty_days, *(other.day for other in baseline if not other.rows))
        return any(0 < (day.day - empty).days < 366 for empty in known)

    def _check_volume(self, day: Day, baseline: Sequence[Day]) -> RuleResult:
        if is_snapshot(self._table):
            bounds = volume.estimate_snapshot_range(baseline)
            return volume.check_volume(day, day.rows, bounds, "as in the last snapshot")
        usually = f"on a {day.day:%A}" + (f", or fewer on {day.holiday}" if day.holiday else "")
        files, usual_files = len(day.arrivals), _count_usual_files(baseline)
        is_open = files < usual_files and day.day == self._latest
        if is_open:
            usually += f" from the first {files} of {usual_files} files"
        bounds = volume.estimate_daily_range(day, baseline, files if is_open else None)
        if bounds and not is_open and not self._was_empty(day, baseline):
            bounds = volume.exclude_zero(day, bounds)
        result = volume.check_volume(day, day.rows, bounds, usually)
        if result.verdict == Verdict.WARNED and (again := recency.count_resent_rows(day)):
            usually += f", not counting about {again:,} that were sent again"
            once = volume.check_volume(day, day.rows - again, bounds, usually)
            result = result if once.verdict.is_failure else once

        if self._is_filling(day) and result.verdict != Verdict.WARNED:
            message = f"{day.day} has {day.rows:,} rows so far, and is judged once it has ended."
            return replace(result, verdict=Verdict.LEARNING, message=message, low=None)
        if result.verdict != Verdict.FAILED or not day.is_new:
            return result
        if day.day in self._undated:
            message = f"{result.message} With no date in its name, it is taken for a correction."
            return replace(result, verdict=Verdict.WARNED, message=message)
        settled = sum(not arrival.is_new for arrival in day.arrivals)
        if settled >= usual_files or (settled and day.day != self._latest):
            message = f"{result.message} It adds to a day that was already let in."
            return replace(result, verdict=Verdict.PASSED, message=message)
        return result

    def _split(
        self, day: Day, baseline: Sequence[Day]
    ) -> Iterator[tuple[Day, Sequence[Day], bool]]:
        """Yield each part to check, its baseline, and whether it is a fair sample of a day."""
        files = _count_usual_files(baseline)
        if files > 1 and day.day not in self._undated:
            # Each file may hold its own kind of rows, so like is compared with like.
            if (so_far := len(day.arrivals)) < files:
                baseline = [replace(other, arrivals=other.arrivals[:so_far]) for other in baseline]
            yield day, baseline, True
            return
        if len(day.arrivals) == 1 and day.day not in self._undated:
            yield day, baseline, not self._is_filling(day)
            return
        main = max(day.arrivals, key=lambda arrival: arrival.profile.rows)
        usual = median([other.rows for other in baseline] or [0])
        least = max(SUBSTANTIAL * usual, CORRECTION_ROWS)
        for arrival in [a for a in day.arrivals if a.is_new] or [main]:
            is_main = arrival is main and not day.is_published and day.day not in self._undated
            is_whole = is_main or arrival.profile.rows >= least
            yield replace(day, arrivals=(arrival,)), baseline, is_whole

    def _check_contents(
        self, day: Day, baseline: Sequence[Day], is_whole: bool
    ) -> Iterator[RuleResult]:
        if not day.rows:
            return
        yield from contents.check_scale(day, baseline, signs=is_whole)
        if not is_whole:  # A correction is a few odd rows by its nature: old, and all of one kind.
            return
        is_source = isinstance(self._table, Source)
        if is_snapshot(self._table):
            if advance := recency.check_snapshot_advances(day, baseline):
                yield advance
        elif is_source:
            yield recency.check_old_rows(day, baseline, self._seen_rows)
        yield from contents.check_nulls(day, baseline, self._table.history.group_by)
        for result in contents.check_mix(day, baseline, self._categories):
            # A model's older days have had time to mature, so its newest always differ somewhat.
            is_soft = result.verdict.is_failure and not is_source and (result.observed or 0) < 1
            yield replace(result, verdict=Verdict.WARNED) if is_soft else result
