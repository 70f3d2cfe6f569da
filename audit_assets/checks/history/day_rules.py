"""Run the rules on one day's volume and contents, choosing which of its files each sees."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from datetime import date
from functools import partial
from statistics import median

from audit_assets.checks.history import findings, recency, volume
from audit_assets.checks.history.detectors.base import Detector, Scene
from audit_assets.checks.history.past import Day
from audit_assets.checks.history.results import find_skip_reason, make_result
from audit_assets.checks.history.roles import infer_roles
from audit_assets.outcomes import RuleKind, RuleResult, RuleScope, Verdict
from audit_assets.project.model.tables import Project, Source, Table, WatchedTable
from audit_assets.sql.time_zones import load_zone

SUBSTANTIAL = 0.25
CORRECTION_ROWS = 10
"""An additional file below that share of a usual one, or below these rows, is a correction."""
_SEVERITY = (Verdict.PASSED, Verdict.LEARNING, Verdict.WARNED, Verdict.FAILED)


def is_snapshot(table: Table) -> bool:
    if isinstance(table, WatchedTable):
        return not table.history.day_column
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
        self._types = next((d.details.types for d in reversed(days) if d.details.types), {})
        self._empty_days = [day.day for day in days if not day.rows and not day.is_new]
        self._seen_rows = recency.SeenRows(days)
        self._double_counting: dict[bool, str | None] = {}

    def check(self, day: Day, baseline: Sequence[Day]) -> list[RuleResult]:
        """Check the day's volume and contents. Of several files, keep each rule's worst result."""
        worst: dict[RuleScope, RuleResult] = {}
        counted, drop = self._check_volume(day, baseline)
        for part, like, is_whole in self._split(day, baseline):
            for result in self._check_contents(part, like, is_whole, drop):
                other = worst.setdefault(result.scope, result)
                if _SEVERITY.index(result.verdict) > _SEVERITY.index(other.verdict):
                    worst[result.scope] = result
        if (resend := recency.find_unusual_resend(day, baseline)) and (
            model := self._find_double_counting_model(within_a_file=False)
        ):
            result = recency.report_resend(day, resend, model)
            worst[result.scope] = result
        return [counted, *worst.values()]

    def _find_double_counting_model(self, *, within_a_file: bool) -> str | None:
        from audit_assets.checks.history import double_counts  # sqlglot is slow to import

        if within_a_file not in self._double_counting:
            self._double_counting[within_a_file] = double_counts.find_double_counting_model(
                self._project, self._table, self._today, within_a_file=within_a_file
            )
        return self._double_counting[within_a_file]

    def check_unfinished(self, day: Day, baseline: Sequence[Day]) -> RuleResult | None:
        """Warn if a day ended without a file that always comes, or without many of its rows."""
        files = _count_usual_files(baseline)
        if len(day.arrivals) >= files:
            return None
        usually = f"from {files} files, and it had {len(day.arrivals)}"
        bounds = volume.estimate_daily_range(day, baseline)
        result = volume.check_volume(day, day.rows, bounds, usually)
        if result.verdict.is_failure:
            return replace(result, verdict=Verdict.WARNED)
        alike = [other for other in baseline if other.weekday == day.weekday and not other.holiday]
        alike += [other for other in baseline[-14:] if not other.holiday]
        if day.holiday or bounds is None or any(len(other.arrivals) < files for other in alike):
            return None
        had = len(day.arrivals)
        message = f"{day.place} ended with {had} of the {files} files that such a day always had."
        return make_result(RuleKind.VOLUME, Verdict.WARNED, message, had, files, files)

    def _is_filling(self, day: Day) -> bool:
        is_whole = isinstance(self._table, Source) or is_snapshot(self._table)
        return not is_whole and day.day >= self._today

    def _was_empty(self, day: Day, baseline: Sequence[Day]) -> bool:
        """Whether a day without rows was let in during the last year."""
        known = (*self._empty_days, *(other.day for other in baseline if not other.rows))
        return any(0 < (day.day - empty).days < 366 for empty in known)

    def _check_volume(self, day: Day, baseline: Sequence[Day]) -> tuple[RuleResult, float]:
        """Give the result, and the evidence in a drop that is too slight to fail it."""
        if is_snapshot(self._table):
            bounds = volume.estimate_snapshot_range(baseline)
            return volume.check_volume(day, day.rows, bounds, "as in the last snapshot"), 0
        usually = f"on a {day.day:%A}" + (f", or fewer on {day.holiday}" if day.holiday else "")
        files, usual_files = len(day.arrivals), _count_usual_files(baseline)
        is_open = files < usual_files and day.day == self._latest
        if is_open:
            usually += f" from the first {files} of {usual_files} files"
        bounds = volume.estimate_daily_range(day, baseline, files if is_open else None)
        if bounds and not is_open and not self._was_empty(day, baseline):
            bounds = volume.exclude_zero(day, bounds)
        result = volume.check_volume(day, day.rows, bounds, usually)
        is_surge = result.verdict == Verdict.WARNED and day.rows > (result.high or 0)
        if is_surge and (again := recency.count_resent_rows(day)):
            usually += f", not counting about {again:,} that were sent again"
            once = volume.check_volume(day, day.rows - again, bounds, usually)
            result = result if once.verdict.is_failure else once
        is_whole = not (is_open or self._is_filling(day) or day.day in self._undated)
        is_slight = is_whole and result.verdict is Verdict.PASSED
        if bounds and is_slight and not find_skip_reason(self._table, result.scope):
            return result, volume.score_drop(day, bounds)
        return self._excuse_volume(day, result, usual_files), 0

    def _excuse_volume(self, day: Day, result: RuleResult, usual_files: int) -> RuleResult:
        if self._is_filling(day) and day.rows <= (result.high or day.rows):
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
            if (so_far := len(day.arrivals)) < files and day.day == self._latest:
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
        self, day: Day, baseline: Sequence[Day], is_whole: bool, drop: float
    ) -> Iterator[RuleResult]:
        if not day.rows:
            return
        is_source = isinstance(self._table, Source)
        # A correction is a few odd rows by its nature: old, and all of one kind.
        watches = findings.OF_ANY_ROWS
        if is_whole:
            watches = findings.OF_FILES if is_source else findings.OF_A_WHOLE_DAY
            if is_snapshot(self._table):
                if advance := recency.check_snapshot_advances(day, baseline):
                    yield advance
            elif is_source:
                yield recency.check_old_rows(day, baseline, self._seen_rows)
        scene = self._set_scene(day, baseline)
        for result in findings.judge_contents(
            scene, watches, partial(self._is_wanted, scene), drop
        ):
            yield self._soften(result) if result.verdict.is_failure else result

    def _set_scene(self, day: Day, baseline: Sequence[Day]) -> Scene:
        # A day without details is an old one of a model, whose types the newest days tell.
        types = day.details.types or self._types
        earlier = [(other.day, other.details) for other in baseline]
        roles = infer_roles(self._project, self._table, types, earlier, [(day.day, day.details)])
        return Scene(day, baseline, roles, load_zone(self._project.timezone))

    def _is_wanted(self, scene: Scene, detector: Detector) -> bool:
        scopes = (RuleScope(detector.kind, name) for name in (detector.column, detector.partner))
        return not any(find_skip_reason(self._table, scope) for scope in scopes)

    def _soften(self, result: RuleResult) -> RuleResult:
        """Let a finding pass, or only warn, where it is known to do no harm."""
        kind = result.scope.kind
        if kind is RuleKind.REPEATS:
            if model := self._find_double_counting_model(within_a_file=True):
                return replace(result, message=f"{result.message} {model} may count them twice.")
            if any(self._table.key in model.inputs for model in self._project.models):
                message = f"{result.message} Every model that reads it drops repeats."
                return replace(result, verdict=Verdict.PASSED, message=message)
        # A model's older days have had time to mature, so its newest always differ somewhat.
        is_partial = 0 < (result.observed or 0) < 1
        if kind is RuleKind.MIX and is_partial and not isinstance(self._table, Source):
            return replace(result, verdict=Verdict.WARNED)
        return result
