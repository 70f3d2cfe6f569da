"""Reads `audit_project.yml`, which has the settings of the project as a whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from audit_assets.project import targets
from audit_assets.project.dbt.reading import read_dbt_settings
from audit_assets.project.model.dbt_project import DbtSettings
from audit_assets.project.model.tables import Calendar, Kpi, Project, Retention
from audit_assets.project.parsing import config_keys, locales, values
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.values import Fields, Reader
from audit_assets.project.problems import suggest

DEFAULT_SCHEDULE = "0 6 * * *"


@dataclass(frozen=True)
class ProjectFile:
    project: Project
    """Without its tables and KPIs."""
    sources: Node | None
    models: Node | None
    seeds: Node | None
    kpis: list[Node]
    dbt: DbtSettings | None


def _read_retention(node: Node) -> Retention:
    readers: dict[str, Reader[Any]] = {
        "releases": values.whole_number(1),
        "history": values.duration,
    }
    return Retention(**Fields(node, readers).read(readers))


def _read_custom_configs(node: Node) -> tuple[str, ...]:
    names = () if node.value is None else values.names(node)
    built_in = {*config_keys.source_keys("UTC"), *config_keys.model_keys("UTC")}
    built_in -= set(config_keys.UNRESERVED)
    for name in filter(built_in.__contains__, names):
        node.report(f'"{name}" is a built-in config key. Remove it from {node.name}.')
    return tuple(name for name in names if name not in built_in)


_READERS: dict[str, Reader[Any]] = {
    "timezone": values.timezone,
    "holidays": config_keys.read_holidays,
    "language": locales.read_language,
    "currency": locales.read_currency,
    "run_deadline": values.duration,
    "retries": values.whole_number(0),
    "monitor_interval": values.duration,
    "remind_after": values.duration,
    "renamed_from": values.text,
    "run_on_arrival": values.flag,
    "retention": _read_retention,
    "vars": values.mapping,
    "custom_configs": _read_custom_configs,
}
_KEYS = (
    *("name", "version", "config-version", "schedule", "sources", "models", "seeds", "kpis"),
    *("dbt", "target", "targets", *targets.LIMITS, *_READERS),
)


def read_project_file(document: Node, root: Path, target: str | None) -> ProjectFile:
    fields = Fields(document, _KEYS, document.origin.file)
    project = Project(
        name=fields.require("name", values.text, ""),
        root=root,
        tables={},
        target=targets.choose_target(fields, target),
        **fields.read(_READERS),
    )
    schedule: Calendar | None = Calendar(DEFAULT_SCHEDULE, project.timezone)
    if "schedule" in fields.nodes or "schedule" in fields.misspelled:
        schedule = fields.get(
            "schedule", lambda node: config_keys.read_calendar(node, project.timezone), None
        )
    origins = {key: node.origin for key, node in fields.nodes.items()}
    return ProjectFile(
        replace(project, schedule=schedule, origins=origins),
        fields.nodes.get("sources"),
        fields.nodes.get("models"),
        fields.nodes.get("seeds"),
        fields.get("kpis", values.items, []),
        fields.get("dbt", lambda node: read_dbt_settings(node, root), None),
    )


def read_kpis(nodes: list[Node], project: Project) -> Iterator[Kpi]:
    def released(node: Node) -> str:
        for model in project.released:
            if values.text(node) in (model.name, model.key):
                return model.name
        known = [model.name for model in project.released]
        raise node.is_not("a model with release: true", suggest(node.text, known))

    optional: dict[str, Reader[Any]] = {
        "format": values.choice("number", "money", "percent"),
        **dict.fromkeys(["over", "by", "examples"], values.column),
        **dict.fromkeys(["denominator", "pending"], values.text),
        "max_pending": values.row_limit,
    }
    for node in nodes:
        with node.problems.collecting(node.origin):
            fields = Fields(node, ("label", "table", "value", *optional), "A KPI")
            if "examples" in fields and "by" not in fields:
                node.report('A KPI shows examples for each group of "by". Add "by".')
            if "pending" in fields and "over" not in fields:
                node.report('"pending" marks the periods of "over" that are filling. Add "over".')
            if "max_pending" in fields and "pending" not in fields:
                node.report('"max_pending" is a limit on "pending". Add "pending".')
            kpi = Kpi(
                fields.require("label", values.text, ""),
                fields.require("table", released, ""),
                fields.require("value", values.text, ""),
                **fields.read(optional),
            )
            if kpi.max_pending.is_percent and "denominator" not in fields:
                node.report('A share in "max_pending" needs a "denominator". Add one.')
            yield replace(kpi, currency=project.currency if kpi.format == "money" else None)
