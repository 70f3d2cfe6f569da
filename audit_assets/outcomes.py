"""What building a table came to. The build writes it, and everything else shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

RELEASE = "release.current"
"""The name under which the release is reported, as if it were one more table."""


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


@dataclass(frozen=True)
class RuleResult:
    """One rule's verdict on one table."""

    check: str
    """Its Dagster check: unique, non_empty, fresh, contract, history, or a name."""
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
    """What was judged, where a rule gives several results: an ISO day for checks on history."""
    observed: float | None = None
    expected: float | None = None
    low: float | None = None
    high: float | None = None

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
