"""Parses dates and times as people write them, in English and Portuguese."""

import re
import unicodedata
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from audit_assets.ingest.values.cells import BadValueError

ORDERS = ("dmy", "mdy", "ymd")
TOO_FINE = (
    "is finer than a microsecond, and would have to be rounded"
    " (set format.truncate_fractions to true to drop the extra digits)"
)

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), start=1)
    for spelling in (name, name[:3])
}
_DAY_NAMES = (
    "monday tuesday wednesday thursday friday saturday sunday",
    "segunda terca quarta quinta sexta sabado domingo",
)
_WEEKDAYS = {"tues": 1, "thur": 3, "thurs": 3} | {
    spelling: number
    for names in _DAY_NAMES
    for number, name in enumerate(names.split())
    for spelling in (name, name[:3])
}
_LONGEST = 100
_FILLERS = {"de", "of", "feira", "the"}
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "brt": -3, "brst": -2}
_CLOCK = re.compile(
    r"(?P<day>.+?)(?:t|,? +(?:(?:at|as|-) +)?)"
    r"(?P<hour>\d\d?)(?:[:h](?P<minute>\d\d)(?:min)?"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|h|(?= ?[ap]\.?m))"
    r"(?: ?h(?:r?s)?\.?)? *(?:(?P<half>[ap])\.? ?m\.?)? *"
    r"(?P<zone>z|utc|gmt|brs?t|(?<= )(?:[a-z]{2,4}t|msk|wib))? *"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?)?(?: utc| \([a-z ]+\))?",
    re.ASCII,
)
_COMPACT = re.compile(r"((?:19|20)\d{6})[t ]?(\d\d)(\d\d)(\d\d)((?:\.\d+)?(?:z|[-+]\d{4})?)")
_DOTTED = re.compile(r"(.{8,}?)[- ](\d\d)\.(\d\d)\.(\d\d)([.,]\d+)?( .+)?", re.ASCII)
"""The clock of Oracle and Db2."""
_YEAR_AFTER_CLOCK = re.compile(r"([a-z]{3} [a-z]{3} +\d\d?) (\d\d:.+) (\d{4})", re.ASCII)
"""As Java and Unix print a date."""
_NUMERIC = re.compile(r"(\d{4}|\d\d?)([-/. ])(\d\d?)\2(\d{4}|\d\d?)", re.ASCII)
_ISO_DAY = re.compile(r"\d{4}-?\d\d-?\d\d", re.ASCII)
_EIGHT_DIGITS = re.compile(r"\d{8}", re.ASCII)


class Moment(NamedTuple):
    days: dict[str, date]
    """The day under each order that makes sense of the text."""
    time: timedelta
    offset: timedelta | None
    abbreviation: str = ""
    """Such as `PDT`, which gives an offset only in a known zone."""


def read_moment(text: str, *, truncates: bool = False) -> Moment:
    if len(text) >= _LONGEST:
        return Moment({}, timedelta(), None)
    text = _fold(text)
    if compact := _COMPACT.fullmatch(text):
        text = "{} {}:{}:{}{}".format(*compact.groups())
    elif dotted := _DOTTED.fullmatch(text):
        text = "{} {}:{}:{}{}{}".format(*dotted.groups(""))
    elif late := _YEAR_AFTER_CLOCK.fullmatch(text):
        text = "{0} {2} {1}".format(*late.groups())
    clock = _CLOCK.fullmatch(text)
    if not clock:
        return Moment(_read_day(text), timedelta(), None)
    day, hour, minute, second, fraction, half, zone, sign, hours, minutes = clock.groups("")
    if fraction[6:].strip("0") and not truncates:
        raise BadValueError(TOO_FINE)
    time = timedelta(
        hours=int(hour) % 12 + 12 * (half == "p") if half else int(hour),
        minutes=int(minute or 0),
        seconds=int(second or 0),
        microseconds=int(fraction[:6].ljust(6, "0")),
    )
    if max(minute, second) > "59" or time > timedelta(days=1) or (half and not 0 < int(hour) < 13):
        raise BadValueError("has a time that no clock shows")
    if zone and zone not in _ZONE_HOURS:
        return Moment({} if sign else _read_day(day), time, None, zone.upper())
    offset = timedelta(hours=_ZONE_HOURS[zone]) if zone else None
    if sign:
        is_later = sign == "-" and timedelta(hours=int(hours), minutes=int(minutes or 0)) > time
        if is_later and not (second or zone or _ISO_DAY.fullmatch(day)):
            raise BadValueError("might be a span of hours, not a time and its offset")
        if int(hours) > 14 or offset:
            raise BadValueError("has an offset that no time zone has")
        offset = timedelta(hours=int(hours), minutes=int(minutes or 0)) * int(f"{sign}1")
    return Moment(_read_day(day), time, offset)


def _fold(text: str) -> str:
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text.replace("º", "").replace("−", "-"))
        text = "".join(char for char in letters if not unicodedata.combining(char))
    return text.lower()


@lru_cache(maxsize=8192)
def _read_day(text: str) -> dict[str, date]:
    if _EIGHT_DIGITS.fullmatch(text):
        year_first = _day(text[:4], text[4:6], text[6:]) if text[:2] in ("19", "20") else None
        if year_first or text[4:6] not in ("19", "20"):
            return _map_all_orders(year_first)
        text = f"{text[:2]}/{text[2:4]}/{text[4:]}"
    if not (numeric := _NUMERIC.fullmatch(text)):
        return _read_named(text)
    first, separator, middle, last = numeric.groups()
    if len(first) == 4:
        return _map_all_orders(_day(first, middle, last) if len(last) < 4 else None)
    days = {"dmy": _day(last, middle, first), "mdy": _day(last, first, middle)}
    if len(last) < 4:
        # 26-03-25 is as likely to start with its year as not. 26/03/25 hardly ever does.
        days["ymd" if separator == "-" else "declared ymd"] = _day(first, middle, last)
    return {order: day for order, day in days.items() if day}


def _read_named(text: str) -> dict[str, date]:
    if not re.fullmatch(r"[a-z\d ,./-]+", text, re.ASCII):
        return {}
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    words = [word for word in words if word not in _FILLERS]
    weekday = _WEEKDAYS.get(words[0]) if words else None
    if weekday is not None:
        words = words[1:]
    numbers = [word for word in words if word.isdigit()]
    months = [str(_MONTHS[word]) for word in words if word in _MONTHS]
    if len(words) != 3:
        return {}
    if len(numbers) == 3 and weekday is not None:
        days = _read_day("/".join(numbers))
    elif len(numbers) == 2 and months:
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        days = _map_all_orders(_day(year, months[0], day))
        if len(year) == 2 and words[0].isdigit():
            days.pop("ymd", None)
            days |= {"declared ymd": other} if (other := _day(day, months[0], year)) else {}
    else:
        return {}
    return {order: day for order, day in days.items() if weekday in (None, day.weekday())}


def _map_all_orders(day: date | None) -> dict[str, date]:
    return dict.fromkeys(ORDERS, day) if day else {}


def _day(year: str, month: str, day: str) -> date | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 1900 if year >= "69" else 2000
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError:
        return None
