"""One message per change of state, whichever process notices it.

A change is noted and its message posted in one transaction, so run, sensor and watchdog never both
announce it. Delivery comes after, and is repeated until it succeeds.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from audit_assets.monitoring import outbox
from audit_assets.monitoring.findings import Assessment, assess
from audit_assets.monitoring.incidents import GONE, Incident, incidents, is_midway
from audit_assets.monitoring.receivers import receivers
from audit_assets.project.model.calendars import local_time, span
from audit_assets.project.model.tables import Project
from audit_assets.state.alert_store import AlertKind, Message, Notification, OpenAlert
from audit_assets.state.journal import Journal

RETRY_PAUSE = timedelta(seconds=15)
"""What a loop leaves between attempts on a receiver that is down."""
_CLOCK_SKEW = timedelta(seconds=30)
_MOST_SECTIONS = 8
_LONGEST_DETAIL = 1_200


@dataclass(frozen=True)
class Notified:
    look: Assessment
    incidents: tuple[Incident, ...]
    """The root causes of all that is wrong, gravest first."""
    delivered: tuple[Notification, ...]
    undelivered: tuple[Message, ...]


def notify(
    project: Project, journal: Journal, now: datetime, pause: timedelta = timedelta()
) -> Notified:
    """Judge the project, and tell the receivers what has changed. It waits 8 s at most for one.

    A process with no receivers leaves the alert state alone, for one that has them.
    """
    to = receivers()
    with journal.transaction():
        journal.watch(project.tables, now)
        seen = assess(project, journal, now)
        found = incidents(seen)
        if to and (sections := _changes(journal, seen, found)):
            journal.alerts.enqueue(_message(project, sections), now)
    delivered = outbox.deliver(journal, to, pause) if to else []
    roots = tuple(incident for incident in found if not incident.is_explained)
    return Notified(seen, roots, tuple(delivered), tuple(journal.alerts.read_undelivered()))


def describe(incident: Incident, timezone: str, now: datetime) -> str:
    """What, since when, what readers see now, and what to do."""
    what = incident.what
    since = incident.since or now
    return printable(
        f"{what[:_LONGEST_DETAIL]}{' ...' if what[_LONGEST_DETAIL:] else ''}\n"
        f"Since: {local_time(since, timezone)} ({span(now - since)} ago).\n"
        f"Readers see: {incident.readers_see}\n"
        f"What to do: {incident.advice}"
    )


def printable(text: str) -> str:
    """Messages quote users' data, which must not steer a terminal or upset a database."""
    return re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def _changes(journal: Journal, seen: Assessment, found: Sequence[Incident]) -> list[Notification]:
    project, now, told = seen.project, seen.now, journal.alerts.read_open()
    midway = is_midway(seen)
    is_unheard = any(not message.reached for message in journal.alerts.read_undelivered())
    sections = []
    for incident in found:
        before = told.pop(incident.key, None)
        if incident.is_explained or (midway and incident.may_pass):
            continue
        if before is None or before.kind != incident.kind or incident.subjects - before.subjects:
            label, told_at = str(incident.kind), now
        elif (
            incident.kind is not AlertKind.WARNED
            # A look with `--now` may have left a time in the future.
            and abs(now - before.notified_at) >= project.remind_after
            and not is_unheard
        ):
            label, told_at = f"reminder, {incident.kind}", now
        elif incident.subjects != before.subjects:
            label, told_at = "", before.notified_at
        else:
            continue
        since = before.since if before else incident.since or now
        alert = OpenAlert(
            incident.kind.value, incident.subjects, incident.when_over, since, told_at
        )
        journal.alerts.save(incident.key, alert)
        if label:
            body = describe(replace(incident, since=incident.since or since), project.timezone, now)
            sections.append(Notification(incident.kind, f"{label}: {incident.title}", body))
    for key, before in () if midway else told.items():
        # Not having seen the cause, by an earlier clock or from another host, is no recovery.
        if before.notified_at - _CLOCK_SKEW < now < before.notified_at or (
            key == GONE and not seen.sees_the_disk
        ):
            continue
        journal.alerts.resolve(key)
        name, _, table = key.partition(":")
        if table and name != AlertKind.DOWN and table not in seen.findings:
            before = replace(before, recovery_title=f"{table} is no longer in the project")
        if not _has_worsened(key, found):
            sections.append(_recovery(before, found, project.timezone, now))
    return sections


def _has_worsened(key: str, found: Sequence[Incident]) -> bool:
    """A table that was getting old and is now stale has not recovered."""
    name, _, table = key.partition(":")
    return name.startswith("fresh") and any(other.key == f"stale:{table}" for other in found)


def _recovery(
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


def _message(project: Project, sections: Sequence[Notification]) -> Notification:
    """All that one look found goes out as one message, under its gravest part."""
    first, rest = sections[0], sections[1:]
    parts = [f"{section.title}\n{section.body}" for section in sections[:_MOST_SECTIONS]]
    if untold := sections[_MOST_SECTIONS:]:
        parts.append(f"And {len(untold)} more; see `audit-assets status`.")
    title = f"[{project.name}] {first.title}" + (f" (+{len(rest)} more)" if rest else "")
    return Notification(first.kind, printable(title), printable("\n\n".join(parts)))
