"""Pending files become one typed table: all of them exactly, or none."""

import csv
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from audit_assets.errors import FileRefusedError
from audit_assets.ingest.batches import BatchReport, Loaded, Pending
from audit_assets.project.tables import BATCH_COLUMNS, Source
from audit_assets.sql import literal, quote

__all__ = ["BatchReport", "Loaded", "Pending", "load"]


def load(
    con: DuckDBPyConnection,
    source: Source,
    pending: Sequence[Pending],
    *,
    into: str,
    set_aside_into: str,
    timezone: str,
    loaded_at: datetime,
    scratch: Path,
    progress: Callable[[str], None],
) -> Loaded:
    types = {c.name: c.data_type.sql for c in source.columns if c.data_type}
    columns = ", ".join(f"{quote(n)} {t}" for n, t in (types | BATCH_COLUMNS).items())
    con.execute(f"create table {into} ({columns})")
    reports = []
    for item in pending:
        with item.file.path.open(newline="", encoding="utf-8-sig") as file:
            header = next(csv.reader(file), [])
        rows, values, absent = 0, [], []
        for column in source.columns if header else ():
            at = [i for i, name in enumerate(header) if name in (column.name, *column.aliases)]
            if not at and not column.optional:
                raise FileRefusedError(f"{item.file.name} has no column {column.name}.")
            absent += [] if at else [column.name]
            value = f"nullif(trim(c{at[0]}), '')" if at else "null"
            if types[column.name].startswith("TIMESTAMP") and at:
                value = (
                    f"if(regexp_matches({value}, ':.*[-+Z]'), {value}::timestamptz,"
                    f" timezone({literal(timezone)}, {value}::timestamp))"
                )
            values.append(value)
        if header:
            text = ", ".join(f"c{i}: 'varchar'" for i in range(len(header)))
            try:
                [(rows,)] = con.execute(
                    f"insert into {into} select {', '.join(values)}, {item.batch_id},"
                    f" {literal(item.day)}, {literal(item.file.name)}, ordinality + 1,"
                    f" {literal(loaded_at)}, null from read_csv({literal(str(item.file.path))},"
                    f" auto_detect=false, header=true, columns={{{text}}}) with ordinality"
                ).fetchall()
            except (duckdb.ConversionException, duckdb.InvalidInputException) as error:
                raise FileRefusedError(f"{item.file.name}: {error}") from error
        reports.append(BatchReport(item.batch_id, rows, rows, 0, {}, {}, (), tuple(absent)))
    return Loaded(tuple(reports), ())
