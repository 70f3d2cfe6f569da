"""Reads times that are written as a count of seconds or milliseconds since 1970."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from audit_assets.ingest.values.cells import BadValueError, Number
from audit_assets.ingest.values.dates import TOO_FINE

DIGITS = {"s": 0, "ms": 3}
"""Of a second's fraction, in each unit."""
_LEAST, _MOST = 10**8, 10**10
"""In seconds. The range is so narrow that no count fits both units, and no `20260325` either."""
_COUNT = re.compile(r"-?[0-9]{1,20}(?:[.,][0-9]{1,30})?")
_SCIENTIFIC = re.compile(r"-?[0-9]\.[0-9]{1,30}[eE]\+?[0-9]{1,2}")
_START = datetime(1970, 1, 1, tzinfo=UTC)


def read_epoch(text: str, unit: str, *, truncates: bool) -> datetime | None:
    """Give the instant. None if the text is no count, or one of another size than the unit's."""
    if not (_COUNT.fullmatch(text) or (isinstance(text, Number) and _SCIENTIFIC.fullmatch(text))):
        return None
    above, below = Decimal(text.replace(",", ".")).as_integer_ratio()
    micros, rest = divmod(above * 10 ** (6 - DIGITS[unit]), below)
    if not _LEAST <= abs(micros) // 10**6 < _MOST:
        return None
    if rest and not truncates:
        raise BadValueError(TOO_FINE)
    return _START + timedelta(microseconds=micros)


def explain_count(text: str, declared: str | None) -> str:
    """Say why a bare number is no time, in words that end a sentence. Empty for other text."""
    if fitting := [unit for unit in DIGITS if read_epoch(text, unit, truncates=True)]:
        name = "seconds" if fitting == ["s"] else "milliseconds"
        return f": if it counts {name} since 1970, set format.epoch to {fitting[0]}"
    if declared and _COUNT.fullmatch(text):
        return ": format.epoch reads only times from 1973-03-04 to 2286, or as long before 1970"
    if re.fullmatch(r"[0-9]{5}(?:[.,][0-9]+)?", text):
        return ": a bare count of days or seconds does not say from when it counts"
    return ""
