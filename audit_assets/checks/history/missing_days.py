"""The rules on days that have no file: between two that have, or beside another source's."""

from collections.abc import Iterator, Sequence, Set
from datetime import date, datetime
from functools import partial
from itertools import pairwise

from audit_assets.checks.history.delivery_pattern import DeliveryPattern, list_days_between
from audit_assets.checks.history.holidays import find_closure
from audit_assets.checks.history.past import WINDOW, Day, Past
from audit_assets.checks.history.recency import report_future_file
from audit_assets.checks.history.results import finalize, make_result
from audit_assets.checks.history.volume import estimate_daily_range
from audit_assets.outcomes import RuleKind, RuleResult, Verdict
from audit_assets.project.model.calendars import holiday_name, local_time
from audit_assets.project.model.tables import Project, Source, Table, WatchedTable

MOST_LISTED = 14
"""The rest of a longer absence is one result, and is accepted as one."""
LONGEST_GAP = 400


class MissingDayRules:
    def __init__(
        self, project: Project, table: Table, past: Past, days: Sequence[Day], undated: Set[date]
    ) -> None:
        self._table, self._past = table, past
        self._days = [day for day in days if day.day not in undated]
        self._code = code = project.get_holiday_code(table)
        self._holiday, self._timezone = partial(holiday_name, code), project.timezone
        self._present = {
            day.day for day in days if day.day not in undated or self._may_be_the_days_file(day)
        }
        self._accepted = {given.day for given in past.acceptances if given.explains_a_gap}
        self._excused = {*self._accepted, *past.explained_days, *self._list_closed_days()}
        self._what = "file" if isinstance(table, Source) and table.is_fed_by_files else "rows"

    def _may_be_the_days_file(self, extra: Day) -> bool:
        """Whether undated files may be the day's own, and not a correction that came that day."""
        earlier = [day for day in self._days if day.day < extra.day][-WINDOW:]
        bounds = estimate_daily_range(extra, earlier)
        return bounds is None or extra.rows >= bounds.low

    def _learn_pattern(self, baseline: Sequence[Day]) -> DeliveryPattern:
        expected = self._table.expected if isinstance(self._table, Source | WatchedTable) else None
        return DeliveryPattern(
            baseline, self._present, self._excused, self._accepted, self._holiday, expected
        )

    def check_gap(self, day: Day, baseline: Sequence[Day], today: date) -> list[RuleResult]:
        """Check the gap that a new day closes."""
        if day.is_published or not baseline:
            return []
        if any(other.is_published for other in self._days if day.day < other.day <= today):
            return []  # It is late, and the gaps around it have had their verdict.
        previous = max(other.day for other in self._days if other.day < day.day)
        between = list_days_between(previous, day.day)
        gap = [absent for absent in between if absent not in self._present][:LONGEST_GAP]
        pattern = self._learn_pattern(baseline)
        span = pattern.list_days() if gap else []
        is_due = {absent: pattern.is_file_due(absent, span) for absent in gap}
        missing = [
            absent for absent in gap if is_due[absent] and absent not in self._past.explained_days
        ]
        if missing and missing[-1] > today:
            self._excused.update(missing)
            # Days that have not come cannot be missing, nor be accepted: the name is wrong.
            first = day.arrivals[0]
            result = report_future_file(first, today)
            return [finalize(result, self._table, day.day, files=[first.file])]
        if missing and not pattern.came_on_another_day(missing, day):
            self._excused.update(missing)
            if closure := self._report_closure(missing):
                return [closure]
            why = f"though {day.day} has, and such days always had"
            if not day.dated and (small := pattern.find_small_files(missing, day)):
                why += f"; {small[0].file} has too few rows ({small[0].profile.rows}) to be it"
            return list(self._report_missing(RuleKind.MISSING_DAY, missing, why))
        if None in is_due.values() or (not gap and len(baseline) < 4):
            verdict, message = Verdict.LEARNING, "Too few days to know which always have rows."
        else:
            verdict, message = Verdict.PASSED, f"No usual day is missing before {day.day}."
        result = make_result(RuleKind.MISSING_DAY, verdict, message)
        return [finalize(result, self._table, day.day)]

    def _report_closure(self, missing: Sequence[date]) -> RuleResult | None:
        """Warn of days around a holiday on which the shop was evidently shut."""
        if min((b.day - a.day).days for a, b in pairwise(self._days[-8:])) > 3:
            return None  # A weekly file holds the days on which the shop was open, too.
        holiday = find_closure(self._code, missing, self._present)
        if len(missing) == 1 and not any(day.holiday for day in self._days):
            holiday = holiday or self._holiday(missing[0])  # It was never seen to open on one.
        if holiday is None or missing[0] in self._accepted:
            return None
        days = f"{missing[0]}" + f" to {missing[-1]}" * (len(missing) > 1)
        message = (
            f"{self._table.key} has no {self._what} for {days}, around {holiday}. It is taken to "
            "have been shut."
        )
        result = make_result(RuleKind.MISSING_DAY, Verdict.WARNED, message, 0, 1, 1)
        return finalize(result, self._table, missing[0])

    def _list_closed_days(self) -> Iterator[date]:
        """List the days of the gaps that a holiday explains."""
        for before, after in pairwise(self._days):
            if 2 < (after.day - before.day).days < LONGEST_GAP:
                gap = list(list_days_between(before.day, after.day))
                if find_closure(self._code, gap, self._present):
                    yield from gap

    def check_companions(self, baseline: Sequence[Day], now: datetime) -> Iterator[RuleResult]:
        """Check the days that other sources have reached and this one has not."""
        if not baseline or not any(self._past.companions.values()):
            return
        pattern = self._learn_pattern(baseline)
        last = self._days[-1].day
        overdue: dict[date, str] = {}
        waiting = None
        for other, theirs in sorted(self._past.companions.items()):
            ahead = sorted(day for day in theirs if day > last)
            if not ahead:
                continue
            span = [day for day in pattern.list_days() if day in theirs]
            first_load = self._past.first_load_days.get(other, frozenset())
            for previous, day in zip([last, *ahead], ahead, strict=False):
                if (day - previous).days > WINDOW:  # A file without a date, during a replay.
                    break
                if (day - now.date()).days > 1:  # That file's name is at fault, in any time zone.
                    break
                is_settled = day in first_load or day in self._past.explained_days
                if is_settled or day in self._present or not pattern.is_file_due(day, span):
                    continue
                due = pattern.estimate_due_time(day, self._timezone)
                if due is None or due <= now:
                    overdue.setdefault(day, other)
                else:
                    waiting = waiting or (day, other, due)
        if overdue:
            others = " and ".join(sorted(set(overdue.values())))
            why = f"though {others} has, and they always came together"
            yield from self._report_missing(RuleKind.COMPANIONS, sorted(overdue), why)
        elif waiting:
            day, other, due = waiting
            message = (
                f"{other} has a file for {day}; that of {self._table.key} is not due before "
                f"{local_time(due, self._timezone)}."
            )
            result = make_result(RuleKind.COMPANIONS, Verdict.PASSED, message)
            yield finalize(result, self._table, day)
        else:
            verdict, message = Verdict.PASSED, "No file is missing beside another source's."
            if (last - baseline[0].day).days < 13:
                verdict, message = Verdict.LEARNING, "Too few days to know what comes together."
            yield finalize(make_result(RuleKind.COMPANIONS, verdict, message), self._table, last)

    def _report_missing(
        self, kind: RuleKind, days: Sequence[date], why: str
    ) -> Iterator[RuleResult]:
        for index, day in enumerate(days[: MOST_LISTED + 1]):
            more = len(days) - index - 1 if index == MOST_LISTED else 0
            rest = f" Nor for {more} more days after it." if more else ""
            message = f"{self._table.key} has no {self._what} for {day:%A} {day}, {why}.{rest}"
            result = make_result(kind, Verdict.FAILED, message, observed=0, expected=1, low=1)
            yield finalize(result, self._table, day, is_accepted=day in self._accepted)
