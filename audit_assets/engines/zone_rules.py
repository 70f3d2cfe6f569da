"""Refuses rows that a server would put at another local time than DuckDB, which read them."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from audit_assets.engines.base import Engine
from audit_assets.errors import BrokeError
from audit_assets.project.model.tables import Project
from audit_assets.sql.quoting import quote
from audit_assets.sql.time_zones import load_zone


def require_same_zone_rules(
    engine: Engine, project: Project, rows: str, columns: Mapping[str, str]
) -> None:
    """Compare the offsets of all instants in these rows, apart from the time of loading.

    Clocks change at most once a day, so the first and last instant of a day speak for the rest.
    """
    if project.target.type == "duckdb" or project.timezone in ("UTC", "Etc/UTC"):
        return
    zone = load_zone(project.timezone)
    for name, kind in columns.items():
        if kind != "TIMESTAMP WITH TIME ZONE" or name == "_loaded_at":
            continue
        instant, clock = f"epoch({quote(name)})", f"epoch(cast({quote(name)} as timestamp))"
        days = engine.rows(
            f"select min(instant), max(instant), shift from (select floor({instant}) as instant, "
            f"round({clock} - {instant}) as shift from {rows} as t where isfinite({quote(name)})) "
            "as moments group by floor(instant / 86400), shift order by 1"
        )
        for *ends, theirs in days:
            for end in map(int, ends):
                if (ours := zone.find_offset(end)) != theirs:
                    at = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=end)
                    raise BrokeError(
                        f"The server and DuckDB have different rules for {project.timezone}. "
                        f"Column {name} has {at + timedelta(seconds=ours):%F %T}, which the "
                        f"server takes for {at + timedelta(seconds=theirs):%F %T}. "
                        "Update whichever is older: the server's time zone data, or duckdb."
                    )
