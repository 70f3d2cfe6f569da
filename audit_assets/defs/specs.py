"""Converts declarations into Dagster's keys, check specs, descriptions and schemas."""

import dagster as dg

from audit_assets.checks.catalog import describe, describe_checks, get_check_name
from audit_assets.project.model.dbt import DbtModel
from audit_assets.project.model.tables import (
    BATCH_COLUMNS,
    Model,
    Seed,
    Source,
    Table,
    WatchedTable,
)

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
    if isinstance(table, Source):
        origin = f"Loaded from {table.provider if table.feed else f'`{table.provider}`'}."
    elif isinstance(table, WatchedTable):
        origin = f"Watched in place, at `{table.provider}`."
    elif isinstance(table, Seed):
        origin = f"Read from `{table.origin.file}`."
    elif isinstance(table, DbtModel):
        origin = f"Declared in dbt, in `{table.origin.file}`."
        origin += f"\n\n````\n{table.code.strip()}\n````" if table.code else ""
    else:
        origin = f"````{table.language}\n{table.code.strip()}\n````"
    return f"{table.description.strip() or table.key}\n\n{origin}"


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


def build_definition_metadata(table: Source | Model) -> dict[str, object]:
    metadata: dict[str, object] = {
        "dagster/table_name": table.provider if isinstance(table, WatchedTable) else table.key,
        "dagster/column_schema": build_column_schema(table),
        "declared_in": table.origin.file,
        "grain": ", ".join(table.grain) or f"none: {table.no_grain}",
    }
    if isinstance(table, Model):
        metadata["materialized"] = table.materialized
    return metadata | {f"meta/{key}": str(value) for key, value in table.meta.items()}
