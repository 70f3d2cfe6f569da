"""Works out whether a source's day should have a file, and by when it should be loaded."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from itertools import takewhile

from audit_assets.project.model.calendars import DAY, holiday_name, is_expected, moments_after
from audit_assets.project.model.tables import Project, Source
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.ledger import Batch

_LONGEST_LAG = 7
_RECENT_LOADS = 60
_INSTANT = timedelta(microseconds=1)


class DueTimes:
    """A day's file is due by the source's deadline or, with only `expected`, by midnight.

    No setting says whether the file named for Monday comes on Monday or on Tuesday. So `lag` is
    the fewest days within which a quarter of the recent loads were in time.
    """

    def __init__(self, project: Project, source: Source, batches: Sequence[Batch]) -> None:
        self._project, self._source = project, source
        self._zone = load_zone((source.deadline or source.expected or project).timezone)
        self._days = {batch.day for batch in batches}
        # A pull that finds no new row leaves no batch, and is neither late nor missing.
        self.is_declared = source.is_fed_by_files and bool(source.deadline or source.expected)
        loads = {b.loaded_at: b.day for b in sorted(batches, key=lambda b: b.day) if not b.misdated}
        self.first_load = min(loads, default=None)
        # The first load is made by hand at any hour, and so counts only while it is the only one.
        recent = sorted(loads)[1:][-_RECENT_LOADS:] or list(loads)
        lags = (self._measure_lag(loads[at], at) for at in recent if self.is_declared)
        known = sorted(lag for lag in lags if lag is not None)
        self.lag = known[(len(known) - 1) // 4] if known else 1
        if len(loads) == 1:  # That an export was some days old says nothing of the feed.
            self.lag = min(self.lag, 1)

    def _measure_lag(self, day: date, loaded_at: datetime) -> int | None:
        lags = range(_LONGEST_LAG + 1)
        return next((lag for lag in lags if loaded_at <= self._compute_due(day, lag)), None)

    def find_due(self, day: date) -> datetime | None:
        return self._compute_due(day, self.lag) if self.is_declared else None

    def is_ruled_out(self, day: date) -> bool:
        """Whether the source's `expected` says that no file comes for this day."""
        return not is_expected(self._source.expected, day)

    def is_wanted(self, day: date) -> bool:
        """Whether the day should have a file.

        A deadline speaks of builds. So without `expected` it asks for no file on a holiday, nor on
        a weekday that mostly had none.
        """
        if not self.is_declared or self._source.expected:
            return self.is_declared and not self.is_ruled_out(day)
        if holiday_name(self._project.get_holiday_code(self._source), day):
            return False
        first, last = min(self._days, default=day), max(self._days, default=day)
        weeks = (day + 7 * n * DAY for n in range(-8, 9) if n)
        alike = [other in self._days for other in weeks if first <= other <= last]
        has_deadline = is_expected(self._source.deadline, day + self.lag * DAY)
        return sum(alike) * 2 > len(alike) if alike else has_deadline

    def _compute_due(self, day: date, lag: int) -> datetime:
        # A source that works on weekdays sends Friday's file on Monday.
        day += lag * DAY
        day = next((day + n * DAY for n in range(32) if not self.is_ruled_out(day + n * DAY)), day)
        start, end = (datetime.combine(on, time(), self._zone) for on in (day, day + DAY))
        if (deadline := self._source.deadline) is None:
            return end
        later = moments_after(deadline, start - _INSTANT)
        first = next(later, end)
        due = max([first, *takewhile(lambda at: at < end, later)])
        schedule = self._project.schedule
        starts_then = schedule and next(moments_after(schedule, due - _INSTANT), None) == due
        return due + self._project.run_deadline if starts_then else due
