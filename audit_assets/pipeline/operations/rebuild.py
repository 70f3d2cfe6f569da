"""Refuses a range of days that cannot be rebuilt as asked."""

from datetime import date

from audit_assets.errors import UsageError
from audit_assets.project.model.tables import Project


def list_partitioned(project: Project) -> list[str]:
    return [m.key for m in project.models if m.partition_by and m.materialized == "incremental"]


def require_rebuildable(
    project: Project,
    first: date | None,
    last: date | None,
    full_refresh: bool,
    names: tuple[str, str, str],
) -> None:
    """`names` says what the person typed for each of the three options."""
    start, end, everything = names
    if first and last and first > last:
        raise UsageError(f"{start} {first} is after {end} {last}.")
    if (first or last) and not list_partitioned(project):
        raise UsageError(
            f"{start} and {end} rebuild date partitions, and no incremental model has partition_by."
        )
    if (first or last) and full_refresh:
        raise UsageError(
            f"{everything} rebuilds every day, so {start} and {end} cannot go with it."
        )
