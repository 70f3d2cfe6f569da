"""What the journal holds, as values, and their stored form."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, overload

from audit_assets.outcomes import Outcome, RuleResult, Status, Verdict

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    started_at: datetime
    """When it was queued, until it starts."""
    deadline: datetime
    last_seen: datetime
    """When it started, or last recorded an outcome."""
    ended_at: datetime | None = None
    succeeded: bool = False
    message: str = ""
    outcomes: int = 0
    failures: int = 0
    """How many tables it left failed. One that passed on a retry is not among them."""


@dataclass(frozen=True)
class StandingWarning:
    """A warning on the version that readers have, and since when its rule has warned."""

    result: RuleResult
    since: datetime


@dataclass(frozen=True)
class TableRecord:
    """A table's past, folded into what matters now."""

    latest: Outcome
    run_id: str
    since: datetime
    """When its attempts last turned from good to bad, or back."""
    good: Outcome | None = None
    """The last good attempt, without its results."""
    warnings: tuple[StandingWarning, ...] = ()
    released: Outcome | None = None
    """What `good` was when the release was last good."""
    unreleased_since: datetime | None = None
    """When it first got a version that the release lacks."""
    changed_at: datetime | None = None
    """When its rows last changed."""
    is_lost: bool = False
    """The warehouse was found without the version in `good`."""
    retracted_at: datetime | None = None
    """When a batch was retracted that it has not been rebuilt without."""


@dataclass(frozen=True)
class Heartbeat:
    at: datetime
    since: datetime
    """The start of the present unbroken series."""
    tolerance: timedelta
    """A longer silence means that it has stopped."""


@dataclass(frozen=True)
class Snapshot:
    """All that a judgement needs from the journal, read at one moment."""

    tables: Mapping[str, TableRecord] = field(default_factory=dict)
    runs: tuple[RunRecord, ...] = ()
    """Runs that are unfinished or failed, and that no later run has made up for; oldest first."""
    watched_since: Mapping[str, datetime] = field(default_factory=dict)
    heartbeats: Mapping[str, Heartbeat] = field(default_factory=dict)


def advance(state: TableRecord | None, run_id: str, outcome: Outcome) -> TableRecord:
    """The state after one more attempt."""
    state = state or TableRecord(outcome, run_id, outcome.at)
    turned = state.latest.status.is_good != outcome.status.is_good
    state = replace(
        state, latest=outcome, run_id=run_id, since=outcome.at if turned else state.since
    )
    if not outcome.status.is_good:
        return state
    # A new warehouse counts versions from the start, so there an equal number proves nothing.
    is_released = (
        state.released is not None
        and state.released.version == outcome.version
        and not (state.is_lost or state.unreleased_since)
    )
    has_changed = state.is_lost or state.good is None or state.good.version != outcome.version
    return replace(
        state,
        changed_at=outcome.at if has_changed else state.changed_at,
        is_lost=False,
        retracted_at=None,
        good=replace(outcome, results=(), notices=(), columns={}),
        warnings=_standing(state.warnings, outcome),
        unreleased_since=None if is_released else state.unreleased_since or outcome.at,
    )


def _standing(before: tuple[StandingWarning, ...], outcome: Outcome) -> tuple[StandingWarning, ...]:
    since = {warning.result.rule: warning.since for warning in before}
    standing = {}
    if outcome.status is Status.UNCHANGED:
        # The rows are the same, so what was not judged again is still true of them.
        judged = {result.check for result in outcome.results}
        standing = {w.result.rule: w for w in before if w.result.check not in judged}
    for result in outcome.results:
        if result.verdict.is_warning:
            started = since.get(result.rule, outcome.at)
            standing[result.rule] = StandingWarning(replace(result, sample=()), started)
    return tuple(standing.values())


def stamp(at: datetime) -> int:
    """Microseconds since 1970: exact, ordered, and the same in every database."""
    return (at - _EPOCH) // _MICROSECOND


@overload
def moment(stamped: int) -> datetime: ...
@overload
def moment(stamped: None) -> None: ...
def moment(stamped: int | None) -> datetime | None:
    return None if stamped is None else _EPOCH + stamped * _MICROSECOND


def to_text(value: Outcome | TableRecord) -> str:
    return json.dumps(value, default=_plain, separators=(",", ":"))


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return stamp(value if value.tzinfo else value.replace(tzinfo=UTC))
    if isinstance(value, Mapping):
        return dict(value)
    return vars(value) if hasattr(value, "__dataclass_fields__") else float(value)


def _known(kind: type[Any], stored: dict[str, Any]) -> dict[str, Any]:
    """A later release may add fields without a new format."""
    return {name: value for name, value in stored.items() if name in kind.__dataclass_fields__}


def _result(stored: dict[str, Any]) -> RuleResult:
    typed: dict[str, Any] = {
        "verdict": Verdict(stored["verdict"]),
        "sample": tuple(stored["sample"]),
    }
    return RuleResult(**_known(RuleResult, stored) | typed)


def _outcome(stored: dict[str, Any]) -> Outcome:
    typed: dict[str, Any] = {
        "status": Status(stored["status"]),
        "results": tuple(map(_result, stored["results"])),
        "notices": tuple(stored["notices"]),
    }
    times = {name: moment(stored[name]) for name in ("at", "data_at", "newest_event")}
    return Outcome(**_known(Outcome, stored) | typed | times)


def outcome_from(text: str) -> Outcome:
    return _outcome(json.loads(text))


def state_from(text: str) -> TableRecord:
    stored = json.loads(text)
    return TableRecord(
        latest=_outcome(stored["latest"]),
        run_id=stored["run_id"],
        since=moment(stored["since"]),
        good=stored["good"] and _outcome(stored["good"]),
        warnings=tuple(
            StandingWarning(_result(w["result"]), moment(w["since"])) for w in stored["warnings"]
        ),
        released=stored["released"] and _outcome(stored["released"]),
        unreleased_since=moment(stored["unreleased_since"]),
        changed_at=moment(stored.get("changed_at")),
        is_lost=stored.get("is_lost", False),
        retracted_at=moment(stored.get("retracted_at")),
    )
