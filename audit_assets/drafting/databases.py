"""Drafts a source from a database's table: its catalog gives types and key, its values the rest."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa
from duckdb import DuckDBPyConnection

from audit_assets.drafting.draft import TEXT, ColumnDraft, Draft, name_columns
from audit_assets.drafting.trial import Trial, is_time_of_change
from audit_assets.drafting.values import infer_type, is_identifier, is_money, list_values
from audit_assets.errors import UsageError
from audit_assets.ingest.extractors.database.connection import open_snapshot, split_table_name
from audit_assets.ingest.formats.scans import read_parquet_sql
from audit_assets.ingest.landing.files import LandingFile
from audit_assets.ingest.values.numbers import read_number
from audit_assets.project.model.feeds import FromDatabase
from audit_assets.project.model.formats import Format
from audit_assets.project.model.tables import DataType, Project
from audit_assets.project.problems import suggest

_AS_PULLED = Format(decimal=".", null_values=(), keeps_text=True)


class _Catalog:
    def __init__(self, table: str) -> None:
        self._table = table
        self.types: dict[str, Any] = {}
        self.key: list[str] = []
        self.has_loose_types = False

    def read(self, connection: sa.Connection) -> None:
        inspector, (schema, name) = sa.inspect(connection), split_table_name(self._table)
        if not inspector.has_table(name, schema):
            known = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
            raise UsageError(f'The database has no table "{self._table}".{suggest(name, known)}')
        self.types = {c["name"]: c["type"] for c in inspector.get_columns(name, schema)}
        self.key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
        self.has_loose_types = connection.dialect.name == "sqlite"


def draft_from_table(
    con: DuckDBPyConnection, draft: Draft, feed: FromDatabase, project: Project, scratch: Path
) -> None:
    catalog, path = _Catalog(feed.table or ""), scratch / "table.parquet"
    source = replace(draft.make_source(_AS_PULLED), feed=feed)
    with open_snapshot(source, feed, project.root, catalog.read) as snapshot:
        names, draft.columns = snapshot.names, name_columns(snapshot.names)
        by_heading = {column.heading: column for column in draft.columns}
        snapshot.decimals = {heading for heading, c in by_heading.items() if is_money(c.name)}
        with pq.ParquetWriter(path, pa.schema([(n, pa.string()) for n in names])) as writer:
            for batch in snapshot.stream(names):
                writer.write_batch(batch)
    rows = read_parquet_sql([path])
    for heading in by_heading.keys() & names:
        column, stored = by_heading[heading], catalog.types.get(heading)
        if declared := _convert_type(column, stored, catalog.has_loose_types):
            column.type = declared
        else:
            values = list_values(con, rows, heading)
            infer_type(column, values, has_typed_numbers=True)
            _settle_open_type(column, stored, values)
    file = LandingFile(scratch, path.name, "", path.stat().st_size, None)
    trial = Trial(con, file, project.timezone, scratch)
    trial.verify(draft, _AS_PULLED)
    draft.event_time = trial.find_event_time(draft)
    key = [by_heading[name] for name in catalog.key if name in by_heading]
    if not key and (likely := trial.find_key(draft)):
        key = [likely]
        likely.questions.append("The table has no primary key. Does this identify a row?")
    _choose_feed(draft, key)
    if naive := [
        column.name
        for heading, column in by_heading.items()
        if column.type.name == "timestamp" and _lacks_zone(catalog.types.get(heading))
    ]:
        draft.questions.append(
            f"Are {', '.join(naive)} in the project's time zone, {project.timezone}? If not, set "
            "format: {timezone: ...}."
        )


def _lacks_zone(stored: Any) -> bool:
    is_mysql_instant = type(stored).__module__.startswith("sqlalchemy.dialects.mysql") and (
        isinstance(stored, sa.TIMESTAMP)
    )
    return not (is_mysql_instant or getattr(stored, "timezone", False))


def _convert_type(column: ColumnDraft, stored: Any, is_loose: bool) -> DataType | None:
    """Give the type that the catalog settles. SQLite keeps times, and all else, as it is told."""
    if isinstance(stored, sa.Boolean):
        return DataType("boolean")
    if isinstance(stored, sa.DateTime | sa.Date):
        return DataType("timestamp" if isinstance(stored, sa.DateTime) else "date")
    if isinstance(stored, sa.Integer | sa.Numeric | sa.Float) and is_identifier(column.name):
        return TEXT
    if isinstance(stored, sa.Integer):
        return DataType("integer")
    if isinstance(stored, sa.Float):
        return None if is_money(column.name) else DataType("double")
    if isinstance(stored, sa.Numeric):
        is_bounded = stored.precision and 0 <= (stored.scale or 0) <= stored.precision <= 38
        return DataType("decimal", stored.precision or 0, stored.scale or 0) if is_bounded else None
    return None if is_loose else TEXT


def _settle_open_type(column: ColumnDraft, stored: Any, values: Sequence[str]) -> None:
    is_exact = isinstance(stored, sa.Numeric) and not isinstance(stored, sa.Float)
    if column.assumed:
        column.keep_as_text("Its values can be read in more than one way. What is its format?")
    elif is_exact and column.type.name in ("integer", "double"):
        _keep_exact(column, values)


def _keep_exact(column: ColumnDraft, values: Sequence[str]) -> None:
    """Type a `numeric` that has no bounds, which a double would round."""
    numbers = [found["."] for value in values if "." in (found := read_number(value)[0])]
    places = max(9, *(-int(number.as_tuple().exponent) for number in numbers))
    if places + max(number.adjusted() + 1 for number in numbers) <= 38 and places <= 38:
        column.type = DataType("decimal", 38, places)
    else:
        column.keep_as_text("No decimal holds all of its digits. May it be rounded to a double?")


def _choose_feed(draft: Draft, key: list[ColumnDraft]) -> None:
    """A time of creation would be a cursor that misses updates, so it is never chosen."""
    times = (column.name for column in draft.columns if column.type.name == "timestamp")
    cursor = next(filter(is_time_of_change, times), None)
    if cursor and key:
        names = [column.name for column in key]
        draft.feed |= {"cursor": cursor, "key": names if names[1:] else names[0], "lookback": "1h"}
        draft.questions.append(
            f"Does every insert and update set {cursor}? If not, remove cursor, key and lookback."
        )
    else:
        draft.questions.append(
            "Each run pulls the whole table. Does it have a key, and a time that every insert and "
            "update sets? Then name them as key and cursor under from."
        )
        for column in key:
            column.tests = ["not_null", *["unique"] * (len(key) == 1)]
    exact = (column for column in draft.columns if column.type.name in ("decimal", "integer"))
    if sums := [column.name for column in exact if is_money(column.name)]:
        draft.feed["reconcile"] = sums
