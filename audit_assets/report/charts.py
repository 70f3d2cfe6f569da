"""Places a chart's points, in percent of its width and height, from the top left.

In percent a chart fills any width while its text keeps its size, which a plotting library's SVG
cannot do.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import quantiles

from audit_assets.checks.history.daily import VolumePoint
from audit_assets.project.model.tables import Kpi
from audit_assets.release.kpis import Figure, Period, Series
from audit_assets.report.language import Language

_X_LABELS = 4


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    name: str
    """Its period, and whether that is whole."""
    reading: str
    """Its value in words."""
    kind: str = ""


@dataclass(frozen=True)
class Chart:
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    marks: Sequence[Mark]
    step: float
    """The width of one period."""
    zero: float | None = None
    """Where bars start. None for a line."""
    line: str = ""
    band: str = ""
    note: str = ""
    provisional: str = ""
    """The part of the line that leads to periods which are not whole."""


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    step: float

    @classmethod
    def around(cls, low: float, high: float, least_step: float = 0) -> "_Scale":
        # Values that differ only by rounding get no scale of their own.
        spread = (high - low) or abs(high) or 1
        rough = max(spread / 4, least_step, abs(high) / 1e4, 1e-6)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * n for n in (1, 2, 5, 10) if power * n >= rough * 0.999)
        low, high = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
        if low == high:
            low, high = (low - step, high) if high > 0 else (low, high + step)
        return cls(low, high, step)

    def y(self, value: float) -> float:
        return round(100 * min(max((self.high - value) / (self.high - self.low), 0), 1), 2)

    def ticks(self, label: Callable[[float], str]) -> list[Tick]:
        count = round((self.high - self.low) / self.step)
        values = (round(self.low / self.step + n) * self.step for n in range(count + 1))
        return [Tick(self.y(value), label(value)) for value in values]


class _Periods:
    """Every period from the first to the last has its place, so that a gap shows as a gap."""

    def __init__(self, period: Period, first: date, last: date, language: Language) -> None:
        self.period, self._first, self._language = period, first, language
        self.count = self.index(last) + 1
        self.step = 100 / self.count

    def index(self, day: date) -> int:
        months = (day.year - self._first.year) * 12 + day.month - self._first.month
        days = (day - self._first).days
        return {"day": days, "week": days // 7, "month": months, "year": months // 12}[self.period]

    def start(self, index: int) -> date:
        if self.period in ("day", "week"):
            return self._first + timedelta(index * (7 if self.period == "week" else 1))
        months = index * (12 if self.period == "year" else 1)
        year, month = divmod(self._first.month - 1 + months, 12)
        return date(self._first.year + year, month + 1, 1)

    def x(self, day: date) -> float:
        return round((self.index(day) + 0.5) * self.step, 2)

    def name(self, day: date) -> str:
        if self.period == "week":
            return self._language.gettext("week of %(day)s", day=self._language.day(day))
        return self._language.day(day, {"month": "MMM y", "year": "y"}.get(self.period, ""))

    def ticks(self) -> list[Tick]:
        places = {round((self.count - 1) * n / (_X_LABELS - 1)) for n in range(_X_LABELS)}
        is_short = self.period in ("day", "week")
        return [
            Tick(self.x(day), self._language.day(day, "d MMM") if is_short else self.name(day))
            for day in map(self.start, sorted(places))
        ]

    def is_partial(self, start: date, first: date, last: date) -> bool:
        is_unfinished = last < date.max and self.index(last + timedelta(1)) == self.index(start)
        return start < first or (is_unfinished and self.index(last) == self.index(start))

    def stretches(self, days: Sequence[date]) -> list[list[date]]:
        found: list[list[date]] = []
        for day in days:
            if not found or self.index(day) != self.index(found[-1][-1]) + 1:
                found.append([])
            found[-1].append(day)
        return found


def plot_kpi(kpi: Kpi, series: Series, language: Language, open_from: date) -> Chart | None:
    """Plot a KPI over time: amounts as bars from zero, and rates as a line.

    `open_from` is the first day that was not over when the data was loaded.
    """
    values = {day: float(found.value) for day, found in series.points if found.value is not None}
    if not values:
        return None
    periods = _Periods(series.period, series.points[0][0], series.points[-1][0], language)
    texts, partial = {}, set()
    for day, figure in series.points:
        caveat = ""
        if periods.index(day) >= periods.index(open_from) or figure.awaits_rows(kpi):
            caveat = language.gettext("still filling")
        elif periods.is_partial(day, series.first, series.last):
            caveat = language.gettext("part of the period")
        name = f"{periods.name(day)} ({caveat})" if caveat else periods.name(day)
        texts[day] = name, _describe(kpi, figure, language)
        partial |= {day} if caveat and day in values else set()
    if kpi.format == "percent":
        return _plot_rates(periods, values, texts, partial, language)
    low, high = min(0, *values.values()), max(0, *values.values())
    scale = _Scale.around(low, high, all(value.is_integer() for value in values.values()))
    marks = [
        Mark(
            periods.x(day),
            scale.y(v),
            *texts[day],
            "partial" * (day in partial),
        )
        for day, v in values.items()
    ]
    note = language.gettext("A hollow bar is still filling, or covers only part of its period.")
    ticks = scale.ticks(language.abbreviate)
    return Chart(periods.ticks(), ticks, marks, periods.step, scale.y(0), note=note * bool(partial))


def _describe(kpi: Kpi, figure: Figure, language: Language) -> str:
    text = language.figure(figure.value, kpi)
    if figure.denominator is not None:
        text += " " + language.gettext("of %(count)s", count=language.amount(figure.denominator))
    if figure.pending:
        text += ", " + language.ngettext(
            "%(count)s pending", "%(count)s pending", math.ceil(figure.pending)
        )
    return text


def _plot_rates(
    periods: _Periods,
    values: dict[date, float],
    texts: dict[date, tuple[str, str]],
    partial: set[date],
    language: Language,
) -> Chart:
    usual = _drop_outliers(list(values.values()))
    scale = _Scale.around(min(usual), max(usual))
    beyond = [day for day, v in values.items() if not scale.low - 1e-9 <= v <= scale.high + 1e-9]
    stretches = periods.stretches([day for day in values if day not in beyond])
    kinds = {stretch[0]: "alone" for stretch in stretches if len(stretch) == 1}
    kinds |= dict.fromkeys(partial, "partial") | dict.fromkeys(beyond, "beyond")
    marks = {
        day: Mark(periods.x(day), scale.y(v), *texts[day], kinds.get(day, ""))
        for day, v in values.items()
    }

    def trace(days: Sequence[date]) -> str:
        return "M" + "L".join(f"{marks[day].x} {marks[day].y}" for day in days)

    whole = periods.stretches([day for day in values if day not in beyond and day not in partial])
    steps = [pair for stretch in stretches for pair in pairwise(stretch) if partial & set(pair)]
    notes = []
    if partial:
        notes.append(
            language.gettext(
                "A dotted stretch is still filling, or covers only part of its period."
            )
        )
    if beyond:
        listed = "; ".join(f"{marks[day].name}: {marks[day].reading}" for day in beyond)
        notes.append(language.gettext("Off the scale (○): %(values)s.", values=listed))
    return Chart(
        periods.ticks(),
        scale.ticks(lambda value: f"{language.number(value * 100, 'g')}%"),
        list(marks.values()),
        periods.step,
        line="".join(map(trace, whole)),
        note=" ".join(notes),
        provisional="".join(map(trace, steps)),
    )


def _drop_outliers(values: list[float]) -> list[float]:
    """Drop a few extremes. A month of two orders can have a rate of 100%, flattening the rest."""
    if len(values) < 12:
        return values
    low, _, high = quantiles(values)
    reach = 5 * (high - low)
    usual = [value for value in values if low - reach <= value <= high + reach]
    return usual if reach and len(values) - len(usual) <= 5 else values


def plot_volume(points: Sequence[VolumePoint], held: set[date], language: Language) -> Chart:
    """Plot each day's rows, over the range that the days before it gave."""
    periods = _Periods("day", points[0].day, points[-1].day, language)
    scale = _Scale.around(0, max(max(point.rows, point.high or 0) for point in points), 1)
    marks, band = [], ""
    for point in points:
        x, kind = periods.x(point.day), ""
        reading = language.ngettext("%(count)s row", "%(count)s rows", point.rows)
        if point.low is not None and point.high is not None:
            low, high = language.number(point.low), language.number(point.high)
            reading += "; " + language.gettext("expected %(low)s to %(high)s", low=low, high=high)
            kind = "" if point.low <= point.rows <= point.high else "outside"
            left, top, bottom = x - periods.step / 2, scale.y(point.high), scale.y(point.low)
            band += f"M{left:.2f} {top}h{periods.step + 0.02:.2f}V{bottom}H{left:.2f}Z"
        kind = "held" if point.day in held else kind
        marks.append(Mark(x, scale.y(point.rows), periods.name(point.day), reading, kind))
    line = "M" + "L".join(f"{mark.x} {mark.y}" for mark in marks)
    note = (
        ""
        if band
        else language.gettext("No range yet: it is learnt from about two weeks of daily files.")
    )
    ticks = scale.ticks(language.abbreviate)
    return Chart(periods.ticks(), ticks, marks, periods.step, line=line, band=band, note=note)
