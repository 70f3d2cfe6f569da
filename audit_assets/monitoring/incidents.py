"""Groups findings by root cause: one late source is one incident, whatever it holds up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from audit_assets.monitoring.deadlines import DAEMON, find_stopped
from audit_assets.monitoring.findings import (
    DAMAGED,
    RUN_AGAIN,
    Assessment,
    Finding,
    FindingKind,
    list_upstream,
)
from audit_assets.monitoring.freshness import ARRIVAL, EVENT
from audit_assets.monitoring.rollback import (
    advise_on_rollback,
    describe_direct_readers,
    describe_rollback,
)
from audit_assets.outcomes import RELEASE
from audit_assets.plain_text import join_lines
from audit_assets.project.model.calendars import local_time, span
from audit_assets.redaction import redact
from audit_assets.state.alert_store import AlertKind
from audit_assets.state.journal_records import RunRecord

GONE = "gone"


class Topic(StrEnum):
    """What an incident on one table is about. The values are part of the stored alert keys."""

    FAILED = "failed"
    STALE = "stale"
    AGING_ARRIVAL = ARRIVAL
    AGING_EVENT = EVENT
    WARNED = "warned"
    IGNORED = "ignored"
    WAIVER = "waiver"

    def make_key(self, table: str) -> str:
        return f"{self}:{table}"


_FAILED = (FindingKind.BROKE, FindingKind.BLOCKED, FindingKind.HELD)
_TITLES = {
    FindingKind.BROKE: ("broke", "builds again"),
    FindingKind.BLOCKED: ("is blocked", "passes again"),
    FindingKind.HELD: ("is held back", "builds again"),
    FindingKind.STALE: ("is stale", "is fresh again"),
    FindingKind.AGING: ("is getting old", "is within its limits again"),
    FindingKind.WARNED: ("has a warning", "no longer warns"),
    FindingKind.IGNORED: ("has a warning that is being ignored", "has no old warning any more"),
    FindingKind.WAIVER: ("has a waiver at its end", "has no waiver near its end"),
}
_WARNINGS = {
    FindingKind.WARNED: (Topic.WARNED, AlertKind.WARNED),
    FindingKind.IGNORED: (Topic.IGNORED, AlertKind.IGNORED),
    FindingKind.WAIVER: (Topic.WAIVER, AlertKind.WARNED),
}
_UNAFFECTED = "the tables as they were last published."


@dataclass(frozen=True)
class Incident:
    """One root cause, as an alert describes it."""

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
    """The rules that it covers. A new one is announced, even if the incident is open already."""
    is_explained: bool = False
    """It follows from another incident, so it is neither announced nor over."""
    may_pass: bool = False
    """The rest of a run in progress may yet cure it."""
    supersedes: frozenset[str] = frozenset()
    """The keys of milder alerts, which it ends without a recovery."""
    table: str | None = None
    """The table, or the release, at which a person should look first."""


def find_incidents(assessment: Assessment) -> list[Incident]:
    """List everything that is wrong, gravest first."""
    run = _report_run(assessment)
    missed = _report_missed(assessment, run)
    found = [
        *_report_stopped(assessment),
        *filter(None, (run, missed)),
        *_report_lost(assessment),
        *_report_unreleased(assessment, run),
        *_report_rollback(assessment),
    ]
    found.extend(_report_retracted(assessment, run))
    for key in assessment.findings:
        found.extend(_report_table(assessment, key))
    return sorted(found, key=lambda incident: list(AlertKind).index(incident.kind))


def join_names(names: Sequence[str], most: int = 6) -> str:
    rest = f" and {len(names) - most} more" if names[most:] else ""
    return ", ".join(names[:most]) + rest


def _find_overdue(assessment: Assessment) -> list[RunRecord]:
    """List the runs past their deadline, but for those that ended on a table's failure."""
    late = [
        run for run in assessment.snapshot.runs if (run.ended_at or assessment.now) > run.deadline
    ]
    return [run for run in late if not (run.ended_at and run.failures)]


def _report_stopped(assessment: Assessment) -> Iterator[Incident]:
    silent = find_stopped(
        assessment.snapshot.heartbeats, assessment.project.monitor_interval, assessment.now
    )
    for name, last in silent.items():
        if name == DAEMON:
            title, over = "the Dagster daemon has stopped", "the daemon is no longer missing"
            if DAEMON not in assessment.snapshot.heartbeats:
                title = "the Dagster daemon has not started"
            what = "Its heartbeat is missing, so no scheduled run will start."
            advice = (
                "Start the daemon, and see that the code location loads and its sensors are on. "
                "If you no longer use it, run `audit-assets watchdog --once --forget-daemon`."
            )
        else:
            title = f"the sensor {name} has stopped"
            over = f"the sensor {name} is no longer missing"
            what = "The daemon is alive, but this sensor is off or crashes on every tick."
            advice = "Read its last tick in Dagster, under Automation, and turn it on."
        yield Incident(f"down:{name}", AlertKind.DOWN, title, over, what, last, _UNAFFECTED, advice)


def _report_run(assessment: Assessment) -> Incident | None:
    """Report an overdue or failed run. Both share a key, so a hung run is announced once."""
    zone = assessment.project.timezone
    if overdue := _find_overdue(assessment):
        run = overdue[0]
        end = f"It was ended at {local_time(run.ended_at, zone)}." if run.ended_at else ""
        return Incident(
            "run",
            AlertKind.HUNG,
            f"run {run.run_id[:8]} is overdue",
            "no run is overdue",
            f"Run {run.run_id}, from {local_time(run.started_at, zone)}, did not end within its "
            f"deadline of {span(assessment.project.run_deadline)}. "
            + (end or "It hangs, is stuck in the queue, or its process was killed."),
            run.deadline,
            "whole, audited tables; those that the run did not reach are as they were.",
            "End it if it is still there, and run again. If it needs longer, raise run_deadline.",
        )
    # A failed run that recorded no failure left nothing for a table's incident to say.
    if failed := [run for run in assessment.snapshot.runs if run.ended_at and not run.failures]:
        run = failed[-1]
        return Incident(
            "run",
            AlertKind.BROKE,
            f"run {run.run_id[:8]} failed",
            "runs work again",
            join_lines(redact(run.message, assessment.project.target.url))
            or "It ended without saying why.",
            failed[0].ended_at,
            _UNAFFECTED,
            "Remove the cause, then run `audit-assets run`.",
        )
    return None


def _report_missed(assessment: Assessment, run: Incident | None) -> Incident | None:
    missed = assessment.find_first(FindingKind.MISSED)
    if not missed:
        return None
    # A scheduled run that did start is judged by its own deadline.
    unexplained = [
        key
        for key in missed
        if not assessment.has_any([*list_upstream(assessment.project, key), key], *_FAILED)
        and (assessment.due[key].is_declared or not assessment.running)
    ]
    keys = unexplained or list(missed)
    alike: dict[str, list[str]] = {}
    for key in keys:
        alike.setdefault(missed[key].message, []).append(key)
    return Incident(
        "missed",
        AlertKind.MISSED,
        f"{join_names(keys, 2)} not materialized in time",
        "no materialization is missing",
        "\n".join(f"{join_names(names, 20)}: {message}" for message, names in alike.items()),
        min(assessment.due[key].at for key in keys),
        _UNAFFECTED
        if any(map(assessment.get_readable, keys))
        else "nothing: they were never built.",
        missed[keys[0]].advice,
        table=keys[0],
        is_explained=not unexplained
        or _explains_lateness(assessment, run, min(assessment.due[k].at for k in keys)),
    )


def _explains_lateness(assessment: Assessment, run: Incident | None, due: datetime) -> bool:
    """Tell whether a run hung or failed within `remind_after` of `due`, and so explains it."""
    recent = assessment.project.remind_after
    return run is not None and any(
        abs(due - failed.last_seen) < recent for failed in assessment.snapshot.runs
    )


def _report_lost(assessment: Assessment) -> Iterator[Incident]:
    if gone := assessment.find_first(FindingKind.GONE):
        yield Incident(
            GONE,
            AlertKind.BROKE,
            "published data is missing or damaged"
            if assessment.snapshot.tables
            else "the journal has no record of the published data",
            "published data is back",
            "\n".join(dict.fromkeys(finding.message for finding in gone.values())),
            None,
            f"nothing that can be trusted of {join_names(list(gone))}.",
            next(iter(gone.values())).advice,
            is_explained=set(gone) == {RELEASE}
            and gone[RELEASE].rule != DAMAGED
            and assessment.has_any(assessment.findings, *_FAILED),
            may_pass=True,
            table=next(iter(gone)),
        )


def _report_unreleased(assessment: Assessment, run: Incident | None) -> Iterator[Incident]:
    behind = assessment.find_first(FindingKind.UNRELEASED)
    late = [
        key
        for key, finding in behind.items()
        if finding.since and assessment.now - finding.since > assessment.project.run_deadline
    ]
    if late:
        yield Incident(
            "unreleased",
            AlertKind.STALE,
            "the release is behind the warehouse",
            "the release is no longer behind",
            f"The release lacks the newest version of {join_names(late)}.",
            behind[late[0]].since,
            "the previous release, if there is one.",
            behind[late[0]].advice,
            is_explained=run is not None
            or assessment.has_any([*list_upstream(assessment.project, RELEASE), RELEASE], *_FAILED),
            may_pass=True,
            table=RELEASE,
        )


def _report_rollback(assessment: Assessment) -> Iterator[Incident]:
    """Report a rollback once, again when it is lifted, and as grave once its release is stale."""
    if assessment.restored is None:
        return
    project, rollback = assessment.project, assessment.restored.rollback
    stale = [f for model in project.released for f in assessment.find(model.key, FindingKind.STALE)]
    title = "the release is rolled back" if rollback.holds else "the rollback is lifted"
    lines = [describe_rollback(rollback, project.timezone), *(f.message for f in stale[:1])]
    published = local_time(assessment.restored.published_at, project.timezone)
    yield Incident(
        "rollback",
        AlertKind.STALE if stale else AlertKind.WARNED,
        f"{title}, and what readers have is stale" if stale else title,
        "the rollback is over",
        "\n".join(lines),
        rollback.at,
        f"the release of {published}. {describe_direct_readers(project)}",
        advise_on_rollback(rollback),
        subjects=frozenset({f"{rollback.release} {'held' if rollback.holds else 'lifted'}"}),
        table=RELEASE,
    )


def _report_retracted(assessment: Assessment, run: Incident | None) -> Iterator[Incident]:
    """Report retracted rows that are still readable a `run_deadline` after the retraction."""
    left = assessment.find_first(FindingKind.RETRACTED)
    since = min(filter(None, (finding.since for finding in left.values())), default=assessment.now)
    if assessment.now - since > assessment.project.run_deadline:
        yield Incident(
            "retracted",
            AlertKind.STALE,
            "retracted rows can still be read",
            "the retracted rows are gone",
            f"A batch was retracted, and no run has rebuilt {join_names(list(left))} without it.",
            since,
            "the tables as they were before the retraction.",
            RUN_AGAIN,
            is_explained=run is not None or assessment.has_any(assessment.findings, *_FAILED),
            may_pass=True,
            table=next(iter(left)),
        )


def _report_table(assessment: Assessment, key: str) -> Iterator[Incident]:
    if not assessment.findings[key]:
        return
    upstream = list_upstream(assessment.project, key)
    lineage = [*upstream, key]

    if found := assessment.find(key, *_FAILED):
        cause = found[0].kind
        kind = AlertKind.BROKE if cause is FindingKind.BROKE else AlertKind.BLOCKED
        is_held = cause is FindingKind.HELD and (
            assessment.has_any(assessment.findings, FindingKind.BROKE, FindingKind.BLOCKED)
            or assessment.has_any(upstream, FindingKind.HELD)
        )
        yield replace(
            _make_incident(assessment, Topic.FAILED, kind, key, found),
            is_explained=is_held or (cause is FindingKind.BROKE and _broke_alike(assessment, key)),
            may_pass=cause is not FindingKind.BLOCKED,  # What broke is retried.
        )
    if found := assessment.find(key, FindingKind.STALE):
        is_behind = assessment.has_any([key], FindingKind.UNRELEASED, FindingKind.ROLLED_BACK)
        yield replace(
            _make_incident(assessment, Topic.STALE, AlertKind.STALE, key, found),
            is_explained=is_behind
            or assessment.has_any(upstream, FindingKind.STALE)
            or assessment.has_any(lineage, *_FAILED),
            supersedes=frozenset(t.make_key(key) for t in (Topic.AGING_ARRIVAL, Topic.AGING_EVENT)),
        )
    for finding in assessment.find(key, FindingKind.AGING):
        ages_too = any(
            f.rule == finding.rule for k in upstream for f in assessment.find(k, FindingKind.AGING)
        )
        is_late = assessment.has_any(
            [*lineage, *assessment.project.descendants(key)], FindingKind.MISSED
        )
        yield replace(
            _make_incident(assessment, Topic(finding.rule), AlertKind.WARNED, key, [finding]),
            is_explained=ages_too
            or is_late
            or assessment.is_restored(key)
            or assessment.has_any(lineage, FindingKind.STALE, *_FAILED),
        )
    for cause, (topic, kind) in _WARNINGS.items():
        if found := assessment.find(key, cause):
            rules = frozenset(finding.rule for finding in found)
            incident = _make_incident(assessment, topic, kind, key, found)
            names = join_names(sorted(rules), 2)
            # Old data upstream is old here too; any other warning is this table's own.
            above = {f.rule for k in upstream for f in assessment.find(k, cause)} & {ARRIVAL, EVENT}
            yield replace(
                incident,
                title=f"{incident.title} ({names})",
                subjects=rules,
                is_explained=rules <= above,
            )


def _broke_alike(assessment: Assessment, key: str) -> bool:
    """Tell whether an earlier table broke with the same message, as on a lock or dead server."""
    broken = assessment.find_first(FindingKind.BROKE)
    return key != next(k for k, other in broken.items() if other.message == broken[key].message)


def _make_incident(
    assessment: Assessment, topic: Topic, kind: AlertKind, key: str, found: Sequence[Finding]
) -> Incident:
    subject = "the release" if key == RELEASE else key
    is_wrong, is_over = _TITLES[found[0].kind]
    return Incident(
        topic.make_key(key),
        kind,
        f"{subject} {is_wrong}",
        f"{subject} {is_over}",
        "\n".join(finding.message for finding in found[:10]),
        min(filter(None, (finding.since for finding in found)), default=None),
        _describe_readable(assessment, key, is_trusted=not kind.is_grave),
        " ".join(dict.fromkeys(finding.advice for finding in found[:10])),
        may_pass=True,
        table=key,
    )


def _describe_readable(assessment: Assessment, key: str, is_trusted: bool) -> str:
    project, version = assessment.project, assessment.get_readable(key)
    if version is None:
        text = "nothing, as it was never published."
    elif assessment.find(key, FindingKind.RETRACTED) and not assessment.is_held(key):
        text = "what a retraction has left: perhaps nothing, perhaps still the retracted rows."
    else:
        rows = "" if key == RELEASE else f", with {version.rows:,} row{'s' * (version.rows != 1)}"
        which = "version" if is_trusted else "last good version"
        text = f"the {which} of {local_time(version.at, project.timezone)}{rows}."
    if assessment.is_held(key):
        return f"{text} A rollback holds it there."
    if is_trusted:
        return f"{text} This alone leaves it trusted."
    below = (
        [model.key for model in project.released] if key == RELEASE else project.descendants(key)
    )
    below = [other for other in below if not assessment.is_held(other)]
    return f"{text} Not trusted either: {join_names(below)}." if below else text
