"""Computes the declared KPIs as the report shows them."""

from dataclasses import dataclass, replace
from datetime import date, datetime

from audit_assets.demo import files as demo
from audit_assets.errors import AuditAssetsError, BrokeError, QueryError
from audit_assets.monitoring.verification import read_verified_manifest
from audit_assets.project.model.tables import Kpi, Project, Source
from audit_assets.release import kpis
from audit_assets.release.differences.kpis import KpiChange
from audit_assets.release.moves import find_moves
from audit_assets.report.charts import Chart, plot_kpi
from audit_assets.report.language import Language
from audit_assets.settings import DataDir
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.manifest import DamagedReleaseError, Release

_DEMO_CURRENCY = "BRL"
"""The demo's shop is Brazilian. Real files do not say what theirs is."""


@dataclass(frozen=True)
class KpiResult:
    kpi: Kpi
    table: str
    open_from: date
    """The day on which its data was loaded. That day was not over, so it is still filling."""
    total: kpis.Figure | None = None
    move: KpiChange | None = None
    """How it has moved since the release before."""
    series: kpis.Series | None = None
    newest: tuple[tuple[date, kpis.Figure], ...] = ()
    """Its newest day, and then the last one before it."""
    chart: Chart | None = None
    breakdown: kpis.Breakdown | None = None
    problem: str = ""
    is_misdeclared: bool = False
    damage: str | None = None

    def share(self, value: float | None) -> float:
        """The length of a group's bar, in percent of the longest."""
        groups = self.breakdown.groups if self.breakdown else ()
        longest = max((abs(float(group.figure.value or 0)) for group in groups), default=0)
        return round(100 * abs(float(value or 0)) / longest, 1) if longest else 0

    def is_filling(self, day: date, figure: kpis.Figure) -> bool:
        return day >= self.open_from or figure.awaits_rows(self.kpi)


@dataclass(frozen=True)
class Figures:
    release: Release | None
    results: tuple[KpiResult, ...] = ()
    problem: str = ""
    """Why the manifest cannot be read."""
    previous: Release | None = None
    """The release that the moves are measured from."""

    @property
    def damage(self) -> str | None:
        return next((result.damage for result in self.results if result.damage), None)


def compute_figures(data: DataDir, project: Project, language: Language, now: datetime) -> Figures:
    try:
        release = read_verified_manifest(project, data)
    except BrokeError as error:
        return Figures(None, problem=str(error))
    if release is None or not project.kpis:
        return Figures(release)
    today = now.astimezone(load_zone(project.timezone)).date()
    with kpis.open_kpis(data, project, release) as reader:
        blank = (_prepare(data, project, release, kpi) for kpi in project.kpis)
        results = [_compute(reader, result, language, today) for result in blank]
    totals = {result.kpi: result.total.value for result in results if result.total}
    if (moves := find_moves(data, project, release.release, totals)) is None:
        return Figures(release, tuple(results))
    moved = tuple(replace(result, move=moves.changes.get(result.kpi)) for result in results)
    return Figures(release, moved, previous=moves.since)


def _prepare(data: DataDir, project: Project, release: Release, kpi: Kpi) -> KpiResult:
    key = kpis.table_of(project, kpi)
    if kpi.format == "money" and not kpi.currency and _is_synthetic(data, project, key):
        kpi = replace(kpi, currency=_DEMO_CURRENCY)
    loaded_at = (key in release.tables and release.tables[key].data_at) or release.published_at
    return KpiResult(kpi, key, loaded_at.astimezone(load_zone(project.timezone)).date())


def _is_synthetic(data: DataDir, project: Project, key: str) -> bool:
    """Whether the demo made all of a table's rows. A copy of its project may have other sources."""
    above = (project.tables[other] for other in project.ancestors(key))
    origins = [table for table in above if not table.inputs]
    is_demo = [isinstance(table, Source) and table.name in demo.SOURCES for table in origins]
    return bool(is_demo) and all(is_demo) and demo.marker_path(data).exists()


def _compute(
    figures: kpis.KpiReader, result: KpiResult, language: Language, today: date
) -> KpiResult:
    """Compute one KPI. An error becomes its `problem`, so that the others are still shown."""
    kpi = result.kpi
    try:
        figures.verify(result.table)
        if kpis.has_total(kpi):
            result = replace(result, total=figures.overall(kpi))
        if kpi.over and (series := figures.series(kpi, kpi.over)):
            result = replace(
                result,
                series=series,
                newest=figures.newest_days(kpi, kpi.over, series, today),
                chart=plot_kpi(kpi, series, language, result.open_from),
            )
        if kpi.by:
            result = replace(result, breakdown=figures.breakdown(kpi, kpi.by))
    except QueryError as error:
        return replace(result, problem=str(error), is_misdeclared=True)
    except DamagedReleaseError as error:
        return replace(result, problem=str(error), damage=str(error.damage))
    except AuditAssetsError as error:
        return replace(result, problem=str(error))
    return result
