"""Converts one column's values, and infers its decimal mark or date order from them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from datetime import datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from typing import TypeVar

from audit_assets.ingest.values.cells import BLANKS, BadValueError, Cell, ErrorCell, Number, show
from audit_assets.ingest.values.dates import ORDERS, read_moment
from audit_assets.ingest.values.epochs import explain_count, read_epoch
from audit_assets.ingest.values.numbers import describe_type, fit, read_number
from audit_assets.ingest.values.zones import ZoneHint, find_named_offset, find_offset
from audit_assets.project.model.formats import Format
from audit_assets.project.model.tables import Column, DataType
from audit_assets.sql.time_zones import load_zone

TEXT_NULLS = ("NULL", "null", "\\N", "N/A", "n/a")
"""`NA` is Namibia and `None` is an answer, so in a text column they stay."""
TYPED_NULLS = (  # In any letter case.
    *("null", "\\n", "n/a", "na", "n.a.", "none", "nil", "(null)", "<na>", "nat", "nulo", "n/d"),
    *(".", "-", "--", "–", "—"),
    *("/  /", "/ /", "__/__/____"),
)
TRUE = ("true", "t", "yes", "y", "1", "1.0", "on", "sim", "s", "verdadeiro", "v")
FALSE = ("false", "f", "no", "n", "0", "0.0", "off", "não", "na\u0303o", "nao", "falso")
DAMAGED_TEXT = (
    r"[0-9](?:[.,][0-9]+[eE]|E)\+[0-9]{2,3}|1e\+[0-9]{2}"
    r"|#(?:REF!|VALUE!|VALOR!|DIV/0!|NUM!|NÚM!|NULL!|NULO!|NAME\?|NOME\?|N/A|N/D"
    r"|SPILL!|DESPEJAR!|CALC!|ERROR!)"
)
"""What a spreadsheet leaves in a CSV where a long id, or a formula's result, should be."""

GUARDED = r'="([^"]*)"'
"""How exports keep Excel from converting a value."""

_TYPED_NULLS = frozenset(TYPED_NULLS)
_BOOLEANS = dict.fromkeys(TRUE, "true") | dict.fromkeys(FALSE, "false")
_DAMAGED_TEXT = re.compile(DAMAGED_TEXT)
_GUARDED = re.compile(GUARDED)
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[ T][01]\d:\d\d:\d\d|[ T]2[0-3]:\d\d:\d\d)?", re.ASCII)
NUMERIC = ("integer", "decimal", "double")
TEMPORAL = ("date", "timestamp")
_T = TypeVar("_T")


class AmbiguousError(Exception):
    """The value has several readings, and nothing read so far rules any out."""


class MixedError(Exception):
    """The value follows another convention than an earlier one in its column."""


class ZoneDoubtError(BadValueError):
    """The time has no offset, and the file and the declarations do not agree on its zone."""


class ColumnReader:
    def __init__(self, column: Column, settings: Format, timezone: str) -> None:
        settings = settings.override(column.format)
        self.name = column.name
        self.type = column.data_type or DataType("text")
        self._declared_zone = settings.timezone or timezone
        self.zone: str | None = self._declared_zone
        """That of times without an offset. None while it is in doubt."""
        self._has_own_zone = bool(column.format and column.format.timezone)
        self._has_format_zone = bool(settings.timezone)
        self._zone_conflict, self._took_utc = "", False
        self.epoch, self.truncates = settings.epoch, bool(settings.truncate_fractions)
        self.null_values = settings.null_values
        self.keeps_text = settings.keeps_text and self.type.name == "text"
        self.is_numeric = self.type.name in NUMERIC
        self.is_temporal = self.type.name in TEMPORAL
        self.setting = "decimal" if self.is_numeric else "date_order"
        self._declared: str | None = settings.decimal if self.is_numeric else settings.date_order
        self._all = frozenset(".," if self.is_numeric else ORDERS)
        self._possible = frozenset([self._declared]) if self._declared else self._all
        self._first_evidence = ""
        self._matters = False
        self._met_repeated_hour = False
        self.currency: str | None = None
        self.example: str | None = None
        """A value that shows the column's usual shape."""

    @property
    def convention(self) -> str | None:
        return next(iter(self._possible)) if len(self._possible) == 1 else None

    @property
    def is_settled(self) -> bool:
        """Whether a value has needed the convention, and no later value can change it."""
        return self._matters and self.convention is not None

    def set_convention(self, convention: str) -> None:
        """Set the convention on other grounds than the column's own values."""
        self._declared, self._possible = convention, frozenset([convention])

    def set_zone_hint(self, hint: ZoneHint | None) -> None:
        """Take what the file says of the zone. UTC replaces the project's, but not a format's."""
        self.zone = self._declared_zone
        if hint is None or self._has_own_zone or hint.agrees_with(self.zone):
            return
        if hint.minutes == 0 and not self._has_format_zone:
            self.zone, self._took_utc = "UTC", True
        else:
            self.zone, self._zone_conflict = None, hint.describe_conflict(self._declared_zone)

    def conventions(self) -> dict[str, str]:
        found = {
            self.setting: self.convention if self.is_settled else None,
            "currency": self.currency,
            "timezone": "UTC" if self._took_utc else None,
            "repeated_hour": "first" if self._met_repeated_hour else None,
        }
        return {f"{self.name}.{key}": value for key, value in found.items() if value}

    def read(self, cell: Cell) -> str | None:
        """Return the cell's value as text that DuckDB casts exactly, or None for a null."""
        if cell is None:
            return None
        if isinstance(cell, ErrorCell):
            raise BadValueError(cell.problem)
        if self.keeps_text and "\0" not in cell:
            return None if self._is_null(cell) else cell
        text = cell.strip(BLANKS)
        if text[:1] == "=" and (guarded := _GUARDED.fullmatch(text)):
            text = guarded[1].strip(BLANKS)
        if not text or self._is_null(text):
            return None
        if self.type.name == "text":
            return _read_text(text)
        if self.is_temporal:
            return self._read_moment(cell if isinstance(cell, Number) else text)
        if not self.is_numeric:
            if value := _BOOLEANS.get(text.lower()):
                return value
            raise BadValueError("is not a boolean")
        if isinstance(cell, Number):
            try:
                return fit(Decimal(text), self.type, written=False)
            except InvalidOperation:
                raise BadValueError(f"is out of the range of {describe_type(self.type)}") from None
        return self._read_number(text)

    def check(self, cell: Cell) -> None:
        """Raise if the cell is bad under every convention, and infer nothing from it."""
        with suppress(AmbiguousError, MixedError):
            copy(self).read(cell)

    def _is_null(self, text: str) -> bool:
        if self.null_values is not None:
            return text in self.null_values
        return text in TEXT_NULLS if self.type.name == "text" else text.lower() in _TYPED_NULLS

    def _read_number(self, text: str) -> str:
        readings, currency = read_number(text)
        if not readings:
            raise BadValueError(f"is not {describe_type(self.type)}")
        if len(readings) == 1 and not self._declared:
            # A value that is wrong anyway settles nothing.
            fit(next(iter(readings.values())), self.type)
        if currency and currency != (self.currency or currency):
            raise BadValueError(f"is in another currency than the column's {self.currency}")
        self.currency = self.currency or currency
        return fit(self._choose(readings, text), self.type)

    def _read_moment(self, text: str) -> str:
        try:
            local, offset = self._parse_moment(text)
            self.example = self.example or text
            if self.type.name == "date":
                if local.time() != time():
                    raise BadValueError("is not a date: it has a time of day, which would be lost")
                return local.date().isoformat()
            if offset is None:
                if self.zone is None:
                    raise ZoneDoubtError(self._zone_conflict)
                offset, is_repeated = find_offset(local, self.zone)
                self._met_repeated_hour |= is_repeated
            return (local - offset).isoformat()
        except (ValueError, OverflowError):
            raise BadValueError(f"is not {describe_type(self.type)}") from None

    def _parse_moment(self, text: str) -> tuple[datetime, timedelta | None]:
        """Give the time as it is written, and its offset if the text settles that."""
        if _ISO.fullmatch(text):
            return datetime.fromisoformat(text), None
        if self.epoch and (instant := read_epoch(text, self.epoch, truncates=self.truncates)):
            return self._localize(instant)
        days, since_midnight, offset, abbreviation = read_moment(text, truncates=self.truncates)
        if "declared ymd" in days:
            days = dict(days)
            year_first = days.pop("declared ymd")
            days |= {"ymd": year_first} if self._declared == "ymd" else {}
        if not days:
            why = explain_count(text, self.epoch)
            raise BadValueError(f"is not {describe_type(self.type)}{why}")
        local = datetime.combine(self._choose(days, text), time()) + since_midnight
        if abbreviation:
            offset = find_named_offset(local, abbreviation, self._declared_zone)
        return local, offset

    def _localize(self, instant: datetime) -> tuple[datetime, timedelta | None]:
        zone = (self.zone or self._declared_zone) if self.type.name == "date" else "UTC"
        local = instant.astimezone(load_zone(zone))
        if self.type.name == "date" and local.time() != time():
            raise BadValueError(
                f"is not a date: it is not midnight in {zone} (format.timezone names the zone)"
            )
        return local.replace(tzinfo=None), local.utcoffset()

    def _choose(self, readings: Mapping[str, _T], text: str) -> _T:
        if len(readings) == len(self._all) and len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        self._matters = True
        possible = self._possible.intersection(readings)
        if not possible and self._declared:
            raise BadValueError(f"does not follow format.{self.setting} {show(self._declared)}")
        if not possible:
            raise MixedError(
                f"is written another way than {show(self._first_evidence)} in that column"
            )
        if possible != self._possible:
            self._possible, self._first_evidence = possible, text
        values = {readings[convention] for convention in possible}
        if len(values) > 1:
            raise AmbiguousError(
                f"could be {' or '.join(sorted(map(str, values)))},"
                " and no value in that column settles it"
            )
        return values.pop()


def _read_text(text: str) -> str:
    if _DAMAGED_TEXT.fullmatch(text):
        raise BadValueError(
            "is a spreadsheet's error, not a value"
            if text[0] == "#"
            else "is a long number that was shortened to scientific notation, and has lost digits"
        )
    if "\0" in text:
        raise BadValueError("holds a NUL character")
    return text
