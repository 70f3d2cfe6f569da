"""Judges a source whose rows get their day from a column, in however many pulls they came.

Two things differ from files. A day fills up over any number of pulls, until it has ended. And a
day that is pulled late, as all of a first pull are, shows only the rows that nobody has updated
since: fewer than it had, and further on in their lives.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from statistics import median

from audit_assets.checks.history import volume
from audit_assets.checks.history.day_rules import CORRECTION_ROWS, SUBSTANTIAL, DayRules
from audit_assets.checks.history.detectors.base import Detector, Scene
from audit_assets.checks.history.past import Day
from audit_assets.checks.history.results import make_result
from audit_assets.outcomes import RuleKind, RuleResult, Verdict
from audit_assets.project.model.tables import Project, Table
from audit_assets.sql.time_zones import load_zone

DAYS_ON_TIME = 14
"""With this many days that were pulled on time, those that were not leave the baseline."""


def drop_late_days(baseline: Sequence[Day], updated: Sequence[str]) -> Sequence[Day]:
    on_time = [day for day in baseline if not day.is_late]
    return on_time if updated and len(on_time) >= DAYS_ON_TIME else baseline


class PulledDayRules(DayRules):
    def __init__(
        self,
        project: Project,
        table: Table,
        days: Sequence[Day],
        updated: Sequence[str],
        today: date,
    ) -> None:
        super().__init__(project, table, days, set(), today)
        self._updated = set(updated)
        self._whole = {day.day: day.arrivals for day in days}
        self._last_published = max((d.day for d in days if d.is_published), default=date.min)

    def check(self, day: Day, baseline: Sequence[Day]) -> list[RuleResult]:
        results = super().check(day, baseline)
        if self._is_unlike(day, baseline) and not self._was_closed(day):
            message = (
                f"{', '.join(sorted(self._updated))}: updates change these, so only their scale is "
                f"judged until {DAYS_ON_TIME} days have been pulled on time."
            )
            results.append(make_result(RuleKind.MIX, Verdict.LEARNING, message))
        return results

    def check_unfinished(self, day: Day, baseline: Sequence[Day]) -> RuleResult | None:
        """Warn if a day that was last seen while it was filling got too few rows after that."""
        seen = max(arrival.profile.taken_at or 0 for arrival in day.arrivals)
        if datetime.fromtimestamp(seen, load_zone(self._project.timezone)).date() > day.day:
            return None
        result = self._count(day, baseline)[0]
        return replace(result, verdict=Verdict.WARNED) if result.verdict.is_failure else None

    def _is_filling(self, day: Day) -> bool:
        return day.day >= self._today

    def _was_closed(self, day: Day) -> bool:
        """Whether a later day is published, so that all this one can gain is late rows."""
        return day.day < self._last_published

    def _is_part(self, day: Day) -> bool:
        return self._is_filling(day) or day.arrivals != self._whole.get(day.day)

    def _is_unlike(self, day: Day, baseline: Sequence[Day]) -> bool:
        """Whether the day and its baseline may show rows at different ages."""
        return bool(self._updated) and any(other.is_late for other in (day, *baseline))

    def _count(self, day: Day, baseline: Sequence[Day]) -> tuple[RuleResult, volume.Range | None]:
        bounds = volume.estimate_daily_range(day, baseline)
        usually = f"on a {day.day:%A}" + (f", or fewer on {day.holiday}" if day.holiday else "")
        return volume.check_volume(day, day.rows, bounds, usually), bounds

    def _check_volume(self, day: Day, baseline: Sequence[Day]) -> tuple[RuleResult, float]:
        result, bounds = self._count(day, baseline)
        is_surge = result.verdict is Verdict.WARNED and day.rows > (result.high or 0)
        is_unlike = self._is_unlike(day, baseline)
        if is_surge and is_unlike:
            message = (
                f"{day.place} has {day.rows:,} rows. Earlier days have lost theirs to updates."
            )
            return replace(result, verdict=Verdict.PASSED, message=message, high=None), 0
        if self._is_filling(day):
            return (result if is_surge else self._excuse_volume(day, result, 1)), 0
        if result.verdict.is_failure and self._was_closed(day):
            message = f"{result.message} It only gains rows that came late."
            return replace(result, verdict=Verdict.PASSED, message=message), 0
        if result.verdict.is_failure and self._updated and day.is_late:
            message = f"{result.message} It was pulled late, and may have lost rows to updates."
            return replace(result, verdict=Verdict.WARNED, message=message), 0
        is_fair = result.verdict is Verdict.PASSED and not (is_unlike or self._was_closed(day))
        return result, volume.score_drop(day, bounds) if bounds and is_fair else 0

    def _split(
        self, day: Day, baseline: Sequence[Day]
    ) -> Iterator[tuple[Day, Sequence[Day], bool]]:
        """Yield the day so far, and its new rows alone, which those before them would dilute."""
        least = max(
            SUBSTANTIAL * median([other.rows for other in baseline] or [0]), CORRECTION_ROWS
        )
        new = replace(day, arrivals=tuple(a for a in day.arrivals if a.is_new))
        if not self._was_closed(day):
            yield day, baseline, not self._is_filling(day) or day.rows >= least
        if new.arrivals and (day.is_published or self._was_closed(day)):
            yield new, baseline, new.rows >= least

    def _check_contents(
        self, day: Day, baseline: Sequence[Day], is_whole: bool, drop: float
    ) -> Iterator[RuleResult]:
        is_part = self._is_part(day) or self._was_closed(day)
        for result in super()._check_contents(day, baseline, is_whole, drop):
            kind, is_fraction = result.scope.kind, 0 < (result.observed or 0) < 1
            if kind is RuleKind.OLD_ROWS and (is_part or self._is_unlike(day, baseline)):
                continue
            # Some hours of a day have another mix than all of it.
            is_excused = kind is RuleKind.MIX and is_part and is_fraction
            yield replace(result, verdict=Verdict.PASSED) if is_excused else result

    def _is_wanted(self, scene: Scene, detector: Detector) -> bool:
        is_part = self._is_part(scene.day) or self._was_closed(scene.day)
        if is_part and detector.kind is RuleKind.HOURS:
            return False
        is_aging = not self._updated.isdisjoint((detector.column, detector.partner))
        is_unfair = is_aging and (is_part or self._is_unlike(scene.day, scene.baseline))
        is_excused = is_unfair and detector.kind is not RuleKind.SCALE
        return not is_excused and super()._is_wanted(scene, detector)
