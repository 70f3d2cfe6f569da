"""The input of the daily rules: a table's batches, grouped by day, and its acceptances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from audit_assets.checks.history.details import Details
from audit_assets.checks.history.profile import Profile, merge_profiles
from audit_assets.outcomes import RuleKind

WINDOW = 56
"""How many earlier batch days make the baseline."""
FEWEST_DAYS = 7
DETAILED_DAYS = WINDOW + 7
"""How many of the last batch days keep their details. Some may be left out of a baseline."""


@dataclass(frozen=True)
class Arrival:
    batch_id: int
    day: date
    dated: bool
    """The day came from the file's name."""
    file: str
    profile: Profile
    is_new: bool
    repeat_of: int | None = None
    """The batch that first brought this content. `profile` is then that batch's."""
    is_reread: bool = False
    """The file is being read again. Its day passed before, so only `future` checks it."""
    is_late: bool = False
    """It was pulled days after its day, when some of the day's rows had been updated since."""


@dataclass(frozen=True)
class AcceptedDay:
    kind: RuleKind
    day: date
    batch_ids: tuple[int, ...] = ()
    new_normal: bool = False
    column: str | None = None
    is_superseded: bool = False
    """It came with a new baseline from an earlier day, by which this day is now judged."""

    @property
    def explains_a_gap(self) -> bool:
        return self.kind in (RuleKind.MISSING_DAY, RuleKind.COMPANIONS)


@dataclass(frozen=True)
class Past:
    arrivals: Sequence[Arrival]
    """Published and new, without retracted ones."""
    acceptances: Sequence[AcceptedDay] = ()
    explained_days: frozenset[date] = frozenset()
    """Days with a retracted batch."""
    companions: Mapping[str, frozenset[date]] = field(default_factory=dict)
    """For every other source, the days for which it has a batch, or a file waiting."""
    first_load_days: Mapping[str, frozenset[date]] = field(default_factory=dict)
    """Of those, the days of that source's first load, which sets a baseline and demands nothing."""
    changed: Mapping[date, Profile] = field(default_factory=dict)
    """For a model, the present profile of each past day that changed. `arrivals` has the former."""
    updated_columns: Sequence[str] = ()
    """For a database source, the columns that its rows are known to change in as they age."""


@dataclass(frozen=True)
class Day:
    """The batches that count toward one day, in the order in which they came."""

    day: date
    arrivals: tuple[Arrival, ...]
    holiday: str | None = None
    is_near_holiday: bool = False

    @cached_property
    def details(self) -> Details:
        return self.profile.details or Details()

    @cached_property
    def profile(self) -> Profile:
        return merge_profiles([arrival.profile for arrival in self.arrivals])

    @cached_property
    def rows(self) -> int:
        return sum(arrival.profile.rows for arrival in self.arrivals)

    @cached_property
    def weekday(self) -> int:
        return self.day.weekday()

    @property
    def dated(self) -> bool:
        return any(arrival.dated for arrival in self.arrivals)

    @property
    def is_late(self) -> bool:
        return sum(a.profile.rows for a in self.arrivals if a.is_late) * 2 > self.rows

    @property
    def is_new(self) -> bool:
        return any(arrival.is_new for arrival in self.arrivals)

    @property
    def is_published(self) -> bool:
        return not all(arrival.is_new for arrival in self.arrivals)

    @property
    def place(self) -> str:
        """The day and its files, as a message names them."""
        files = [arrival.file for arrival in self.arrivals if arrival.file]
        listed = ", ".join(files[:3]) + (f" and {len(files) - 3} more" if len(files) > 3 else "")
        return f"{self.day} ({listed})" if files else str(self.day)
