"""Says which release an answer is about, and how old its data is."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from audit_assets.agents.messages import TableState
from audit_assets.errors import AuditAssetsError
from audit_assets.monitoring.rollback import describe_rollback
from audit_assets.monitoring.trust import FORMAT_VERSION, Trust
from audit_assets.project.model.assets import is_asset_key
from audit_assets.project.model.calendars import span
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.state.manifest import Release, current_release


def format_time(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat(timespec="seconds") if moment else None


def describe_state(project: Project, trust: Trust, key: str) -> TableState:
    table, is_released = trust.tables[key], any(key == model.key for model in project.released)
    return TableState(
        name=key,
        read_from=None if is_asset_key(key) else "release" if is_released else "warehouse",
        data_at=format_time(table.data_at),
        data_age=span(trust.now - table.data_at) if table.data_at else None,
        valid_until=format_time(table.valid_until),
        warnings=list(table.warnings),
    )


def make_heading(
    project: Project, trust: Trust, keys: Sequence[str], release: Release | None, notes: list[str]
) -> dict[str, Any]:
    """Give the fields of `Answer`, for an answer about the tables `keys`."""
    seeds = {seed.key for seed in project.seeds}  # A seed is code, and does not grow old.
    fed = [key for key in keys if key not in seeds] or keys
    data_at = min(filter(None, (trust.tables[key].data_at for key in fed)), default=None)
    return {
        "format_version": FORMAT_VERSION,
        "project": trust.project,
        "now": format_time(trust.now),
        "release": release.release if release else None,
        "released_at": format_time(release.published_at) if release else None,
        "data_at": format_time(data_at),
        "data_age": span(trust.now - data_at) if data_at else None,
        "notes": notes,
    }


def find_current(project: Project, data: DataDir, trust: Trust) -> tuple[Release | None, list[str]]:
    """Give the release that readers have, and what must be said of it."""
    try:
        release = current_release(data)
    except AuditAssetsError as error:
        return None, [f"The release cannot be read. {error}"]
    if trust.rollback:
        return release, [describe_rollback(trust.rollback, project.timezone)]
    return release, [] if release else ["There is no release."]
