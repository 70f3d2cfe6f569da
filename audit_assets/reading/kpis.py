"""The project's headline figures, from the release."""

from decimal import Decimal

from audit_assets.engines.local import reported
from audit_assets.errors import QueryError
from audit_assets.project.tables import Kpi, Project
from audit_assets.reading.release import open_release
from audit_assets.settings import DataDir
from audit_assets.sql import relation

Number = int | float | Decimal


def table_of(project: Project, kpi: Kpi) -> str:
    return next(model.key for model in project.released if model.name == kpi.table)


def headline(data: DataDir, project: Project) -> dict[Kpi, Number | QueryError | None]:
    """Each KPI over its whole table. A breakdown has no single figure, unless it is a count."""
    figures: dict[Kpi, Number | QueryError | None] = {}
    with open_release(data, project) as connection:
        for kpi in project.kpis:
            if kpi.by and kpi.format != "number":
                continue
            try:
                with reported():
                    select = f"select (\n{kpi.value}\n) from {relation(table_of(project, kpi))}"
                    figures[kpi] = connection.execute(select).fetchall()[0][0]
            except QueryError as error:
                figures[kpi] = error
    return figures


def formatted(kpi: Kpi, value: Number | None) -> str:
    if value is None or value != value:
        return "n/a"
    if kpi.format == "percent":
        return f"{value:.1%}"
    return f"{value:,.0f}" if kpi.format == "number" and value == round(value) else f"{value:,.2f}"
