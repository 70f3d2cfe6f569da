"""Delivers the messages that wait in the journal, until every receiver has them."""

from datetime import UTC, datetime, timedelta

from audit_assets.monitoring.receivers import Receiver, send
from audit_assets.state.alert_store import Message, Notification
from audit_assets.state.journal import Journal

_CLAIM = timedelta(seconds=45)
"""After this, messages whose sender was killed are sent by the next."""


def deliver(journal: Journal, to: list[Receiver], pause: timedelta) -> list[Notification]:
    """Send what waits, unless another process is at it or it all failed less than `pause` ago."""
    delivered: list[Notification] = []
    # A second round takes what another process posted, and left, while this one was sending.
    for wait in (pause, timedelta.max):
        if not (messages := _claim(journal, wait)):
            break
        lacking = {r: [m for m in messages if r.id not in m.reached] for r in to}
        sent = send({r: [message.text for message in owed] for r, owed in lacking.items()})
        with journal.transaction():
            for message in messages:
                failed = [r for r in to if message in lacking[r][sent[r].count :]]
                reached = message.reached | {r.id for r in to if r not in failed}
                errors = [sent[receiver].error for receiver in failed]
                journal.alerts.record_attempt(message.id, datetime.now(UTC), reached, errors)
                delivered += [] if failed else [message.text]
        if any(result.error for result in sent.values()):
            break
    return delivered


def _claim(journal: Journal, pause: timedelta) -> list[Message]:
    # Claims are between real processes, so they follow the real clock and not a given one.
    now = datetime.now(UTC)
    with journal.transaction():
        messages = journal.alerts.read_undelivered()
        is_taken = any(m.claimed_until and m.claimed_until > now for m in messages)
        if is_taken or all(m.tried_at and abs(now - m.tried_at) < pause for m in messages):
            return []
        journal.alerts.claim_undelivered(now + _CLAIM)
        return messages
