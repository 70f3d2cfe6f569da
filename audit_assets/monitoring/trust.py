"""Whether each table can be believed now. It needs no running process and writes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from audit_assets.monitoring.findings import Assessment, FindingKind, assess
from audit_assets.monitoring.freshness import valid_until
from audit_assets.monitoring.incidents import Incident, incidents, running
from audit_assets.monitoring.receivers import receivers
from audit_assets.outcomes import RELEASE, Status
from audit_assets.project.model.tables import Model, Project
from audit_assets.settings import DataDir
from audit_assets.state.alert_store import Message
from audit_assets.state.journal import Journal
from audit_assets.state.journal_records import RunRecord

FORMAT_VERSION = 1


class State(StrEnum):
    """Gravest first."""

    BLOCKED = "blocked"
    NEVER_BUILT = "never_built"
    STALE = "stale"
    NOT_CONNECTED = "not_connected"
    TRUSTED = "trusted"


_STATES = {
    FindingKind.BROKE: State.BLOCKED,
    FindingKind.BLOCKED: State.BLOCKED,
    FindingKind.HELD: State.BLOCKED,
    FindingKind.NEVER_BUILT: State.NEVER_BUILT,
    FindingKind.GONE: State.NEVER_BUILT,
}


@dataclass(frozen=True)
class TableTrust:
    """`rows` and the times describe what readers have: for a released table, the release."""

    state: State
    reasons: tuple[str, ...]
    since: datetime | None
    """Since when it has not been trusted, where that is known."""
    warnings: tuple[str, ...]
    causes: tuple[str, ...]
    """The tables, itself included, in which the distrust starts."""
    rows: int | None
    built_at: datetime | None
    data_at: datetime | None
    valid_until: datetime | None
    due_at: datetime | None

    @property
    def trusted(self) -> bool:
        return self.state in (State.TRUSTED, State.NOT_CONNECTED)


@dataclass(frozen=True)
class Trust:
    project: str
    now: datetime
    tables: Mapping[str, TableTrust]
    alerts: tuple[Incident, ...]
    """The root causes of all that is wrong, gravest first."""
    undelivered: tuple[Message, ...]
    receivers: int
    running: tuple[RunRecord, ...]
    heartbeats: Mapping[str, datetime]

    @property
    def trusted(self) -> bool:
        return all(table.trusted for table in self.tables.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "project": self.project,
            "now": _plain(self.now),
            "trusted": self.trusted,
            "tables": {
                key: {name: _plain(value) for name, value in vars(table).items()}
                for key, table in self.tables.items()
            },
            "alerts": [
                {"kind": a.kind.value, "title": a.title, "detail": a.what, "since": _plain(a.since)}
                for a in self.alerts
            ],
            "undelivered": [
                {"title": m.text.title, "since": _plain(m.created_at), "error": m.error}
                for m in self.undelivered
            ],
            "receivers": self.receivers,
            "running": [
                {"run_id": r.run_id, "since": _plain(r.started_at), "deadline": _plain(r.deadline)}
                for r in self.running
            ],
            "heartbeats": {name: _plain(at) for name, at in self.heartbeats.items()},
        }


def assess_trust(project: Project, data: DataDir, now: datetime) -> Trust:
    with Journal.read(data) as journal:
        seen = assess(project, journal, now)
        waiting = journal.alerts.read_undelivered()
    return Trust(
        project.name,
        now,
        tables(seen),
        tuple(incident for incident in incidents(seen) if not incident.is_explained),
        tuple(waiting),
        len(receivers()),
        tuple(running(seen)),
        {name: beat.at for name, beat in seen.snapshot.heartbeats.items()},
    )


@dataclass(frozen=True)
class _Doubt:
    table: str
    state: State
    message: str
    since: datetime | None
    is_own_only: bool = False
    """It concerns the released copy, which models downstream do not read."""


def tables(seen: Assessment) -> dict[str, TableTrust]:
    """Each table's own findings, and the distrust that flows to it from upstream."""
    project = seen.project
    flowing: dict[str, list[_Doubt]] = {}
    judged = {}
    limits: dict[str, datetime | None] = {}
    for key, table in project.tables.items():
        version = seen.readable(key)
        is_connected = not (version and version.status is Status.NOT_CONNECTED)
        above = table.upstream if is_connected else table.inputs
        inherited = list(dict.fromkeys(doubt for other in above for doubt in flowing[other]))
        own = _own(seen, key)
        # What upstream already explains is not passed on a second time.
        states = {doubt.state for doubt in inherited}
        new = [d for d in own if not d.is_own_only and d.state not in states]
        flowing[key] = inherited + new
        doubts = own + inherited
        if isinstance(table, Model) and table.release:
            doubts += _of_release(seen, key)
        limit = valid_until(project, key, {key: version}) if version else None
        limits[key] = min(filter(None, [limit, *map(limits.get, table.upstream)]), default=None)

        state = min((_as_seen(d, key) for d in doubts), key=list(State).index, default=None)
        judged[key] = TableTrust(
            state=state or (State.TRUSTED if is_connected else State.NOT_CONNECTED),
            reasons=_reasons(doubts, key),
            since=min(filter(None, (doubt.since for doubt in doubts)), default=None),
            warnings=tuple(f.message for f in seen.findings[key] if f.is_warning),
            causes=tuple(
                dict.fromkeys(d.table for d in doubts if d not in own or d.state not in states)
            ),
            rows=version.rows if version else None,
            built_at=version.at if version else None,
            data_at=version.data_at if version else None,
            valid_until=limits[key],
            due_at=seen.due[key].at if key in seen.due else None,
        )
    return judged


def _own(seen: Assessment, key: str) -> list[_Doubt]:
    doubts = []
    for finding in seen.findings[key]:
        if not finding.is_warning:
            state = _STATES.get(finding.fault, State.STALE)
            is_unreleased = finding.fault is FindingKind.UNRELEASED
            if is_unreleased and seen.readable(key) is None:
                state = State.NEVER_BUILT
            doubts.append(_Doubt(key, state, finding.message, finding.since, is_unreleased))
    return doubts


def _of_release(seen: Assessment, key: str) -> list[_Doubt]:
    doubts = [_Doubt(RELEASE, State.BLOCKED, f.message, f.since) for f in seen.findings[RELEASE]]
    if seen.of(key, FindingKind.UNRELEASED):
        # All are released or none, so a failure beside this table keeps its new version back.
        released = [model.key for model in seen.project.released]
        for other in (*seen.project.ancestors(*released), *released):
            doubts += [
                _Doubt(other, State.BLOCKED, finding.message, finding.since)
                for finding in seen.of(other, FindingKind.BROKE, FindingKind.BLOCKED)
            ]
    return doubts


def _as_seen(doubt: _Doubt, key: str) -> State:
    """A table with rows of its own is not `never_built` because something upstream is."""
    is_inherited = doubt.table != key
    return State.STALE if is_inherited and doubt.state is State.NEVER_BUILT else doubt.state


def _reasons(doubts: list[_Doubt], key: str) -> tuple[str, ...]:
    """Why it has no version is not said again for each table upstream."""
    said = {d.message for d in doubts if d.table == key and d.state is State.NEVER_BUILT}
    new = (d for d in doubts if d.table == key or d.message not in said)
    return tuple(dict.fromkeys(_reason(doubt, key) for doubt in new))


def _reason(doubt: _Doubt, key: str) -> str:
    if doubt.table == key:
        return doubt.message
    name = "The release" if doubt.table == RELEASE else doubt.table
    if doubt.state is State.NEVER_BUILT:
        return f"{name}: {doubt.message}"
    return f"{name} is {doubt.state}: {doubt.message}"


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="seconds")
    if isinstance(value, State):
        return value.value
    return list(value) if isinstance(value, tuple) else value
