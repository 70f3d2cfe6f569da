"""Stores the open alerts, and the messages that wait for delivery, in the journal."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from audit_assets.state.journal_connection import JournalConnection
from audit_assets.state.journal_schema import ALERTS, MESSAGES

_IS_UNDELIVERED = MESSAGES.c.delivered_at.is_(None)


class AlertKind(StrEnum):
    """What an alert reports, gravest first."""

    DOWN = "down"
    HUNG = "hung"
    BROKE = "broke"
    BLOCKED = "blocked"
    STALE = "stale"
    MISSED = "missed"
    IGNORED = "ignored"
    WARNED = "warned"
    RECOVERED = "recovered"

    @property
    def is_grave(self) -> bool:
        return self not in (AlertKind.IGNORED, AlertKind.WARNED, AlertKind.RECOVERED)


@dataclass(frozen=True)
class OpenAlert:
    """An incident that has been announced and has not recovered."""

    kind: str
    subjects: frozenset[str]
    recovery_title: str
    since: datetime
    notified_at: datetime


@dataclass(frozen=True)
class Notification:
    """What a receiver is sent."""

    kind: AlertKind
    title: str
    body: str


@dataclass(frozen=True)
class Message:
    """A notification in the outbox, with the state of its delivery."""

    id: int
    created_at: datetime
    text: Notification
    reached: frozenset[str]
    """The ids of the receivers that have it."""
    error: str
    tried_at: datetime | None
    claimed_until: datetime | None


class AlertStore:
    def __init__(self, connection: JournalConnection) -> None:
        self._execute, self._upsert = connection.execute, connection.upsert

    def read_open(self) -> dict[str, OpenAlert]:
        """Read the open alerts by key, oldest first."""
        rows = self._execute(ALERTS.select().order_by(ALERTS.c.since))
        return {
            key: OpenAlert(kind, frozenset(subjects.splitlines()), *rest)
            for key, kind, subjects, *rest in rows
        }

    def save(self, key: str, alert: OpenAlert) -> None:
        """Open an alert, or update it. One that is already open keeps its start."""
        changes = {
            "kind": alert.kind,
            "subjects": "\n".join(sorted(alert.subjects)),
            "when_over": alert.recovery_title,
            "told_at": alert.notified_at,
        }
        self._upsert(ALERTS, {"alert_key": key, "since": alert.since, **changes}, changes)

    def resolve(self, key: str) -> None:
        self._execute(ALERTS.delete().where(ALERTS.c.alert_key == key))

    def enqueue(self, text: Notification, now: datetime) -> None:
        row = {"created_at": now, "kind": text.kind.value, "title": text.title, "body": text.body}
        self._execute(MESSAGES.insert().values(row))

    def read_undelivered(self) -> list[Message]:
        """Read the messages that some receiver still lacks, oldest first."""
        return [
            Message(
                row.id,
                row.created_at,
                Notification(AlertKind(row.kind), row.title, row.body),
                frozenset(row.reached.split()),
                row.error,
                row.tried_at,
                row.claimed_until,
            )
            for row in self._execute(MESSAGES.select().where(_IS_UNDELIVERED).order_by("id"))
        ]

    def claim_undelivered(self, until: datetime) -> None:
        self._execute(MESSAGES.update().where(_IS_UNDELIVERED).values(claimed_until=until))

    def record_attempt(
        self, message_id: int, at: datetime, reached: Collection[str], errors: Collection[str]
    ) -> None:
        """Record an attempt at delivery and end the claim. With no errors, it is delivered."""
        update = MESSAGES.update().where(MESSAGES.c.id == message_id)
        update = update.values(reached=" ".join(sorted(reached)), error=" ".join(errors))
        done = None if errors else at
        self._execute(update.values(tried_at=at, claimed_until=None, delivered_at=done))
