"""Finds which tables are overdue, and until when the report's verdict holds."""

from dataclasses import dataclass
from datetime import datetime

from audit_assets.monitoring.trust import State, Trust
from audit_assets.project.model.calendars import moments_after
from audit_assets.project.model.tables import Project


@dataclass(frozen=True, order=True)
class Expiry:
    at: datetime
    is_deadline: bool
    """False if the data goes stale before any table is next due."""


def find_overdue(trust: Trust) -> dict[str, datetime]:
    """Find the tables that have missed a deadline, each with the first that it missed."""
    return {
        key: table.due_at
        for key, table in trust.tables.items()
        if table.due_at and table.due_at < trust.now and table.state is not State.NOT_CONNECTED
    }


def find_expiry(project: Project, trust: Trust) -> Expiry | None:
    """Find the first moment to come at which a table is due or goes stale."""
    tables = trust.tables.values()
    due = [table.due_at for table in tables]
    due += [_find_next_deadline(project, key, trust.now) for key in find_overdue(trust)]
    limits = [Expiry(at, is_deadline=True) for at in due if at]
    limits += [Expiry(t.valid_until, is_deadline=False) for t in tables if t.valid_until]
    return min((limit for limit in limits if limit.at >= trust.now), default=None)


def _find_next_deadline(project: Project, key: str, now: datetime) -> datetime | None:
    if deadline := project.tables[key].deadline:
        return next(moments_after(deadline, now), None)
    if project.schedule is None:
        return None
    start = next(moments_after(project.schedule, now - project.run_deadline), None)
    return start + project.run_deadline if start else None
