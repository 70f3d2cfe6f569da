"""Finds what became of each of a source's recent days, for the report's calendar."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

from audit_assets.checks.history.acceptances import pin_held_days
from audit_assets.ingest.landing.pull_names import lists_deletions
from audit_assets.outcomes import RuleKind
from audit_assets.project.model.calendars import DAY
from audit_assets.project.model.tables import Project, Source
from audit_assets.report.due_times import DueTimes
from audit_assets.report.held_files import HeldFile
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.ledger import Batch, Decision, Ledger

WEEKS = 6
_ABSENCES = (RuleKind.MISSING_DAY, RuleKind.COMPANIONS)


class DayState(StrEnum):
    """Where several hold of one day, the first is the day's own."""

    HELD = "held"
    ACCEPTED = "accepted"
    LATE = "late"
    ARRIVED = "arrived"
    RETRACTED = "retracted"
    MISSING = "missing"
    AWAITED = "awaited"
    NOT_EXPECTED = "not_expected"
    NO_FILE = "no_file"  # and nothing says that there should be one


@dataclass(frozen=True)
class DayEvent:
    state: DayState
    files: Sequence[str] = ()
    rows: int | None = None
    loaded_at: datetime | None = None
    due_at: datetime | None = None
    decision: Decision | None = None

    @property
    def is_notable(self) -> bool:
        quiet = (DayState.ARRIVED, DayState.AWAITED, DayState.NOT_EXPECTED, DayState.NO_FILE)
        return self.state not in quiet or self.rows == 0


@dataclass(frozen=True)
class SourceDay:
    day: date
    events: Sequence[DayEvent]
    """Empty before the source's first day, and after today."""

    @property
    def states(self) -> list[DayState]:
        """Those to draw. That a held or accepted day has arrived goes without saying."""
        states = list(dict.fromkeys(event.state for event in self.events))
        return states[:1] + [state for state in states[1:] if state is not DayState.ARRIVED]


@dataclass(frozen=True)
class SourceCalendar:
    key: str
    weeks: Sequence[Sequence[SourceDay]]
    """From Monday to Sunday. The last has today."""
    notable: Sequence[SourceDay]
    """The days that need a word, newest first. A held day is here even if no week shows it."""
    newest: date | None
    """The last day that has a loaded file."""
    lag: int | None
    """How many days after its own a file is due. None if no file is ever due."""
    has_failed: bool
    """Its last attempt published nothing, whether or not any one day is at fault."""


def build_calendar(
    project: Project,
    source: Source,
    ledger: Ledger,
    held: Sequence[HeldFile],
    now: datetime,
    has_failed: bool,
) -> SourceCalendar | None:
    """Give None for a source that has had no file."""
    finder = _DayFinder(project, source, ledger, held, now)
    if finder.first is None:
        return None
    start = finder.today - (finder.today.weekday() + 7 * (WEEKS - 1)) * DAY
    shown = [start + n * DAY for n in range(7 * WEEKS)]
    days = {day: finder.describe(day) for day in {*shown, *finder.held, *finder.absent}}
    notable = [one for one in days.values() if any(event.is_notable for event in one.events)]
    live = [
        batch.day for group in finder.batches.values() for batch in group if not batch.retracted
    ]
    return SourceCalendar(
        source.key,
        [[days[day] for day in shown[7 * n : 7 * n + 7]] for n in range(WEEKS)],
        sorted(notable, key=lambda one: one.day, reverse=True),
        max(live, default=None),
        finder.due.lag if finder.due.is_declared else None,
        has_failed or source.key in ledger.rejections,
    )


class _DayFinder:
    def __init__(
        self,
        project: Project,
        source: Source,
        ledger: Ledger,
        held: Sequence[HeldFile],
        now: datetime,
    ) -> None:
        self.now, self.today = now, now.astimezone(load_zone(project.timezone)).date()
        every = pin_held_days(ledger, source.key, ledger.batches(source.key))
        every = [batch for batch in every if not lists_deletions(batch.file)]
        self.due = DueTimes(project, source, every)
        self.batches: dict[date, list[Batch]] = defaultdict(list)
        for batch in every:
            self.batches[batch.day].append(batch)
        self.held: dict[date, list[str]] = defaultdict(list)
        for file in held:
            self.held[file.day].append(file.name)
        self.absent: set[date] = set()
        rejection = ledger.rejections.get(source.key)
        for scope in (failure.scope for failure in (rejection.held if rejection else ())):
            if scope.day and scope.kind in _ABSENCES:
                self.absent.add(scope.day)
            elif scope.day and not scope.kind.is_about_a_publish:
                self.held.setdefault(scope.day, [])
        self.acceptances = [
            one
            for one in ledger.acceptances(source.key)
            if not one.held.scope.kind.is_about_a_publish
        ]
        self.first = min([*self.batches, *self.held], default=None)

    def describe(self, day: date) -> SourceDay:
        events = [*self._list_loads(day), *self._list_acceptances(day)]
        if day in self.held:
            events.append(DayEvent(DayState.HELD, self.held[day]))
        if not events and self.first and (self.first <= day <= self.today or day in self.absent):
            events.append(self._explain_absence(day))
        return SourceDay(day, sorted(events, key=lambda event: list(DayState).index(event.state)))

    def _list_loads(self, day: date) -> Iterator[DayEvent]:
        batches = self.batches.get(day, [])
        if live := [batch for batch in batches if not batch.retracted]:
            # A day is on time if its first rows were, whatever corrections followed.
            first = min(live, key=lambda batch: (not batch.rows, batch.loaded_at))
            due, watched_since = self.due.find_due(day), self.due.first_load
            is_judged = not first.misdated and not self.due.is_ruled_out(day)
            is_late = bool(due and watched_since and max(watched_since, due) < first.loaded_at)
            yield DayEvent(
                DayState.LATE if is_judged and is_late else DayState.ARRIVED,
                [batch.file for batch in live],
                None if all(b.repeat_of for b in live) else sum(batch.rows for batch in live),
                None if first.misdated else first.loaded_at,
                due if is_judged and is_late else None,
            )
        for batch in batches:
            if batch.retracted and not (batch.reload and live):  # unless it was only read again
                yield DayEvent(DayState.RETRACTED, [batch.file], decision=batch.retracted)

    def _list_acceptances(self, day: date) -> Iterator[DayEvent]:
        """Yield the decisions that stand: on files still loaded, or on a day still without any."""
        batches = self.batches.get(day, [])
        live = {batch.sha256 for batch in batches if not batch.retracted}
        decisions = [
            one.decision
            for one in self.acceptances
            if one.held.scope.day == day
            and (live >= set(one.held.contents) if one.held.contents else not batches)
        ]
        yield from (DayEvent(DayState.ACCEPTED, decision=one) for one in dict.fromkeys(decisions))

    def _explain_absence(self, day: date) -> DayEvent:
        if day in self.absent:
            return DayEvent(DayState.MISSING)
        if self.due.is_ruled_out(day):
            return DayEvent(DayState.NOT_EXPECTED)
        if not self.due.is_wanted(day) or (due := self.due.find_due(day)) is None:
            return DayEvent(DayState.NO_FILE)
        return DayEvent(DayState.MISSING if due < self.now else DayState.AWAITED, due_at=due)
