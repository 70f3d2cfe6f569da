"""Decides whether each table can be trusted. It needs no running process and writes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from audit_assets.monitoring.alerts import find_problems
from audit_assets.monitoring.assets import Asset, has_only_assets, read_assets
from audit_assets.monitoring.deadlines import DAEMON_EXPECTED
from audit_assets.monitoring.findings import Assessment, FindingKind, list_upstream
from audit_assets.monitoring.freshness import find_valid_until
from audit_assets.monitoring.incidents import Incident
from audit_assets.monitoring.receivers import read_receivers
from audit_assets.outcomes import RELEASE, Status
from audit_assets.project.loading import load_project
from audit_assets.project.model.tables import Model, Project
from audit_assets.settings import DataDir, Settings
from audit_assets.state.alert_store import AlertKind, Message
from audit_assets.state.journal import Journal
from audit_assets.state.journal_records import RunRecord
from audit_assets.state.rollback import Rollback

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
    """One table's trust. `rows` and the times are of what readers have, such as the release."""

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
    rollback: Rollback | None = None
    """The rollback that readers' release comes from, whether it holds or was lifted."""

    @property
    def trusted(self) -> bool:
        return all(table.trusted for table in self.tables.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "project": self.project,
            "now": _to_json_value(self.now),
            "trusted": self.trusted,
            "tables": {
                key: {name: _to_json_value(value) for name, value in vars(table).items()}
                for key, table in self.tables.items()
            },
            "alerts": [
                {
                    "kind": a.kind.value,
                    "title": a.title,
                    "detail": a.what,
                    "since": _to_json_value(a.since),
                }
                for a in self.alerts
            ],
            "undelivered": [
                {"title": m.text.title, "since": _to_json_value(m.created_at), "error": m.error}
                for m in self.undelivered
            ],
            "receivers": self.receivers,
            "running": [
                {
                    "run_id": r.run_id,
                    "since": _to_json_value(r.started_at),
                    "deadline": _to_json_value(r.deadline),
                }
                for r in self.running
            ],
            "heartbeats": {name: _to_json_value(at) for name, at in self.heartbeats.items()},
            "rollback": self.rollback.to_json() if self.rollback else None,
        }


def assess_trust(
    project: Project, data: DataDir, now: datetime, damage: str | None = None
) -> Trust:
    with Journal.read(data) as journal:
        assessment, incidents = find_problems(project, journal, now, damage)
        waiting = journal.alerts.read_undelivered()
    return Trust(
        project.name,
        now,
        _rate_tables(assessment),
        tuple(incident for incident in incidents if not incident.is_explained),
        tuple(waiting),
        len(read_receivers()),
        tuple(assessment.running),
        {n: b.at for n, b in assessment.snapshot.heartbeats.items() if n != DAEMON_EXPECTED},
        assessment.restored.rollback if assessment.restored else None,
    )


def list_monitored(settings: Settings) -> list[Project]:
    """List what the data folder has: the project, the user's own Dagster assets, or both."""
    with Journal.read(settings.data) as journal:
        assets = read_assets(journal)
        is_alone = has_only_assets(settings, journal, assets)
    projects = [] if is_alone else [load_project(settings.project_dir, settings.target)]
    return [*projects, assets] if assets.tables else projects


def assess_all(projects: Sequence[Project], data: DataDir, now: datetime) -> Trust:
    first, *rest = (assess_trust(project, data, now) for project in projects)
    for other in rest:
        alerts = sorted([*first.alerts, *other.alerts], key=lambda a: list(AlertKind).index(a.kind))
        first = replace(
            first,
            tables={**first.tables, **other.tables},
            alerts=tuple(alerts),
            running=tuple({run.run_id: run for run in (*other.running, *first.running)}.values()),
            heartbeats={**first.heartbeats, **other.heartbeats},
        )
    return first


@dataclass(frozen=True)
class _TrustProblem:
    """One reason not to trust a table, and the table in which it starts."""

    table: str
    state: State
    message: str
    since: datetime | None
    is_own_only: bool = False
    """It concerns the released copy, which models downstream do not read."""


def _rate_tables(assessment: Assessment) -> dict[str, TableTrust]:
    """Rate each table by its own findings and by the problems that it inherits from upstream."""
    project = assessment.project
    passed_on: dict[str, list[_TrustProblem]] = {}
    trust = {}
    limits: dict[str, datetime | None] = {}
    for key, table in project.tables.items():
        version = assessment.get_readable(key)
        is_connected = not (version and version.status is Status.NOT_CONNECTED)
        above = table.upstream if is_connected else table.inputs
        inherited = list(dict.fromkeys(problem for other in above for problem in passed_on[other]))
        own = _find_own_problems(assessment, key)
        # What upstream already explains is not passed on a second time.
        states = {problem.state for problem in inherited}
        new = [p for p in own if not p.is_own_only and p.state not in states]
        passed_on[key] = inherited + new
        warnings = [f.message for f in assessment.findings[key] if f.is_warning]
        if assessment.is_held(key):  # What has happened in the warehouse does not reach readers.
            unseen = [p for p in own if not p.is_own_only] + inherited
            warnings += [f"In the warehouse: {reason}" for reason in _list_reasons(unseen, key)]
            own, inherited, states = [p for p in own if p.is_own_only], [], set()
        problems = own + inherited
        if isinstance(table, Model) and table.release:
            problems += _find_release_problems(assessment, key)
        record = assessment.snapshot.tables.get(key)
        passed = (record and record.good) if assessment.is_restored(key) else version
        limit = find_valid_until(project, key, {key: passed}) if passed else None
        limits[key] = min(filter(None, [limit, *map(limits.get, table.upstream)]), default=None)
        valid_until = limits[key]
        if assessment.restored and assessment.is_restored(key):
            valid_until = assessment.restored.tables[key].valid_until if version else None

        state = min((_derive_state(p, key) for p in problems), key=list(State).index, default=None)
        is_counted = not isinstance(table, Asset) or table.is_audited
        trust[key] = TableTrust(
            state=state or (State.TRUSTED if is_connected else State.NOT_CONNECTED),
            reasons=_list_reasons(problems, key),
            since=min(filter(None, (problem.since for problem in problems)), default=None),
            warnings=tuple(warnings),
            causes=tuple(
                dict.fromkeys(p.table for p in problems if p not in own or p.state not in states)
            ),
            rows=version.rows if version and is_counted else None,
            built_at=version.at if version else None,
            data_at=version.data_at if version else None,
            valid_until=valid_until,
            due_at=assessment.due[key].at if key in assessment.due else None,
        )
    return trust


def _find_own_problems(assessment: Assessment, key: str) -> list[_TrustProblem]:
    problems = []
    for finding in assessment.findings[key]:
        if not finding.is_warning:
            state = _STATES.get(finding.kind, State.STALE)
            is_unreleased = finding.kind in (FindingKind.UNRELEASED, FindingKind.ROLLED_BACK) or (
                finding.kind is FindingKind.STALE and assessment.is_restored(key)
            )
            if is_unreleased and assessment.get_readable(key) is None:
                state = State.NEVER_BUILT
            problems.append(
                _TrustProblem(key, state, finding.message, finding.since, is_unreleased)
            )
    return problems


def _find_release_problems(assessment: Assessment, key: str) -> list[_TrustProblem]:
    problems = [
        _TrustProblem(RELEASE, State.BLOCKED, f.message, f.since)
        for f in assessment.findings[RELEASE]
        if f.kind is FindingKind.GONE or not assessment.is_held(key)
    ]
    if assessment.find(key, FindingKind.UNRELEASED):
        # All are released or none, so a failure beside this table keeps its new version back.
        for other in list_upstream(assessment.project, RELEASE):
            problems += [
                _TrustProblem(other, State.BLOCKED, finding.message, finding.since)
                for finding in assessment.find(other, FindingKind.BROKE, FindingKind.BLOCKED)
            ]
    return problems


def _derive_state(problem: _TrustProblem, key: str) -> State:
    """Give the state that a problem causes in table `key`. Inherited `never_built` is `stale`."""
    is_inherited = problem.table != key
    return State.STALE if is_inherited and problem.state is State.NEVER_BUILT else problem.state


def _list_reasons(problems: list[_TrustProblem], key: str) -> tuple[str, ...]:
    """Word the problems, without repeating for tables upstream why this one has no version."""
    said = {p.message for p in problems if p.table == key and p.state is State.NEVER_BUILT}
    new = (p for p in problems if p.table == key or p.message not in said)
    return tuple(dict.fromkeys(_describe_problem(problem, key) for problem in new))


def _describe_problem(problem: _TrustProblem, key: str) -> str:
    if problem.table == key:
        return problem.message
    name = "The release" if problem.table == RELEASE else problem.table
    if problem.state is State.NEVER_BUILT:
        return f"{name}: {problem.message}"
    return f"{name} is {problem.state}: {problem.message}"


def _to_json_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="seconds")
    if isinstance(value, State):
        return value.value
    return list(value) if isinstance(value, tuple) else value
