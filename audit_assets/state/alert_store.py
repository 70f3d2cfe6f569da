"""Stores the open alerts, and the messages that wait for delivery, in the journal."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa

from audit_assets.state.journal_connection import JournalConnection
from audit_assets.state.journal_schema import ALERTS, DELIVERIES, MESSAGES

_IS_UNDELIVERED = MESSAGES.c.delivered_at.is_(None)
_UNDELIVERED_IDS = sa.select(MESSAGES.c.id).where(_IS_UNDELIVERED)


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
    claimed_until: datetime | None
    """Set by a sender that claims whole messages, as the first release does."""


class DeliveryState(StrEnum):
    """How far one message has come at one receiver. The values are stored."""

    WAITING = "waiting"
    SENT = "sent"
    GIVEN_UP = "given_up"  # it counts as undelivered until the receiver has a summary
    DROPPED = "dropped"  # it is not for this receiver, or a summary took its place


@dataclass(frozen=True)
class Delivery:
    """The attempts to bring one message to one receiver."""

    message_id: int
    receiver_id: str
    due_at: datetime
    state: DeliveryState = DeliveryState.WAITING
    is_summary: bool = False
    """The message is for this receiver alone, in place of those that were given up on."""
    targets: frozenset[str] = frozenset()
    """The ids of the targets within the receiver's URL that have the message."""
    attempts: int = 0
    copies: int = 0
    """How many of the failed attempts may have arrived all the same."""
    error: str = ""
    first_tried_at: datetime | None = None
    tried_at: datetime | None = None
    claimed_until: datetime | None = None


class AlertStore:
    def __init__(self, connection: JournalConnection) -> None:
        self._connection = connection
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

    def enqueue(self, text: Notification, now: datetime) -> int:
        """Add a message to the outbox, and return its id. Call it within a transaction."""
        row = {"created_at": now, "kind": text.kind.value, "title": text.title, "body": text.body}
        self._execute(MESSAGES.insert().values(row))
        return int(self._execute(sa.select(sa.func.max(MESSAGES.c.id)))[0][0])

    def read_undelivered(self) -> list[Message]:
        """Read the messages that some receiver still lacks, oldest first."""
        return [
            Message(
                row.id,
                row.created_at,
                Notification(AlertKind(row.kind), row.title, row.body),
                frozenset(row.reached.split()),
                row.error,
                row.claimed_until,
            )
            for row in self._execute(MESSAGES.select().where(_IS_UNDELIVERED).order_by("id"))
        ]

    def record_progress(self, message_id: int, reached: Collection[str], error: str) -> None:
        update = MESSAGES.update().where(MESSAGES.c.id == message_id)
        self._execute(update.values(reached=" ".join(sorted(reached)), error=error))

    def close(self, message_id: int, reached: Collection[str], at: datetime) -> None:
        """Take a message out of the outbox, and forget the attempts to deliver it."""
        self.record_progress(message_id, reached, "")
        self._execute(MESSAGES.update().where(MESSAGES.c.id == message_id).values(delivered_at=at))
        self._execute(DELIVERIES.delete().where(DELIVERIES.c.message_id.not_in(_UNDELIVERED_IDS)))

    def create_deliveries_table(self) -> None:
        """Add the table if it is absent. Call it within a transaction, as writers take turns."""
        if not self._connection.has_table(DELIVERIES):
            self._execute(sa.schema.CreateTable(DELIVERIES))

    def read_deliveries(self) -> list[Delivery]:
        """Read what has been tried with the undelivered messages."""
        if not self._connection.has_table(DELIVERIES):
            return []
        query = DELIVERIES.select().where(DELIVERIES.c.message_id.in_(_UNDELIVERED_IDS))
        return [
            Delivery(
                row.message_id,
                row.receiver_id,
                row.due_at,
                DeliveryState(row.state),
                bool(row.is_summary),
                frozenset(row.targets.split()),
                row.attempts,
                row.copies,
                row.error,
                row.first_tried_at,
                row.tried_at,
                row.claimed_until,
            )
            for row in self._execute(query)
        ]

    def save_delivery(self, delivery: Delivery) -> None:
        key = {"message_id": delivery.message_id, "receiver_id": delivery.receiver_id}
        changes = {
            "due_at": delivery.due_at,
            "state": delivery.state.value,
            "is_summary": int(delivery.is_summary),
            "targets": " ".join(sorted(delivery.targets)),
            "attempts": delivery.attempts,
            "copies": delivery.copies,
            "error": delivery.error,
            "first_tried_at": delivery.first_tried_at,
            "tried_at": delivery.tried_at,
            "claimed_until": delivery.claimed_until,
        }
        self._upsert(DELIVERIES, key | changes, changes)
