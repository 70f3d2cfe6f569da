"""Decides when a message is tried again at a receiver, and when it is given up on."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from audit_assets.state.alert_store import Delivery

RETRY_PAUSE = timedelta(seconds=15)
"""The first pause after a failure. Each later one doubles the time since that failure."""
_LONGEST_PAUSE = timedelta(hours=1)
_PAUSES_AFTER_COPIES = tuple(timedelta(minutes=count) for count in (1, 30, 180, 480))
"""The pauses after attempts that may have arrived, as each further one may be a duplicate."""
_TRY_FOR = timedelta(hours=24)
_FEWEST_ATTEMPTS = 10
_EAGER_ATTEMPTS = 5
_CLOCK_SKEW = timedelta(minutes=1)


def compute_pause(failing_for: timedelta) -> timedelta:
    return min(max(failing_for, RETRY_PAUSE), _LONGEST_PAUSE)


def postpone(delivery: Delivery, now: datetime, *, may_have_arrived: bool) -> Delivery:
    """Count a failed attempt, and set the time of the next."""
    first = min(delivery.first_tried_at or now, now)
    pause = compute_pause(now - first)
    if may_have_arrived:
        pause = _PAUSES_AFTER_COPIES[min(delivery.copies, len(_PAUSES_AFTER_COPIES) - 1)]
    return replace(
        delivery,
        attempts=delivery.attempts + 1,
        copies=delivery.copies + may_have_arrived,
        first_tried_at=first,
        tried_at=now,
        due_at=now + pause,
    )


def is_exhausted(delivery: Delivery, now: datetime) -> bool:
    is_old = now - (delivery.first_tried_at or now) >= _TRY_FOR
    return delivery.copies > len(_PAUSES_AFTER_COPIES) or (
        is_old and delivery.attempts >= _FEWEST_ATTEMPTS
    )


def choose_next(waiting: Sequence[Delivery], now: datetime, is_eager: bool) -> Delivery | None:
    """Choose which of one receiver's waiting messages, given oldest first, to send.

    An older message is tried once ahead of each that falls due, so that a receiver that is back
    gets them in order. One that went unanswered is not, as it could use up the time for sending.
    """
    due = [delivery for delivery in waiting if _is_due(delivery, now, is_eager)]
    has_new = any(not delivery.attempts for delivery in due)
    for delivery in waiting:
        if delivery.copies and not delivery.targets:
            is_chosen = delivery in due and not has_new
        else:
            tried_at = delivery.tried_at or now
            is_chosen = delivery in due or any(tried_at < other.due_at for other in due)
        if is_chosen:
            return delivery
    return None


def _is_due(delivery: Delivery, now: datetime, is_eager: bool) -> bool:
    return (
        delivery.tried_at is None
        or now >= delivery.due_at
        # A check with `--now` may have left a time in the future.
        or now < delivery.tried_at - _CLOCK_SKEW
        or (is_eager and delivery.attempts < _EAGER_ATTEMPTS and delivery.copies < 2)
    )
