"""What the release's asset says: which releases are kept, and what the current one changed."""

from collections.abc import Mapping
from typing import Any

from audit_assets.defs.display import format_table
from audit_assets.errors import QueryError
from audit_assets.project.model.calendars import local_time
from audit_assets.project.model.tables import Project
from audit_assets.release.kept import KeptRelease, find_previous, list_releases
from audit_assets.release.kpis import compute_totals
from audit_assets.release.moves import find_moves
from audit_assets.release.provenance import list_causes
from audit_assets.settings import DataDir
from audit_assets.state.manifest import Release

_RELEASES_SHOWN = 20
_OF_THE_CHANGE = ("what_changed", "why_it_changed", "kpis", "to_see_the_rows")


def describe_releases(data: DataDir, project: Project, told: Mapping[str, Any]) -> dict[str, Any]:
    """`told` is the metadata of the asset's last materialization."""
    kept = list_releases(data)
    current = next((entry for entry in kept if entry.is_current), None)
    if current is None:
        return {}
    metadata: dict[str, Any] = {"release": current.name}
    previous = find_previous(kept, current)
    if "release" in told and told["release"].value == current.name:
        metadata |= {name: told[name] for name in _OF_THE_CHANGE if name in told}
    elif previous and previous.release and current.release:
        metadata |= _describe_tables(previous.release, current.release)
        metadata |= _describe_kpis(data, project, current.name)
        metadata["to_see_the_rows"] = f"audit-assets diff {previous.name} {current.name}"
    listed = [_describe_kept(entry, project) for entry in reversed(kept[-_RELEASES_SHOWN:])]
    return metadata | {"kept_releases": format_table(listed)}


def _describe_tables(old: Release, new: Release) -> dict[str, Any]:
    changes, causes = [], []
    for key in dict.fromkeys([*new.tables, *old.tables]):
        before, after = old.tables.get(key), new.tables.get(key)
        if not (before and after) or (before.epoch, before.version) != (after.epoch, after.version):
            counts = {"rows before": before and before.rows, "rows after": after and after.rows}
            changes.append({"table": key, **counts})
            causes += [cause.message for cause in list_causes(key, old, new, new.batches or ())]
    if not changes:
        return {"what_changed": "No table's rows."}
    return {
        "what_changed": format_table(changes),
        "why_it_changed": " ".join(dict.fromkeys(causes)),
    }


def _describe_kpis(data: DataDir, project: Project, release: str) -> dict[str, Any]:
    found = compute_totals(data, project).items()
    totals = {kpi: total for kpi, total in found if not isinstance(total, QueryError)}
    moves = find_moves(data, project, release, totals)
    changes = moves.changes.items() if moves else ()
    rows = [{"KPI": kpi.label, "move": change.describe()} for kpi, change in changes]
    return {"kpis": format_table(rows)} if rows else {}


def _describe_kept(entry: KeptRelease, project: Project) -> Mapping[str, object]:
    at = local_time(entry.release.published_at, project.timezone) if entry.release else None
    notes = [entry.problem, "current" * entry.is_current]
    notes.append("has retracted rows" * bool(entry.retracted))
    notes.append("held by a rollback" * bool(entry.rollback and entry.rollback.holds))
    return {"release": entry.name, "note": ", ".join(filter(None, notes)), "published": at}
