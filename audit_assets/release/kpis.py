"""Computes the project's KPIs from the release: in total, over time and by group."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from duckdb import DuckDBPyConnection

from audit_assets.engines.base import Engine, Row
from audit_assets.engines.local import connect, map_errors
from audit_assets.errors import QueryError
from audit_assets.monitoring.verification import read_verified_manifest
from audit_assets.project.model.tables import Kpi, Project
from audit_assets.release.differences.readers import SqlReader
from audit_assets.release.kpi_cache import KpiCache
from audit_assets.release.views import open_for_reading, parquet_relation
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import literal, quote, relation
from audit_assets.state.manifest import Release

Number = int | float | Decimal
Period = Literal["day", "week", "month", "year"]

_MOST_DAYS: dict[Period, int] = {"day": 100, "week": 560, "month": 3660}
_MOST_GROUPS = 30
_EXAMPLES = 3


@dataclass(frozen=True)
class Figure:
    """A KPI on some rows. `denominator` and `pending` are None unless it declares them."""

    value: Number | None
    denominator: Number | None = None
    pending: Number | None = None

    def awaits_rows(self, kpi: Kpi) -> bool:
        """Whether so many rows have yet to enter the value that it is still filling."""
        pending = math.ceil(self.pending or 0)
        return kpi.max_pending.is_reached(pending, pending + math.ceil(self.denominator or 0))


@dataclass(frozen=True)
class Series:
    period: Period
    first: date
    last: date
    """The first and the last day that have rows."""
    points: tuple[tuple[date, Figure], ...]
    """By the day on which each period starts. A period without rows is left out."""


@dataclass(frozen=True)
class KpiGroup:
    name: str | None
    figure: Figure
    examples: tuple[str, ...]


@dataclass(frozen=True)
class Breakdown:
    groups: tuple[KpiGroup, ...]
    """The largest values first."""
    left_out: int


def table_of(project: Project, kpi: Kpi) -> str:
    return next(model.key for model in project.released if model.name == kpi.table)


class KpiReader:
    """Each method raises QueryError if the KPI's declaration does not fit the release."""

    def __init__(
        self, data: DataDir, project: Project, release: Release | None, stack: ExitStack
    ) -> None:
        self._data, self._project, self._stack = data, project, stack
        self._release = release
        self._verified: dict[str, str] = {}
        self._spans: dict[tuple[str, str], Row] = {}
        self._cache = release and KpiCache(data, release, project.timezone)
        if self._cache:
            stack.callback(self._cache.save)

    @cached_property
    def _local(self) -> DuckDBPyConnection:
        return self._stack.enter_context(connect(":memory:", self._project))

    @cached_property
    def _server(self) -> Engine:
        return self._stack.enter_context(open_for_reading(self._data, self._project))

    def verify(self, key: str) -> None:
        """Raise if a table's files are damaged, or its snapshot gone. Recalling reads neither."""
        release = self._release
        if release is None or key not in release.tables or key in self._verified:
            return
        if snapshot := release.tables[key].snapshot:
            self._verified[key] = f"(select * from {self._server.pinned(snapshot)})"
        else:
            self._verified[key] = parquet_relation(self._data, self._project, release, key)

    def _select(self, kpi: Kpi, columns: str, rest: str = "") -> list[Row]:
        key = table_of(self._project, kpi)
        if not (self._release and self._cache) or key not in self._release.tables:
            raise QueryError(f"{key} is not in the release yet.")
        is_in_place = self._release.tables[key].snapshot is not None

        def select_from(rows: str) -> str:
            return f"select {columns} from {rows} as {quote(kpi.table)} {rest}"

        def compute() -> list[Row]:
            self.verify(key)
            if is_in_place:  # It may be far too large to bring here.
                return self._server.rows(select_from(self._verified[key]))
            with map_errors():
                return self._local.execute(select_from(self._verified[key])).fetchall()

        return self._cache.ask(key, select_from(relation(key)), compute)

    def total(self, kpi: Kpi) -> Number | None:
        return _number(self._select(kpi, _total_columns(kpi))[0][0])

    def overall(self, kpi: Kpi) -> Figure:
        return _read_figure(kpi, self._select(kpi, f"{_figure_columns(kpi)}, count(*)")[0])

    def series(self, kpi: Kpi, column: str) -> Series | None:
        day = f"cast({quote(column)} as date)"
        if (kpi.table, column) not in self._spans:
            self._spans[kpi.table, column] = self._select(kpi, f"min({day}), max({day})")[0]
        first, last = self._spans[kpi.table, column]
        if first is None:
            return None
        fitting = (period for period, most in _MOST_DAYS.items() if (last - first).days <= most)
        period: Period = next(fitting, "year")
        start = f"cast(date_trunc('{period}', {day}) as date)"
        rows = self._select(
            kpi,
            f"{start}, {_figure_columns(kpi)}",
            f"where {day} is not null group by 1 order by 1",
        )
        return Series(period, first, last, tuple((at, _read_figure(kpi, v)) for at, *v in rows))

    def newest_days(
        self, kpi: Kpi, column: str, series: Series, today: date
    ) -> tuple[tuple[date, Figure], ...]:
        """Compute the last two days that have rows, newest first. Days to come do not count."""
        past = [point for point in series.points if point[0] <= today]
        if series.period == "day" or not past:
            return tuple(past[:-3:-1])
        day, since = f"cast({quote(column)} as date)", past[-3:][0][0]
        within = f"{day} between {literal(since)} and {literal(today)}"
        rest = f"where {within} group by 1 order by 1 desc limit 2"
        rows = self._select(kpi, f"{day}, {_figure_columns(kpi)}", rest)
        return tuple((at, _read_figure(kpi, values)) for at, *values in rows)

    def breakdown(self, kpi: Kpi, column: str) -> Breakdown:
        name = f"cast({quote(column)} as varchar)"
        rows = self._select(
            kpi,
            f"{name}, {_figure_columns(kpi)}, count(*) over ()",
            f"group by 1 order by 2 desc nulls last, 1 limit {_MOST_GROUPS}",
        )
        groups = tuple(
            KpiGroup(group, _read_figure(kpi, values), self._examples(kpi, name, group))
            for group, *values in rows
        )
        return Breakdown(groups, rows[0][-1] - len(rows) if rows else 0)

    def _examples(self, kpi: Kpi, name: str, group: str | None) -> tuple[str, ...]:
        if kpi.examples is None:
            return ()
        example = f"cast({quote(kpi.examples)} as varchar)"
        within = f"{name} is null" if group is None else f"{name} = {literal(group)}"
        rest = f"where {within} and {example} is not null order by 1 desc limit {_EXAMPLES}"
        return tuple(found for (found,) in self._select(kpi, f"distinct {example}", rest))


def compute_total(engine: SqlReader, kpi: Kpi, relation: str) -> Number | None:
    """Compute a KPI on any version of its table. Raise QueryError if it does not fit."""
    rows = f"(select * from {relation} as version) as {quote(kpi.table)}"
    return _number(engine.rows(f"select {_total_columns(kpi)} from {rows}")[0][0])


def _total_columns(kpi: Kpi) -> str:
    # count(*) makes it an error, not the first row's value, if `value` is no aggregate.
    return f"(\n{kpi.value}\n), count(*)"


def _figure_columns(kpi: Kpi) -> str:
    return ", ".join(f"(\n{sql}\n)" for sql in (kpi.value, kpi.denominator, kpi.pending) if sql)


def _read_figure(kpi: Kpi, values: Sequence[Any]) -> Figure:
    """Read a figure from the values that start with those of `_figure_columns`."""
    declared = [name for name in ("value", "denominator", "pending") if getattr(kpi, name)]
    return Figure(**{name: _number(v, name) for name, v in zip(declared, values, strict=False)})


def _number(value: Any, name: str = "value") -> Number | None:
    if value is None:
        return None
    if not isinstance(value, int | float | Decimal):
        raise QueryError(f"Its {name} must be a number, and is {value!r}.")
    return value if Decimal(value).is_finite() else None


@contextmanager
def open_kpis(data: DataDir, project: Project, release: Release | None) -> Iterator[KpiReader]:
    with ExitStack() as stack:
        yield KpiReader(data, project, release, stack)


def has_total(kpi: Kpi) -> bool:
    """A breakdown has no single figure, unless it is a count."""
    return not kpi.by or kpi.format == "number"


def compute_totals(data: DataDir, project: Project) -> dict[Kpi, Number | QueryError | None]:
    """Compute each KPI over its whole table."""
    totals: dict[Kpi, Number | QueryError | None] = {}
    with open_kpis(data, project, read_verified_manifest(project, data)) as figures:
        for kpi in filter(has_total, project.kpis):
            try:
                totals[kpi] = figures.total(kpi)
            except QueryError as error:
                totals[kpi] = error
    return totals


def format_kpi(kpi: Kpi, value: Number | None) -> str:
    if value is None or value != value:
        return "n/a"
    if kpi.format == "percent":
        return f"{value:.1%}"
    if kpi.format == "number" and value == round(value):
        return f"{value:,.0f}"
    return f"{value:,.2f} {kpi.currency}" if kpi.currency else f"{value:,.2f}"
