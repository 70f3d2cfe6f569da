"""Tells a stored time that a wrong clock has stamped from one that can be believed."""

from datetime import UTC, datetime, timedelta

CLOCK_SKEW = timedelta(minutes=5)
"""How far the clocks of two hosts may differ."""
EVENT_LEAD = timedelta(days=1)
"""How far ahead an event's time may be. It comes from another system, perhaps in another zone."""


def find_horizon(now: datetime) -> datetime:
    """Find the latest time that anything can have happened at. `now` may be one in the past."""
    return max(now, datetime.now(UTC)) + CLOCK_SKEW
