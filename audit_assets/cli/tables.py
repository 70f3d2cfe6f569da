"""Finding the table that a person means."""

from difflib import get_close_matches

from audit_assets.errors import UsageError
from audit_assets.project.model.tables import Project


def tables_called(project: Project, name: str) -> list[str]:
    """`gold.fact_orders`, `gold/fact_orders`, or `fact_orders`, which several layers may have."""
    wanted = name.replace("/", ".")
    found = [key for key, table in project.tables.items() if wanted in (key, table.name)]
    if not found:
        close = get_close_matches(wanted, project.tables, n=1, cutoff=0.5)
        raise UsageError(
            f"There is no table {name}." + (f" Did you mean {close[0]}?" if close else "")
        )
    return found
