"""Sends one message per change of state, whichever process notices it.

A change is noted and its message posted in one transaction, so run, sensor and watchdog never both
announce it. Delivery comes after, from the outbox.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from audit_assets.monitoring import backoff, outbox
from audit_assets.monitoring.asset_incidents import find_asset_incidents, is_own_alert
from audit_assets.monitoring.assets import AssetProject, assess_assets
from audit_assets.monitoring.findings import Assessment, assess
from audit_assets.monitoring.incidents import GONE, Incident, Topic, find_incidents
from audit_assets.monitoring.links import find_link
from audit_assets.monitoring.receivers import read_receivers
from audit_assets.plain_text import join_lines, printable
from audit_assets.project.model.calendars import local_time, span
from audit_assets.project.model.tables import Project
from audit_assets.state.alert_store import AlertKind, Message, Notification, OpenAlert
from audit_assets.state.journal import Journal

RETRY_PAUSE = backoff.RETRY_PAUSE
"""The `pause` of a caller that looks again by itself, as a loop or a sensor does."""
_CLOCK_SKEW = timedelta(seconds=30)
_MOST_SECTIONS = 8
_LONGEST_DETAIL = 1_200


@dataclass(frozen=True)
class NotifyResult:
    """What `notify` found and sent."""

    assessment: Assessment
    incidents: tuple[Incident, ...]
    """The root causes of all that is wrong, gravest first."""
    delivered: tuple[Notification, ...]
    undelivered: tuple[Message, ...]
    has_given_up: bool


def notify(
    project: Project, journal: Journal, now: datetime, pause: timedelta = timedelta()
) -> NotifyResult:
    """Assess the project, and send the receivers what changed. It waits under 20 s for them.

    With no `pause`, a message that has failed only a few times is tried again at once.
    A process with no receivers leaves the alert state alone, for one that has them.
    """
    to = read_receivers()
    with journal.transaction():
        journal.watch(project.tables, now)
        assessment, found = find_problems(project, journal, now)
        if to and (sections := _update_alerts(journal, assessment, found)):
            journal.alerts.enqueue(_join_sections(project, sections), now)
    summarize = partial(_summarize, journal, assessment, found)
    delivered = outbox.deliver(journal, to, now, summarize, is_eager=not pause) if to else []
    roots = tuple(incident for incident in found if not incident.is_explained)
    waiting = tuple(journal.alerts.read_undelivered())
    has_given_up = bool(waiting) and outbox.has_given_up(journal)
    return NotifyResult(assessment, roots, tuple(delivered), waiting, has_given_up)


def find_problems(
    project: Project, journal: Journal, now: datetime, damage: str | None = None
) -> tuple[Assessment, list[Incident]]:
    """Assess a project, or the user's own assets as the journal has them now."""
    if isinstance(project, AssetProject):
        assessment = assess_assets(journal, now)
        return assessment, find_asset_incidents(assessment)
    assessment = assess(project, journal, now, damage)
    return assessment, find_incidents(assessment)


def describe(incident: Incident, timezone: str, now: datetime) -> str:
    """Say what is wrong, since when, what readers see, and what to do."""
    what = incident.what
    since = incident.since or now
    return printable(
        f"{what[:_LONGEST_DETAIL]}{' ...' if what[_LONGEST_DETAIL:] else ''}\n"
        f"Since: {local_time(since, timezone)} ({span(now - since)} ago).\n"
        f"Readers see: {join_lines(incident.readers_see)}\n"
        f"What to do: {join_lines(incident.advice)}"
    )


def _write_body(journal: Journal, assessment: Assessment, incident: Incident) -> str:
    project = assessment.project
    body = describe(incident, project.timezone, assessment.now)
    link = find_link(journal, incident.table, isinstance(project, AssetProject))
    return f"{body}\nIn Dagster: {link}" if link else body


def _update_alerts(
    journal: Journal, assessment: Assessment, found: Sequence[Incident]
) -> list[Notification]:
    """Open, update and resolve the stored alerts, and return a section for each change."""
    project, now = assessment.project, assessment.now
    open_alerts = {k: a for k, a in journal.alerts.read_open().items() if is_own_alert(project, k)}
    has_unsent = outbox.has_unheard(journal)
    sections = []
    for incident in found:
        before = open_alerts.pop(incident.key, None)
        if incident.is_explained or (assessment.is_mid_run and incident.may_pass):
            continue
        if before is None or before.kind != incident.kind or incident.subjects - before.subjects:
            label, notified_at = str(incident.kind), now
        elif (
            incident.kind is not AlertKind.WARNED
            # A check with `--now` may have left a time in the future.
            and abs(now - before.notified_at) >= project.remind_after
            and not has_unsent
        ):
            label, notified_at = f"reminder, {incident.kind}", now
        elif incident.subjects != before.subjects:
            label, notified_at = "", before.notified_at
        else:
            continue
        since = before.since if before else incident.since or now
        alert = OpenAlert(
            incident.kind.value, incident.subjects, incident.when_over, since, notified_at
        )
        journal.alerts.save(incident.key, alert)
        if label:
            body = _write_body(
                journal, assessment, replace(incident, since=incident.since or since)
            )
            sections.append(Notification(incident.kind, f"{label}: {incident.title}", body))
    known = {*assessment.snapshot.tables, *assessment.snapshot.watched_since}
    removed = {topic.make_key(t): t for t in known - assessment.findings.keys() for topic in Topic}
    for key, before in () if assessment.is_mid_run else open_alerts.items():
        # Missing the cause, by an earlier clock or from another host, is no recovery.
        if before.notified_at - _CLOCK_SKEW < now < before.notified_at or (
            key == GONE and not assessment.has_data_folder
        ):
            continue
        journal.alerts.resolve(key)
        if table := removed.get(key):
            before = replace(before, recovery_title=f"{table} is no longer in the project")
        if not any(key in incident.supersedes for incident in found):
            sections.append(_describe_recovery(before, found, project.timezone, now))
    return sections


def _describe_recovery(
    before: OpenAlert, found: Sequence[Incident], timezone: str, now: datetime
) -> Notification:
    began = local_time(before.since, timezone)
    others = sum(other.kind.is_grave and not other.is_explained for other in found)
    rest = f"Still open: {others}; see `audit-assets status`." if others else "Nothing to do."
    return Notification(
        AlertKind.RECOVERED,
        f"recovered: {before.recovery_title}",
        f"It began {began} and lasted {span(now - before.since)}. {rest}",
    )


def _summarize(
    journal: Journal, assessment: Assessment, found: Sequence[Incident], missed: int
) -> Notification:
    """Describe all that has been announced and is open, for a receiver that missed messages."""
    project, incidents = assessment.project, {incident.key: incident for incident in found}
    sections = []
    for key, alert in journal.alerts.read_open().items():
        title, body = key, "See `audit-assets status`."
        if incident := incidents.get(key):
            incident = replace(incident, since=incident.since or alert.since)
            title, body = incident.title, _write_body(journal, assessment, incident)
        sections.append(
            Notification(AlertKind(alert.kind), f"summary, {alert.kind}: {title}", body)
        )
    sections.sort(key=lambda section: list(AlertKind).index(section.kind))
    all_clear = Notification(AlertKind.RECOVERED, "summary: no alert is open", "Nothing to do.")
    text = _join_sections(project, sections or [all_clear])
    return replace(text, body=f"{text.body}\n\nMessages that did not reach you: {missed}.")


def _join_sections(project: Project, sections: Sequence[Notification]) -> Notification:
    """Join the sections into one notification, titled after the first and gravest."""
    first, rest = sections[0], sections[1:]
    parts = [
        f"{join_lines(section.title)}\n{section.body}" for section in sections[:_MOST_SECTIONS]
    ]
    if omitted := sections[_MOST_SECTIONS:]:
        parts.append(f"And {len(omitted)} more; see `audit-assets status`.")
    title = f"[{project.name}] {first.title}" + (f" (+{len(rest)} more)" if rest else "")
    return Notification(first.kind, join_lines(title), printable("\n\n".join(parts)))
