"""Findings grouped by root cause: one late source is one incident, whatever it holds up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from audit_assets.monitoring.deadlines import DAEMON, stopped
from audit_assets.monitoring.findings import (
    RUN_AGAIN,
    Assessment,
    Finding,
    FindingKind,
    upstream_of,
)
from audit_assets.monitoring.freshness import ARRIVAL, EVENT
from audit_assets.outcomes import RELEASE
from audit_assets.project.model.calendars import local_time, span
from audit_assets.redaction import redact
from audit_assets.state.alert_store import AlertKind
from audit_assets.state.journal_records import RunRecord

GONE = "gone"
_FAILED = (FindingKind.BROKE, FindingKind.BLOCKED, FindingKind.HELD)
_WORDS = {
    FindingKind.BROKE: ("broke", "builds again"),
    FindingKind.BLOCKED: ("is blocked", "passes again"),
    FindingKind.HELD: ("is held back", "builds again"),
    FindingKind.STALE: ("is stale", "is fresh again"),
    FindingKind.AGING: ("is getting old", "is within its limits again"),
    FindingKind.WARNED: ("has a warning", "no longer warns"),
    FindingKind.IGNORED: ("has a warning that is being ignored", "has no old warning any more"),
    FindingKind.WAIVER: ("has a waiver at its end", "has no waiver near its end"),
}
_UNAFFECTED = "the tables as they were last published."


@dataclass(frozen=True)
class Incident:
    key: str
    """The same for as long as the incident lasts."""
    kind: AlertKind
    title: str
    when_over: str
    """The title of its recovery."""
    what: str
    since: datetime | None
    readers_see: str
    advice: str
    subjects: frozenset[str] = frozenset()
    """A new one is news, though the incident is not."""
    is_explained: bool = False
    """It follows from another incident, so it is neither announced nor over."""
    may_pass: bool = False
    """The rest of a run in progress may yet cure it."""


def incidents(look: Assessment) -> list[Incident]:
    """Everything that is wrong now, gravest first."""
    run = _run(look)
    missed = _missed(look, run)
    found = [*_stopped(look), *filter(None, (run, missed)), *_lost(look), *_unreleased(look, run)]
    found.extend(_retracted(look, run))
    for key in look.findings:
        found.extend(_of_table(look, key))
    return sorted(found, key=lambda incident: list(AlertKind).index(incident.kind))


def running(look: Assessment) -> list[RunRecord]:
    """Runs that are queued or at work, and within their deadline."""
    return [run for run in look.snapshot.runs if not run.ended_at and look.now <= run.deadline]


def is_midway(look: Assessment) -> bool:
    """Halfway through a run a source is fresh and its models are not yet: no state to announce."""
    return any(run.outcomes for run in running(look))


def listed(names: Sequence[str], most: int = 6) -> str:
    rest = f" and {len(names) - most} more" if names[most:] else ""
    return ", ".join(names[:most]) + rest


def _overdue(look: Assessment) -> list[RunRecord]:
    """One that ended late on a table's failure is left to that table's incident."""
    late = [run for run in look.snapshot.runs if (run.ended_at or look.now) > run.deadline]
    return [run for run in late if not (run.ended_at and run.failures)]


def _stopped(look: Assessment) -> Iterator[Incident]:
    silent = stopped(look.snapshot.heartbeats, look.project.monitor_interval, look.now)
    for name, last in silent.items():
        if name == DAEMON:
            title, over = "the Dagster daemon has stopped", "the daemon is no longer missing"
            what = "Its heartbeat is missing, so no scheduled run will start."
            advice = (
                "Start the daemon, and see that the code location loads and its sensors are on. "
                "If you no longer use it, run `audit-assets watchdog --once --forget-daemon`."
            )
        else:
            title, over = (
                f"the sensor {name} has stopped",
                f"the sensor {name} is no longer missing",
            )
            what = "The daemon is alive, but this sensor is off or crashes on every tick."
            advice = "Read its last tick in Dagster, under Automation, and turn it on."
        yield Incident(f"down:{name}", AlertKind.DOWN, title, over, what, last, _UNAFFECTED, advice)


def _run(look: Assessment) -> Incident | None:
    """One incident for runs, so that one which hangs and is then ended is not news twice."""
    zone = look.project.timezone
    if overdue := _overdue(look):
        run = overdue[0]
        end = f"It was ended at {local_time(run.ended_at, zone)}." if run.ended_at else ""
        return Incident(
            "run",
            AlertKind.HUNG,
            f"run {run.run_id[:8]} is overdue",
            "no run is overdue",
            f"Run {run.run_id}, from {local_time(run.started_at, zone)}, did not end within its "
            f"deadline of {span(look.project.run_deadline)}. "
            + (end or "It hangs, is stuck in the queue, or its process was killed."),
            run.deadline,
            "whole, audited tables; those that the run did not reach are as they were.",
            "End it if it is still there, and run again. If it needs longer, raise run_deadline.",
        )
    # A failed run that recorded no failure left nothing for a table's incident to say.
    if failed := [run for run in look.snapshot.runs if run.ended_at and not run.failures]:
        run = failed[-1]
        return Incident(
            "run",
            AlertKind.BROKE,
            f"run {run.run_id[:8]} failed",
            "runs work again",
            redact(run.message, look.project.target.url) or "It ended without saying why.",
            failed[0].ended_at,
            _UNAFFECTED,
            "Remove the cause, then run `audit-assets run`.",
        )
    return None


def _any(look: Assessment, keys: Sequence[str], *faults: FindingKind) -> bool:
    return any(look.of(key, *faults) for key in keys)


def _missed(look: Assessment, run: Incident | None) -> Incident | None:
    missed = {key: found[0] for key in look.findings if (found := look.of(key, FindingKind.MISSED))}
    if not missed:
        return None
    # A scheduled run that did start is judged by its own deadline.
    unexplained = [
        key
        for key in missed
        if not _any(look, [*upstream_of(look.project, key), key], *_FAILED)
        and (look.due[key].is_declared or not running(look))
    ]
    keys = unexplained or list(missed)
    alike: dict[str, list[str]] = {}
    for key in keys:
        alike.setdefault(missed[key].message, []).append(key)
    return Incident(
        "missed",
        AlertKind.MISSED,
        f"{listed(keys, 2)} not materialized in time",
        "no materialization is missing",
        "\n".join(f"{listed(names, 20)}: {message}" for message, names in alike.items()),
        min(look.due[key].at for key in keys),
        _UNAFFECTED if any(map(look.readable, keys)) else "nothing: they were never built.",
        missed[keys[0]].advice,
        is_explained=not unexplained
        or _explains_lateness(look, run, min(look.due[k].at for k in keys)),
    )


def _explains_lateness(look: Assessment, run: Incident | None, due: datetime) -> bool:
    """A run that hung or failed explains what falls due soon after, but not next week's silence."""
    recent = look.project.remind_after
    return run is not None and any(
        abs(due - failed.last_seen) < recent for failed in look.snapshot.runs
    )


def _lost(look: Assessment) -> Iterator[Incident]:
    gone = {key: found[0] for key in look.findings if (found := look.of(key, FindingKind.GONE))}
    if gone:
        yield Incident(
            GONE,
            AlertKind.BROKE,
            "published data is missing or damaged"
            if look.snapshot.tables
            else "the journal has no record of the published data",
            "published data is back",
            "\n".join(dict.fromkeys(finding.message for finding in gone.values())),
            None,
            f"nothing that can be trusted of {listed(list(gone))}.",
            next(iter(gone.values())).advice,
            is_explained=set(gone) == {RELEASE} and _any(look, list(look.findings), *_FAILED),
            may_pass=True,
        )


def _unreleased(look: Assessment, run: Incident | None) -> Iterator[Incident]:
    behind = {
        key: found[0] for key in look.findings if (found := look.of(key, FindingKind.UNRELEASED))
    }
    late = [
        key
        for key, finding in behind.items()
        if finding.since and look.now - finding.since > look.project.run_deadline
    ]
    if late:
        yield Incident(
            "unreleased",
            AlertKind.STALE,
            "the release is behind the warehouse",
            "the release is no longer behind",
            f"The release lacks the newest version of {listed(late)}.",
            behind[late[0]].since,
            "the previous release, if there is one.",
            behind[late[0]].advice,
            is_explained=run is not None
            or _any(look, [*upstream_of(look.project, RELEASE), RELEASE], *_FAILED),
            may_pass=True,
        )


def _retracted(look: Assessment, run: Incident | None) -> Iterator[Incident]:
    """The run that follows a retraction is given its time."""
    left = {
        key: found[0] for key in look.findings if (found := look.of(key, FindingKind.RETRACTED))
    }
    since = min(filter(None, (finding.since for finding in left.values())), default=look.now)
    if look.now - since > look.project.run_deadline:
        yield Incident(
            "retracted",
            AlertKind.STALE,
            "retracted rows can still be read",
            "the retracted rows are gone",
            f"A batch was retracted, and no run has rebuilt {listed(list(left))} without it.",
            since,
            "the tables as they were before the retraction.",
            RUN_AGAIN,
            is_explained=run is not None or _any(look, list(look.findings), *_FAILED),
            may_pass=True,
        )


def _of_table(look: Assessment, key: str) -> Iterator[Incident]:
    if not look.findings[key]:
        return
    upstream = upstream_of(look.project, key)
    lineage = [*upstream, key]

    if found := look.of(key, *_FAILED):
        fault = found[0].fault
        kind = AlertKind.BROKE if fault is FindingKind.BROKE else AlertKind.BLOCKED

        is_held = fault is FindingKind.HELD and _any(
            look, list(look.findings), FindingKind.BROKE, FindingKind.BLOCKED
        )
        is_held = is_held or (fault is FindingKind.HELD and _any(look, upstream, FindingKind.HELD))
        yield replace(
            _incident(look, "failed", kind, key, found),
            is_explained=is_held or (fault is FindingKind.BROKE and _broke_alike(look, key)),
            may_pass=fault is not FindingKind.BLOCKED,  # What broke is retried.
        )
    if found := look.of(key, FindingKind.STALE):
        is_behind = bool(look.of(key, FindingKind.UNRELEASED))
        yield replace(
            _incident(look, "stale", AlertKind.STALE, key, found),
            is_explained=is_behind
            or _any(look, upstream, FindingKind.STALE)
            or _any(look, lineage, *_FAILED),
        )
    for finding in look.of(key, FindingKind.AGING):
        ages_too = any(
            f.rule == finding.rule for k in upstream for f in look.of(k, FindingKind.AGING)
        )
        is_late = _any(look, [*lineage, *look.project.descendants(key)], FindingKind.MISSED)
        yield replace(
            _incident(look, finding.rule, AlertKind.WARNED, key, [finding]),
            is_explained=ages_too or is_late or _any(look, lineage, FindingKind.STALE, *_FAILED),
        )
    for fault in (FindingKind.WARNED, FindingKind.IGNORED, FindingKind.WAIVER):
        if found := look.of(key, fault):
            rules = frozenset(finding.rule for finding in found)
            kind = AlertKind.IGNORED if fault is FindingKind.IGNORED else AlertKind.WARNED
            incident = _incident(look, fault.name.lower(), kind, key, found)
            names = listed(sorted(rules), 2)
            # Old data upstream is old here too; any other warning is this table's own.
            above = {f.rule for k in upstream for f in look.of(k, fault)} & {ARRIVAL, EVENT}
            yield replace(
                incident,
                title=f"{incident.title} ({names})",
                subjects=rules,
                is_explained=rules <= above,
            )


def _broke_alike(look: Assessment, key: str) -> bool:
    """A lock or a dead server breaks every source with the same words, and is one cause."""
    message = look.of(key, FindingKind.BROKE)[0].message
    return key != next(
        k for k in look.findings for f in look.of(k, FindingKind.BROKE) if f.message == message
    )


def _incident(
    look: Assessment, name: str, kind: AlertKind, key: str, found: Sequence[Finding]
) -> Incident:
    subject = "the release" if key == RELEASE else key
    is_wrong, is_over = _WORDS[found[0].fault]
    return Incident(
        f"{name}:{key}",
        kind,
        f"{subject} {is_wrong}",
        f"{subject} {is_over}",
        "\n".join(finding.message for finding in found[:10]),
        min(filter(None, (finding.since for finding in found)), default=None),
        _readers_see(look, key, is_trusted=not kind.is_grave),
        " ".join(dict.fromkeys(finding.advice for finding in found[:10])),
        may_pass=True,
    )


def _readers_see(look: Assessment, key: str, is_trusted: bool) -> str:
    project, version = look.project, look.readable(key)
    if version is None:
        seen = "nothing, as it was never published."
    elif look.of(key, FindingKind.RETRACTED):
        seen = "what a retraction has left: perhaps nothing, perhaps still the retracted rows."
    else:
        rows = "" if key == RELEASE else f", with {version.rows:,} row{'s' * (version.rows != 1)}"
        which = "version" if is_trusted else "last good version"
        seen = f"the {which} of {local_time(version.at, project.timezone)}{rows}."
    if is_trusted:
        return f"{seen} This alone leaves it trusted."
    below = (
        [model.key for model in project.released] if key == RELEASE else project.descendants(key)
    )
    return f"{seen} Not trusted either: {listed(below)}." if below else seen
