"""Writes the report's fixed text, numbers and dates in the project's language.

The text is English in the source, and `locales/` has a gettext catalogue for each other language.
Babel is imported on first use, since most processes that load this module write no report.
"""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal, localcontext
from functools import cache, cached_property, lru_cache
from gettext import GNUTranslations, NullTranslations
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from audit_assets.project.model.calendars import span
from audit_assets.project.model.tables import Kpi, LanguageTag
from audit_assets.release.differences.kpis import KpiChange
from audit_assets.release.kpis import Number, format_kpi
from audit_assets.sql.time_zones import load_zone

if TYPE_CHECKING:
    from babel import Locale

LOCALES = Path(__file__).with_name("locales")
_MINUTE = timedelta(minutes=1)
_DIGITS = 400
"""Enough for any double, and for a decimal of 38 digits. Python's default is 28."""


@dataclass(frozen=True)
class Language:
    tag: LanguageTag
    locale: "Locale"
    translations: NullTranslations
    day_pattern: str
    minute: str

    def gettext(self, text: str, **values: object) -> str:
        return self.translations.gettext(text) % values

    def ngettext(self, one: str, many: str, count: int, **values: object) -> str:
        """`%(count)s` is the count, as the language writes it."""
        text = self.translations.ngettext(one, many, count)
        return text % {"count": self.number(count), **values}

    @cached_property
    def _separators(self) -> dict[int, str]:
        from babel import numbers

        group, point = (
            numbers.get_group_symbol(self.locale),
            numbers.get_decimal_symbol(self.locale),
        )
        return str.maketrans({",": group, ".": point})

    def number(self, value: Number, spec: str = ",.0f") -> str:
        """Write a number by Python's `spec`, so that it is rounded as the commands round it."""
        return format(value, spec).translate(self._separators)

    def amount(self, value: Number) -> str:
        """Write a whole number as such, and any other with two places."""
        return self.number(value, ",.0f" if value == round(value) else ",.2f")

    def abbreviate(self, value: float) -> str:
        from babel import numbers

        if abs(value) < 1000:
            return self.number(value, "g")
        return numbers.format_compact_decimal(value, fraction_digits=6, locale=self.locale)

    def figure(self, value: Number | None, kpi: Kpi) -> str:
        from babel import numbers

        if value is None:
            return self.gettext("n/a")
        if kpi.currency is None:
            return format_kpi(kpi, value).translate(self._separators)
        places = numbers.get_currency_precision(kpi.currency)
        with localcontext(prec=_DIGITS):
            rounded = Decimal(f"{value:.{places}f}")
            return numbers.format_currency(rounded, kpi.currency, locale=self.locale)

    def move(self, change: KpiChange) -> str:
        """Say how a KPI has moved, as the commands do."""
        text = change.describe_move().translate(self._separators)
        if text and not change.has_moved:
            return self.gettext("no change")
        if text and change.kpi.format == "percent":
            return self.gettext("%(step)s points", step=text.partition(" ")[0])
        return text

    def day(self, day: date, pattern: str = "") -> str:
        """Write a day in full, or else by a pattern of Unicode's, such as `d MMM`."""
        return _format_date(day, pattern or self.day_pattern, self.locale)

    def moment(self, at: datetime, timezone: str) -> str:
        local = at.astimezone(load_zone(timezone))
        return f"{self.day(local.date())} {local:%H:%M %Z}"

    def span(self, age: timedelta) -> str:
        return (span(age - age % _MINUTE) if age >= _MINUTE else "<1m").replace("m", self.minute)

    def names(self, names: list[str], most: int = 3) -> str:
        shown = ", ".join(names[:most])
        if more := len(names[most:]):
            return self.gettext("%(names)s and %(more)s more", names=shown, more=self.number(more))
        return shown


@lru_cache(maxsize=1024)
def _format_date(day: date, pattern: str, locale: "Locale") -> str:
    from babel.dates import format_date

    return format_date(day, pattern, locale)


@cache
def load_language(tag: LanguageTag) -> Language:
    from babel import Locale

    if tag == "en":  # Its dates are those of the checks' messages.
        return Language(tag, Locale("en"), NullTranslations(), "yyyy-MM-dd", "m")
    return Language(tag, Locale("pt", "BR"), _read_catalogue("pt_BR"), "dd/MM/yyyy", "min")


def _read_catalogue(name: str) -> GNUTranslations:
    from babel.messages.mofile import write_mo
    from babel.messages.pofile import read_po

    compiled = BytesIO()
    with (LOCALES / f"{name}.po").open("rb") as file:
        write_mo(compiled, read_po(file))
    return GNUTranslations(BytesIO(compiled.getvalue()))
