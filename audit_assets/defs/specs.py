"""Converts declarations into Dagster's keys, check specs, descriptions and schemas."""

import os
from contextlib import suppress
from datetime import datetime

import dagster as dg

from audit_assets.checks.catalog import describe, describe_checks, get_check_name
from audit_assets.defs.display import format_code, format_sql
from audit_assets.errors import AuditAssetsError
from audit_assets.project.model.dbt import DbtModel
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import (
    BATCH_COLUMNS,
    Model,
    Project,
    Seed,
    Source,
    Table,
    WatchedTable,
)
from audit_assets.project.templating.templates import render_model
from audit_assets.sql.time_zones import load_zone

_BATCH_DESCRIPTIONS = {
    "_batch_id": "The batch that brought the row, as `audit-assets batches` lists it.",
    "_batch_day": "The date in the file's name, or else the day it arrived.",
    "_file": "The landing file.",
    "_line": "The row's place in that file.",
    "_loaded_at": "When the file was loaded.",
    "_extra": "The file's undeclared columns, as JSON.",
}


def build_check_specs(table: Table, key: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(
            name,
            asset=key,
            description=description,
            # Stale data is untrusted, but staleness must not keep newer data out.
            blocking=name != "fresh",
            metadata={"reads": reads} if (reads := _list_tables_read(table, name)) else None,
        )
        for name, description in describe_checks(table).items()
    ]


def _list_tables_read(table: Table, check: str) -> str:
    rules = [rule for rule in table.rules if get_check_name(rule) == check]
    return ", ".join(sorted({other for rule in rules for other in rule.reads}))


def describe_table(table: Source | Model) -> str:
    """Dagster's catalog shows this as plain text, so the code is in the metadata."""
    if isinstance(table, Source):
        origin = f"Loaded from {table.provider}."
    elif isinstance(table, WatchedTable):
        origin = f"Watched in place, at {table.provider}."
    elif isinstance(table, Seed):
        origin = f"Read from {table.origin.file}."
    elif isinstance(table, DbtModel):
        origin = f"Declared in dbt, in {table.origin.file}."
    else:
        origin = f"Built by {table.origin.file}."
    return "\n\n".join(filter(None, (table.description.strip(), origin)))


def _describe_code(project: Project, model: Model) -> dict[str, object]:
    """dbt compiles its own tables when it builds them, so their materializations have that SQL."""
    if model.language == "python":
        return {"python": format_code(model.code, "python")}
    if model.language == "sql":
        with suppress(AuditAssetsError):  # It may need the true value of a variable.
            return {"compiled_sql": format_sql(_compile(project, model), model)}
    has_template = model.code and model.language in ("sql", "dbt")
    return {"template": format_code(model.code, "sql")} if has_template else {}


class _HiddenVariables(dict[str, str]):
    """Stands in for the environment, since a template can turn a secret into any text."""

    is_read = False

    def __getitem__(self, name: str) -> str:
        self.is_read = True
        return "***"


def _compile(project: Project, model: Model) -> str:
    today, hidden = datetime.now(load_zone(project.timezone)).date(), _HiddenVariables(os.environ)
    invocation = Invocation(today, log=lambda message: None, env_vars=hidden)
    sql = render_model(project, model, invocation).sql
    note = "-- Each environment variable is *** here, so this may differ from what runs.\n"
    return note + sql if hidden.is_read else sql


def build_column_schema(table: Table, types: dict[str, str] | None = None) -> dg.TableSchema:
    """Describe the columns in `types`, or the declared ones if the table is not built yet."""
    described = _BATCH_DESCRIPTIONS | {c.name.lower(): c.description for c in table.columns}
    if types is None:
        types = {c.name: c.data_type.sql if c.data_type else "" for c in table.columns}
        types |= BATCH_COLUMNS if isinstance(table, Source) else {}
    columns = []
    for name, kind in types.items():
        rules = [describe(rule) for rule in table.rules if getattr(rule.test, "column", "") == name]
        columns.append(
            dg.TableColumn(
                name,
                kind,
                described.get(name.lower()) or None,
                dg.TableColumnConstraints(
                    nullable=name not in table.grain, unique=table.grain == (name,), other=rules
                ),
            )
        )
    return dg.TableSchema(columns)


def build_definition_metadata(project: Project, table: Source | Model) -> dict[str, object]:
    metadata: dict[str, object] = {
        "dagster/table_name": table.provider if isinstance(table, WatchedTable) else table.key,
        "dagster/column_schema": build_column_schema(table),
        "declared_in": table.origin.file,
        "grain": ", ".join(table.grain) or f"none: {table.no_grain}",
    }
    if isinstance(table, Model):
        metadata["materialized"] = table.materialized
        metadata |= _describe_code(project, table)
    return metadata | {f"meta/{key}": str(value) for key, value in table.meta.items()}
