"""Takes the times that a wrong clock stamped in the future out of what the journal says."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from audit_assets.outcomes import Outcome
from audit_assets.state.clock import EVENT_LEAD, find_horizon
from audit_assets.state.journal import Journal
from audit_assets.state.journal_records import Snapshot, TableRecord

_ATTEMPTS_SEARCHED = 500


def read_believable(journal: Journal, now: datetime) -> tuple[Snapshot, dict[str, datetime]]:
    """Read the journal, with each such time replaced by the last one that can be believed.

    Also give, for each table that had one, the time that its build or its data claimed.
    """
    horizon = find_horizon(now)
    snapshot = journal.snapshot(horizon)
    tables, claimed = dict(snapshot.tables), {}
    for key, state in snapshot.tables.items():
        versions = [version for version in (state.good, state.released) if version]
        stamps = [at for v in versions for at in (v.at, v.data_at) if at and at > horizon]
        if stamps:
            past = [o for o in journal.history(key, _ATTEMPTS_SEARCHED) if o.status.is_good]
            first = _find_last([snapshot.watched_since.get(key)], horizon) or now
            state = replace(
                state,
                good=state.good and _correct(state.good, past, first, horizon),
                released=state.released and _correct(state.released, past, first, horizon),
            )
            if any(version.at > horizon for version in versions[:1]):
                claimed[key] = max(stamps)
        tables[key] = _correct_changes(state, now, horizon)
    return replace(snapshot, tables=tables), claimed


def _correct(
    version: Outcome, past: Sequence[Outcome], first: datetime, horizon: datetime
) -> Outcome:
    """A time of data for which there is no earlier one stays, and fails the freshness rule."""
    past = [version, *(outcome for outcome in past if outcome.version <= version.version)]
    events = (outcome.newest_event for outcome in past)
    return replace(
        version,
        at=_find_last((outcome.at for outcome in past), horizon) or first,
        data_at=version.data_at
        and (_find_last((o.data_at for o in past), horizon) or version.data_at),
        newest_event=version.newest_event
        and (_find_last(events, horizon + EVENT_LEAD) or version.newest_event),
    )


def _correct_changes(state: TableRecord, now: datetime, horizon: datetime) -> TableRecord:
    """A wait that begins in the future would never end, so it counts from the last build."""
    built = state.good.at if state.good else now

    def correct(at: datetime | None) -> datetime | None:
        return built if at and at > horizon else at

    return replace(
        state,
        since=correct(state.since) or built,
        changed_at=_find_last([state.changed_at], horizon),
        unreleased_since=correct(state.unreleased_since),
        retracted_at=correct(state.retracted_at),
    )


def _find_last(newest_first: Iterable[datetime | None], horizon: datetime) -> datetime | None:
    return next((at for at in newest_first if at and at <= horizon), None)
