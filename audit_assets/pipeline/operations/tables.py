"""Finds the table that a name, as a person types it, means."""

from difflib import get_close_matches

from audit_assets.errors import UsageError
from audit_assets.project.model.tables import Project


def find_tables(project: Project, name: str) -> list[str]:
    """Match `gold.fact_orders`, `gold/fact_orders`, or `fact_orders` in every layer."""
    wanted = name.replace("/", ".")
    found = [key for key, table in project.tables.items() if wanted in (key, table.name)]
    if not found:
        close = get_close_matches(wanted, project.tables, n=1, cutoff=0.5)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise UsageError(f"There is no table {name}.{hint}")
    return found
