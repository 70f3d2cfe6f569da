"""Delivers the messages that wait in the journal, to each receiver by itself and in order.

A receiver never gets a message after a later one. A message that was overtaken, or that failed
for too long, is given up on, and the receiver is owed a summary of what is open in its place.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from audit_assets.monitoring import backoff
from audit_assets.monitoring.receivers import Receiver, Sender, SendResult, SendStatus
from audit_assets.state.alert_store import AlertKind, Delivery, DeliveryState, Message, Notification
from audit_assets.state.journal import Journal

START_SECONDS = 5.0
"""No send starts later than this, so that each has its full time and the caller's wait ends."""
_CLAIM = timedelta(seconds=45)
"""After this, a message whose sender was killed is sent by the next."""
_GIVEN_UP = "It is not sent again; a summary of what is open takes its place."

Summarize = Callable[[int], Notification]
"""Describes what is open, for a receiver that missed the given number of messages."""


def deliver(
    journal: Journal, to: Sequence[Receiver], now: datetime, summarize: Summarize, is_eager: bool
) -> list[Notification]:
    """Send what is due, and return the messages that the last of their receivers took.

    An eager caller is one that will not look again soon, so it skips the first few pauses.
    """
    if not journal.alerts.read_undelivered():
        return []
    with journal.transaction():
        journal.alerts.create_deliveries_table()
    queues = [_Queue(journal, receiver, to, now, summarize, is_eager) for receiver in to]
    with ThreadPoolExecutor(len(queues)) as pool:
        list(pool.map(_Queue.send_due, queues))
    with journal.transaction():
        return _settle_messages(journal, to)


def has_unheard(journal: Journal) -> bool:
    """Tell whether a message is still on its way that nobody at all can have read."""
    known = {
        delivery.message_id
        for delivery in journal.alerts.read_deliveries()
        if delivery.copies or delivery.is_summary or delivery.state is not DeliveryState.WAITING
    }
    return any(not m.reached and m.id not in known for m in journal.alerts.read_undelivered())


def has_given_up(journal: Journal) -> bool:
    """Tell whether a message was given up on, and no summary has arrived in its place."""
    return any(d.state is DeliveryState.GIVEN_UP for d in journal.alerts.read_deliveries())


class _Queue:
    """What one receiver is owed. Only one process at a time sends to it."""

    def __init__(
        self,
        journal: Journal,
        receiver: Receiver,
        to: Sequence[Receiver],
        now: datetime,
        summarize: Summarize,
        is_eager: bool,
    ) -> None:
        self._transaction, self._store = journal.transaction, journal.alerts
        self._receiver, self._to, self._now = receiver, to, now
        self._summarize, self._is_eager = summarize, is_eager
        self._tried: set[int] = set()

    def send_due(self) -> None:
        sender, stop = None, 0.0
        while (sender is None or time.monotonic() < stop) and (claimed := self._claim_next()):
            message, delivery = claimed
            if sender is None:  # Loading apprise is slow, and no part of the time for sending.
                sender, stop = Sender(self._receiver), time.monotonic() + START_SECONDS
            with self._transaction():
                kinds = [AlertKind(alert.kind) for alert in self._store.read_open().values()]
            is_all_clear = not any(kind.is_grave for kind in kinds)
            result = sender.send(message.text, is_all_clear, delivery.targets)
            with self._transaction():
                self._record(delivery, result)

    def _claim_next(self) -> tuple[Message, Delivery] | None:
        # Claims are between real processes, so they follow the real clock and not a given one.
        clock = datetime.now(UTC)
        with self._transaction():
            self._add_summary()
            messages = {message.id: message for message in self._store.read_undelivered()}
            waiting = self._read(DeliveryState.WAITING)
            claims = [d.claimed_until for d in waiting]
            claims += [message.claimed_until for message in messages.values()]
            if any(until and until > clock for until in claims):
                return None
            untried = [d for d in waiting if d.message_id not in self._tried]
            if not (delivery := backoff.choose_next(untried, self._now, self._is_eager)):
                return None
            self._tried.add(delivery.message_id)
            self._store.save_delivery(replace(delivery, claimed_until=clock + _CLAIM))
            return messages[delivery.message_id], delivery

    def _read(self, state: DeliveryState) -> list[Delivery]:
        found = _list_deliveries(
            self._store.read_undelivered(), self._store.read_deliveries(), self._receiver, self._to
        )
        return [delivery for delivery in found if delivery.state is state]

    def _add_summary(self) -> None:
        missed = self._read(DeliveryState.GIVEN_UP)
        if missed and not any(d.is_summary for d in self._read(DeliveryState.WAITING)):
            message_id = self._store.enqueue(self._summarize(len(missed)), self._now)
            # A target that has all of the messages needs no summary of them.
            targets = frozenset.intersection(*(delivery.targets for delivery in missed))
            self._store.save_delivery(
                Delivery(message_id, self._receiver.id, self._now, is_summary=True, targets=targets)
            )

    def _record(self, before: Delivery, result: SendResult) -> None:
        after = replace(before, claimed_until=None, error=result.error)
        if result.status is SendStatus.NOT_SENT:
            self._store.save_delivery(replace(after, state=DeliveryState.DROPPED))
            self._drop_summarized(before)
            return
        is_sent, gained = result.status is SendStatus.SENT, result.targets - before.targets
        for other in self._read(DeliveryState.WAITING):
            if other.message_id < before.message_id and (is_sent or gained - other.targets):
                self._give_up(other)
            elif other.message_id > before.message_id and is_sent:
                self._store.save_delivery(replace(other, due_at=self._now))
        if is_sent:
            self._store.save_delivery(replace(after, state=DeliveryState.SENT))
            self._drop_summarized(before)
            return
        after = backoff.postpone(
            replace(after, targets=before.targets | gained),
            self._now,
            may_have_arrived=bool(gained) or result.status is SendStatus.UNANSWERED,
        )
        if backoff.is_exhausted(after, self._now):
            self._give_up(after)
        else:
            self._store.save_delivery(after)

    def _drop_summarized(self, done: Delivery) -> None:
        for other in self._read(DeliveryState.GIVEN_UP) if done.is_summary else ():
            if other.message_id < done.message_id:
                self._store.save_delivery(replace(other, state=DeliveryState.DROPPED, error=""))

    def _give_up(self, delivery: Delivery) -> None:
        if delivery.is_summary:  # The messages that it stands for bring about a newer one.
            self._store.save_delivery(replace(delivery, state=DeliveryState.DROPPED, error=""))
        else:
            error = f"{delivery.error or f'{self._receiver} missed the message.'} {_GIVEN_UP}"
            self._store.save_delivery(replace(delivery, state=DeliveryState.GIVEN_UP, error=error))


def _list_deliveries(
    messages: Sequence[Message],
    stored: Sequence[Delivery],
    receiver: Receiver,
    to: Sequence[Receiver],
) -> list[Delivery]:
    """Give the state of each message at one receiver, whether or not it was ever tried there."""
    own = {d.message_id: d for d in stored if d.receiver_id == receiver.id}
    summaries = {d.message_id for d in stored if d.is_summary}
    present = {other.id for other in to}
    removed = [d for d in stored if d.receiver_id not in present]
    given_up = {d.message_id for d in removed if d.state is DeliveryState.GIVEN_UP}
    found = []
    for message in messages:
        delivery = own.get(message.id, Delivery(message.id, receiver.id, message.created_at))
        if receiver.id in message.reached:
            delivery = replace(delivery, state=DeliveryState.SENT, error="")
        elif message.id not in own and message.id in summaries:
            delivery = replace(delivery, state=DeliveryState.DROPPED)
        elif message.id not in own and message.id in given_up:
            # A corrected URL is a new receiver, and gets a summary in place of weeks of messages.
            delivery = replace(delivery, state=DeliveryState.GIVEN_UP)
        found.append(delivery)
    return found


def _settle_messages(journal: Journal, to: Sequence[Receiver]) -> list[Notification]:
    """Copy the receivers' states to the messages, and close those that nobody is owed."""
    messages, stored = journal.alerts.read_undelivered(), journal.alerts.read_deliveries()
    by_receiver = [_list_deliveries(messages, stored, receiver, to) for receiver in to]
    delivered = []
    for message, *deliveries in zip(messages, *by_receiver, strict=True):
        sent = {d.receiver_id for d in deliveries if d.state is DeliveryState.SENT}
        error = " ".join(delivery.error for delivery in deliveries if delivery.error)
        if all(d.state in (DeliveryState.SENT, DeliveryState.DROPPED) for d in deliveries):
            journal.alerts.close(message.id, message.reached | sent, datetime.now(UTC))
            delivered += [message.text] if sent else []
        elif error != message.error or sent - message.reached:
            journal.alerts.record_progress(message.id, message.reached | sent, error)
    return delivered
