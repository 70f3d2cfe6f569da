"""Reads from the ledger what was loaded: batches, acceptances, and each day's fate and volume."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from audit_assets.checks.history.daily import VolumePoint, build_volume_series
from audit_assets.checks.history.past import WINDOW
from audit_assets.checks.history.source_past import read_source_past
from audit_assets.errors import AuditAssetsError, WarehouseHeldError
from audit_assets.outcomes import RuleKind
from audit_assets.project.model.tables import Project, Source
from audit_assets.report import charts
from audit_assets.report.audits import TableAudit
from audit_assets.report.days import SourceCalendar, build_calendar
from audit_assets.report.held_files import find_held_files
from audit_assets.report.language import Language
from audit_assets.settings import DataDir
from audit_assets.state.ledger import Acceptance, Batch, Ledger, read_ledger

_NEWEST_BATCHES = 10
_DAYS = 90


@dataclass(frozen=True)
class SourceLoads:
    key: str
    batches: Sequence[Batch]
    """The newest, and every one that was retracted."""
    count: int
    points: Sequence[VolumePoint]


@dataclass(frozen=True)
class Loads:
    feeds: Sequence[SourceLoads] = ()
    accepted: Sequence[tuple[str, Acceptance]] = ()
    calendars: Sequence[SourceCalendar] = ()
    problem: str = ""
    """Why the ledger could not be read."""
    is_locked: bool = False


def read_loads(
    data: DataDir, project: Project, audits: Sequence[TableAudit], now: datetime
) -> Loads:
    """Read the ledger, without waiting for a run that holds the warehouse."""
    try:
        ledger = read_ledger(data, project.with_patience(0.3))
    except WarehouseHeldError as error:
        return Loads(problem=str(error), is_locked=True)
    except AuditAssetsError as error:
        return Loads(problem=str(error))
    if ledger is None:
        return Loads()
    feeds = [_read_source(project, ledger, s) for s in project.sources if ledger.batches(s.key)]
    accepted = [(key, one) for key in project.tables for one in ledger.acceptances(key)]
    calendars = []
    for audit in audits:
        if isinstance(source := audit.table, Source):
            held = []
            failed = [attempt for attempt in audit.attempts[-1:] if not attempt.status.is_good]
            if failed:
                held = find_held_files(data, project, source, ledger, failed[0])
            calendars.append(build_calendar(project, source, ledger, held, now, bool(failed)))
    return Loads(feeds, accepted, list(filter(None, calendars)))


def _read_source(project: Project, ledger: Ledger, source: Source) -> SourceLoads:
    batches = sorted(ledger.batches(source.key), key=lambda batch: batch.order, reverse=True)
    shown = [b for place, b in enumerate(batches) if place < _NEWEST_BATCHES or b.retracted]
    past = read_source_past(ledger, source.key)
    needed = set(sorted({arrival.day for arrival in past.arrivals})[-_DAYS - WINDOW :])
    recent = replace(past, arrivals=[one for one in past.arrivals if one.day in needed])
    points = build_volume_series(project, source, recent, _DAYS)
    return SourceLoads(source.key, shown, len(batches), points)


def plot_volumes(
    loaded: Loads, audits: Sequence[TableAudit], language: Language
) -> dict[str, charts.Chart]:
    """Plot each table's volume: published days from the ledger, a held day from the journal."""
    published = {feed.key: feed.points for feed in loaded.feeds}
    drawn = {}
    for audit in audits:
        points = {point.day: point for point in published.get(audit.table.key, ())}
        held: set[date] = set()
        is_source = isinstance(audit.table, Source)
        for attempt in audit.attempts:
            is_held = attempt is audit.attempts[-1] and not attempt.status.is_good
            if not (is_held or (attempt.status.is_good and not is_source)):
                continue
            for result in attempt.results:
                kind, day = result.scope.kind, result.scope.day
                if kind is RuleKind.VOLUME and day and result.observed is not None:
                    rows = int(result.observed)
                    if is_held and not result.blocks:
                        continue
                    points[day] = VolumePoint(day, rows, result.expected, result.low, result.high)
                    held |= {day} if is_held else set()
        if len(points) > 1:
            recent = [points[day] for day in sorted(points)][-_DAYS:]
            drawn[audit.table.key] = charts.plot_volume(recent, held, language)
    return drawn
