"""Messages wait in the journal until every receiver has them."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from audit_assets.monitoring.incidents import Kind
from audit_assets.monitoring.receivers import Receiver, Text, send
from audit_assets.state.journal import Journal
from audit_assets.state.journal_records import moment, stamp

_CLAIM = timedelta(seconds=45)
"""After this, messages whose sender was killed are sent by the next."""


@dataclass(frozen=True)
class Message:
    id: int
    created_at: datetime
    text: Text
    reached: frozenset[str]
    """The ids of the receivers that have it."""
    error: str
    tried_at: datetime | None
    claimed_until: datetime | None


def post(journal: Journal, text: Text, now: datetime) -> None:
    journal.database.run(
        "INSERT INTO journal_messages (created_at, kind, title, body) "
        "VALUES (:now, :kind, :title, :body)",
        now=stamp(now),
        kind=text.kind.value,
        title=text.title,
        body=text.body,
    )


def undelivered(journal: Journal) -> list[Message]:
    """Oldest first."""
    rows = journal.database.run(
        "SELECT id, created_at, kind, title, body, reached, error, tried_at, claimed_until "
        "FROM journal_messages WHERE delivered_at IS NULL ORDER BY id"
    )
    return [
        Message(
            number,
            moment(created_at),
            Text(Kind(kind), title, body),
            frozenset(reached.split()),
            error,
            moment(tried_at),
            moment(claimed_until),
        )
        for number, created_at, kind, title, body, reached, error, tried_at, claimed_until in rows
    ]


def deliver(journal: Journal, to: list[Receiver], pause: timedelta) -> list[Text]:
    """Send what waits, unless another process is at it or it all failed less than `pause` ago."""
    delivered: list[Text] = []
    # A second round takes what another process posted, and left, while this one was sending.
    for wait in (pause, timedelta.max):
        if not (messages := _claim(journal, wait)):
            break
        lacking = {r: [m for m in messages if r.id not in m.reached] for r in to}
        sent = send({r: [message.text for message in owed] for r, owed in lacking.items()})
        with journal.database.transaction():
            for message in messages:
                failed = [r for r in to if message in lacking[r][sent[r].count :]]
                journal.database.run(
                    "UPDATE journal_messages SET reached = :reached, error = :error, "
                    "tried_at = :now, claimed_until = NULL, delivered_at = :done WHERE id = :id",
                    id=message.id,
                    reached=" ".join(
                        sorted(message.reached | {r.id for r in to if r not in failed})
                    ),
                    error=" ".join(sent[receiver].error for receiver in failed),
                    now=stamp(datetime.now(UTC)),
                    done=None if failed else stamp(datetime.now(UTC)),
                )
                delivered += [] if failed else [message.text]
        if any(result.error for result in sent.values()):
            break
    return delivered


def _claim(journal: Journal, pause: timedelta) -> list[Message]:
    # Claims are between real processes, so they follow the real clock and not a given one.
    now = datetime.now(UTC)
    with journal.database.transaction():
        messages = undelivered(journal)
        is_taken = any(m.claimed_until and m.claimed_until > now for m in messages)
        if is_taken or all(m.tried_at and abs(now - m.tried_at) < pause for m in messages):
            return []
        journal.database.run(
            "UPDATE journal_messages SET claimed_until = :until WHERE delivered_at IS NULL",
            until=stamp(now + _CLAIM),
        )
        return messages
