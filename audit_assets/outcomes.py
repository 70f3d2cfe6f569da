"""The result of building a table, and of each of its rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum

from audit_assets.plain_text import join_lines, printable

READABLE = "files_are_readable"
"""The rule that a refused file fails."""
AGREEMENT = "agrees_with_origin"
"""The rule that compares a source with its database."""
RESTATEMENT = "restatement"
"""The check, and its one rule, on what a change of code does to published rows."""
RELEASE = "release.current"
"""The name under which the release is reported, as if it were one more table."""

NOT_RELEASED = "Nothing was released."
"""How the notice begins of a release step that a rollback kept from releasing."""

OTHER_DAYS_WAIT = "Changes to its inputs outside --from and --to wait for the next run."
"""The notice of a build that left a table behind its inputs. `status` repeats it as a warning."""


class Verdict(StrEnum):
    PASSED = "passed"
    LEARNING = "learning"  # too little history to judge
    EXEMPT = "exempt"  # does not apply, for the reason in the message
    WARNED = "warned"
    WAIVED = "waived"  # would block, but for a waiver
    FAILED = "failed"
    ERRORED = "errored"  # could not run, so has not passed

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.FAILED, Verdict.ERRORED)

    @property
    def is_warning(self) -> bool:
        return self in (Verdict.WARNED, Verdict.WAIVED)


class RuleKind(StrEnum):
    """The rules on history, and what a person may do when one fails."""

    VOLUME = "volume"
    MISSING_DAY = "missing_day"
    COMPANIONS = "companions"
    NULL_RATE = "null_rate"
    SCALE = "scale"
    MIX = "mix"
    REPEATS = "repeats"
    HOURS = "hours"
    SHAPE = "shape"
    VARIETY = "variety"
    SWAP = "swap"
    OLD_ROWS = "old_rows"
    FUTURE = "future"
    PARENTS = "parents"
    NEVER_SHRINKS = "never_shrinks"
    DELETIONS = "deletions"
    RETRACTED_ROWS = "retracted_rows"
    READ_AS_DECLARED = "read_as_declared"
    RESTATEMENT = "restatement"
    OTHER = ""  # no rule on history

    @classmethod
    def _missing_(cls, value: object) -> "RuleKind":
        return cls.OTHER

    @property
    def can_be_accepted(self) -> bool:
        """A time in the future cannot, as its row would win over every later change."""
        return self not in (RuleKind.FUTURE, RuleKind.OTHER)

    @property
    def can_be_waived(self) -> bool:
        """A waiver on history ends, so it does not cover harm that would outlast it."""
        return self.can_be_accepted and self is not RuleKind.RETRACTED_ROWS

    @property
    def is_about_a_publish(self) -> bool:
        """Whether it checks the step from one version of a table to the next, and not a day."""
        return self in (
            RuleKind.PARENTS,
            RuleKind.NEVER_SHRINKS,
            RuleKind.DELETIONS,
            RuleKind.RETRACTED_ROWS,
            RuleKind.READ_AS_DECLARED,
            RuleKind.RESTATEMENT,
        )


@dataclass(frozen=True)
class RuleScope:
    """Which rule on history a result comes from, and what it checked."""

    kind: RuleKind = RuleKind.OTHER
    column: str | None = None
    day: date | None = None
    rows: tuple[int, int] | None = None
    """The rows of a table that shrinks, before and after."""
    batch_ids: tuple[int, ...] = ()


WORST_FIRST = (
    Verdict.ERRORED,
    Verdict.FAILED,
    Verdict.WAIVED,
    Verdict.WARNED,
    Verdict.LEARNING,
    Verdict.PASSED,
    Verdict.EXEMPT,
)


@dataclass(frozen=True)
class RuleResult:
    """One rule's verdict on one table."""

    check: str
    """Its Dagster check: unique, non_empty, fresh, contract, history, restatement, or a name."""
    rule: str
    verdict: Verdict
    message: str
    failures: int = 0
    advice: str = ""
    """What to do about it."""
    sample: tuple[Mapping[str, str | None], ...] = ()
    """A few offending rows, each value as text."""
    stored_in: str | None = None
    """The warehouse table that holds the offending rows."""
    subject: str = ""
    """What was checked, as users read it. Code reads `scope`."""
    observed: float | None = None
    expected: float | None = None
    low: float | None = None
    high: float | None = None
    scope: RuleScope = field(default=RuleScope(), metadata={"exclude": True})
    """Stored and shown as `rule` and `subject`."""

    @property
    def safe_message(self) -> str:
        """The message with no line that users' text starts.

        A refusal keeps its line for each fault, as those were made safe when they were written.
        """
        is_refusal = (self.rule, self.verdict) == (READABLE, Verdict.FAILED)
        return printable(self.message) if is_refusal else join_lines(self.message)

    @property
    def blocks(self) -> bool:
        """Staleness makes a table untrusted, but never keeps newer data out of it."""
        return self.verdict.is_failure and self.check != "fresh"


class Status(StrEnum):
    PUBLISHED = "published"
    UNCHANGED = "unchanged"  # audited and current; there was nothing new
    NOT_CONNECTED = "not_connected"
    BLOCKED = "blocked"  # a check failed, or a file was refused
    HELD = "held"  # not attempted, because of a table upstream
    BROKE = "broke"

    @property
    def is_good(self) -> bool:
        return self in (Status.PUBLISHED, Status.UNCHANGED, Status.NOT_CONNECTED)

    @property
    def is_at_fault(self) -> bool:
        """The table itself failed, and was not held for another's sake."""
        return self in (Status.BLOCKED, Status.BROKE)


@dataclass(frozen=True)
class Outcome:
    """One attempt to build one table.

    `rows`, `version`, `data_at` and `newest_event` describe what readers have afterwards, so after
    a failed attempt they describe the last good version.
    """

    table: str
    status: Status
    at: datetime
    message: str = ""
    """How it was built, or why it was not."""
    results: tuple[RuleResult, ...] = ()
    notices: tuple[str, ...] = ()
    """Things to know that are no failure: a file that changed, a column nobody declared."""
    rows: int = 0
    rows_added: int = 0
    rows_removed: int = 0
    version: int = 0
    """Grows whenever the rows change; 0 if never published."""
    data_at: datetime | None = None
    """When the newest batch with rows that this table has consumed was loaded."""
    newest_event: datetime | None = None
    """The greatest value of the freshness rule's `loaded_at_field`."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Each column's type."""
    seconds: float = 0.0
    declared: Mapping[str, str] = field(default_factory=dict)
    """Hashes of the declarations that a good attempt evaluated."""
