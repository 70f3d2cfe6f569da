"""The default warehouse: one DuckDB file in the data folder."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import duckdb

from audit_assets.engines.base import LEDGER, Engine, Kind, Row, build_ledger_sql, parse_records
from audit_assets.engines.changes import Change, Comment, Drop, LedgerRecord, Patch, Replace, View
from audit_assets.engines.duckdb.columns import column_definitions, id_names, is_text_id
from audit_assets.engines.duckdb.lock import WriterLock
from audit_assets.engines.duckdb.upkeep import postpone_vacuum, trim_cache, vacuum_if_due
from audit_assets.engines.local import connect, map_errors, write_parquet
from audit_assets.errors import BrokeError, WarehouseHeldError
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import literal, quote, quote_all, relation, same_key

STAGE = "_unaudited_"
_MOST_BITS = 10**9


def open_warehouse(
    data: DataDir, project: Project, *, read_only: bool = False
) -> duckdb.DuckDBPyConnection:
    spill = data.state / "spill"
    return wait_for_file(
        data, project, lambda: connect(data.warehouse, project, spill=spill, read_only=read_only)
    )


def wait_for_file(
    data: DataDir, project: Project, open_file: Callable[[], duckdb.DuckDBPyConnection]
) -> duckdb.DuckDBPyConnection:
    """Open the warehouse's file, waiting a bounded time for another program to let go of it."""
    timeout = project.target.lock_timeout.total_seconds()
    give_up = time.monotonic() + timeout
    while True:
        try:
            return open_file()
        except duckdb.Error as error:
            holder = re.search(r"lock is held in (.*?\(PID \d+\))", str(error))
            if holder is None and "Could not set lock" not in str(error):
                raise BrokeError(f"Cannot open {data.warehouse}: {error}") from error
            if time.monotonic() >= give_up:
                raise WarehouseHeldError(
                    f"{data.warehouse} is held by {holder[1] if holder else 'another program'}, "
                    f"which did not let go in {timeout:g} s. Close it there, and point dashboards "
                    f"at {data.current_release}, which needs no lock."
                ) from error
            time.sleep(0.2)


class DuckDBEngine(Engine):
    can_hold = True

    def __init__(
        self, data: DataDir, project: Project, progress: Callable[[str], None], read_only: bool
    ) -> None:
        self._numbers = count(1)
        self._staged: list[str] = []
        self._ids = id_names(project)
        self._known_unique: set[tuple[str, tuple[str, ...]]] = set()
        self._has_patched = False
        self._memory_limit = project.target.memory_limit
        with ExitStack() as stack, map_errors():
            if read_only:
                self.local = stack.enter_context(open_warehouse(data, project, read_only=True))
            else:
                self.local = self._open(stack, data, project, progress)
                # Threads share a table by row groups, and a day's rows would fill only one.
                self.local.execute("attach ':memory:' as _scratch (row_group_size 16384)")
                postpone_vacuum(self.local)
                self._staged = self._find_orphaned_stages()
                self.clear_stage()
            self._resources = stack.pop_all()

    def _open(
        self, stack: ExitStack, data: DataDir, project: Project, progress: Callable[[str], None]
    ) -> duckdb.DuckDBPyConnection:
        """Take the writer's lock, and connect to the database that is to be written."""
        lock = WriterLock(data)
        lock.acquire(project, progress)
        stack.callback(lock.release)
        return stack.enter_context(open_warehouse(data, project))

    def _find_orphaned_stages(self) -> list[str]:
        found = self.rows(
            "select schema_name, table_name from duckdb_tables() "
            f"where database_name = current_database() and starts_with(table_name, '{STAGE}')"
        )
        return [f"{quote(schema)}.{quote(name)}" for schema, name in found]

    def rows(self, select: str) -> list[Row]:
        with map_errors():
            return self.local.execute(select).fetchall()

    def describe(self, relation: str) -> dict[str, str]:
        return {row[0]: row[1] for row in self.rows(f"describe select * from {relation} as shown")}

    def kind(self, table: str) -> Kind | None:
        schema, _, name = table.lower().partition(".")
        here = f"database_name = current_database() and lower(schema_name) = {literal(schema)}"
        if self.rows(f"from duckdb_tables() where {here} and lower(table_name) = {literal(name)}"):
            return "table"
        views = f"select 1 from duckdb_views() where {here} and lower(view_name) = {literal(name)}"
        return "view" if self.rows(views) else None

    def local_stage(self, *, becomes: str | None = None) -> str:
        # A table can be renamed only within its schema, so its successor is built beside it.
        place = "_scratch.main" if becomes is None else self._ensure_schema(becomes)
        self._staged.append(f"{place}.{STAGE}{next(self._numbers)}")
        return self._staged[-1]

    def stage(self, select: str, *, becomes: str | None = None) -> str:
        name = self.local_stage(becomes=becomes)
        if becomes and (columns := self._columns_with_ids(select)):
            self.rows(f"create table {name} ({columns})")
            self.rows(f"insert into {name} select * from ({select}) as built")
        else:
            self.rows(f"create table {name} as {select}")
        if becomes:  # its audit reads few of the columns that building it did
            self._trim_cache()
        return name

    def _columns_with_ids(self, select: str) -> str | None:
        """The definitions of the query's columns. None if it has no id, or if they might lose a
        collation, which `describe` does not tell."""
        empty = self.stage(f"select * from ({select}) as built limit 0")
        types = self.describe(empty)
        has_id = any(is_text_id(name, kind, self._ids) for name, kind in types.items())
        has_nested_text = any("VARCHAR" in kind for kind in set(types.values()) - {"VARCHAR"})
        if not has_id or has_nested_text:
            return None
        is_it = f"database_name = '_scratch' and table_name = {literal(empty.split('.')[-1])}"
        written = self.value(f"select sql from duckdb_tables() where {is_it}")
        return None if " COLLATE " in written else column_definitions(types, self._ids)

    def amend(self, patch: Patch, staged: str, *, becomes: str | None = None) -> str:
        self._known_unique.clear()
        if patch.keys is not None:
            matches = same_key(patch.key_columns, "gone", "kept")
            gone = f"exists (select 1 from {patch.keys} as gone where {matches})"
            self.rows(f"delete from {staged} as kept where {gone}")
        names = quote_all(patch.columns)
        self.rows(f"insert into {staged} ({names}) select {names} from {patch.staged} as fresh")
        return staged

    def hold(self, staged: str) -> None:
        self._staged.remove(staged)

    def exact_grouping(self, columns: Mapping[str, str]) -> str:
        # Under a collation, "Sao Paulo" and "São Paulo" would be one group.
        texts = [f"encode({quote(name)})" for name, kind in columns.items() if kind == "VARCHAR"]
        return quote_all(columns) + (f", hash({', '.join(texts)})" if texts else "")

    def exact_text(self, value: str) -> str:
        return f"encode({value})"

    def matching(self, relation: str, keys: str, key: Sequence[str]) -> str:
        if relation.startswith("(") or "rowid" in map(str.lower, self.describe(relation)):
            return super().matching(relation, keys, key)
        # Found by the key alone, the rows' places then spare the other columns' old blocks.
        places = f"select stored.rowid from {relation} as stored semi join {keys} as named"
        same = same_key(key, "named", "stored")
        return f"select * from {relation} where rowid in ({places} on {same})"

    def is_surely_unique(self, relation: str, key: Sequence[str]) -> bool:
        if tuple(key) == ("_batch_id", "_line") and self._has_distinct_lines(relation):
            return True
        if (relation, tuple(key)) in self._known_unique:
            return True
        # Equal keys have equal hashes, which take less time and memory to group than texts.
        hashes = f"count(distinct hash({quote_all(key)}))"
        is_unique = bool(self.value(f"select {hashes} = count(*) from {relation} as hashed"))
        if is_unique and relation in self._staged:  # only `amend` changes a staged table
            self._known_unique.add((relation, tuple(key)))
        return is_unique

    def _has_distinct_lines(self, relation: str) -> bool:
        # A bit for each line of each batch takes a tenth of the time and memory of a hash table.
        first, last, batches = self.rows(
            f"select min(_line), max(_line), max(_batch_id) - min(_batch_id) + 1 from {relation}"
        )[0]
        if first is None or (last - first) * batches > _MOST_BITS:
            return False
        lines = f"bit_count(bitstring_agg(_line, {first}, {last}))"
        each = f"select {lines} = count(*) as is_distinct from {relation} group by _batch_id"
        return bool(self.value(f"select bool_and(is_distinct) from ({each})"))

    def contenders(
        self, relation: str, columns: Sequence[str], key: Sequence[str], order: Sequence[str]
    ) -> str:
        # A window would hold every column of every row. This holds each key and one value.
        # A row whose hash only happens to match is one more contender, and loses later.
        keys, first = quote_all(key), quote(order[0])
        tops = f"select hash({keys}, max({first})) as _top from {relation} group by {keys}"
        return (
            f"select {quote_all(columns, 'event')} from {relation} as event semi join ({tops}) "
            f"as top on hash({quote_all(key, 'event')}, event.{first}) = top._top"
        )

    def adopt(self, local_table: str) -> str:
        return local_table

    def to_local(self, select: str) -> str:
        return f"({select})"

    def clear_stage(self) -> None:
        while self._staged:
            self.rows(f"drop table if exists {self._staged.pop()}")
        self._trim_cache()

    def _trim_cache(self) -> None:
        with map_errors():
            trim_cache(self.local, self._memory_limit)

    def publish(self, changes: Sequence[Change], records: Sequence[LedgerRecord]) -> None:
        self.rows("begin")
        try:
            for change in changes:
                self._apply(change)
            self._write(records)
            self.rows("commit")
        except BaseException:
            with suppress(duckdb.Error):  # a failed commit has already ended the transaction
                self.local.execute("rollback")
            raise

    def _ensure_schema(self, table: str) -> str:
        schema = quote(table.partition(".")[0])
        self.rows(f"create schema if not exists {schema}")
        return schema

    def _apply(self, change: Change) -> None:
        name = relation(change.table)
        match change:
            case Drop(table):
                if kind := self.kind(table):
                    self.rows(f"drop {kind} {name}")
            case Replace(table, staged):
                self._apply(Drop(table))
                self.rows(f"alter table {staged} rename to {quote(table.partition('.')[2])}")
            case View(table, select):
                self._ensure_schema(table)
                self._apply(Drop(table))
                self.rows(f"create view {name} as {select}")
            case Patch():
                self.amend(change, name)
                self._has_patched = True
            case Comment(table, description, columns):
                texts = {f"column {name}.{quote(column)}": t for column, t in columns.items()}
                for what, text in {f"{self.kind(table)} {name}": description, **texts}.items():
                    self.rows(f"comment on {what} is {literal(text or None)}")

    def _write(self, records: Sequence[LedgerRecord]) -> None:
        if not records:
            return
        self._ensure_schema(LEDGER)
        self.rows(
            f"create table if not exists {LEDGER} "
            "(kind varchar, table_name varchar, entry varchar, body varchar)"
        )
        for statement in build_ledger_sql(records):
            self.rows(statement)

    def records(self) -> list[LedgerRecord]:
        if self.kind(LEDGER) is None:
            return []
        return parse_records(self.rows(f"select kind, table_name, entry, body from {LEDGER}"))

    def export(self, select: str, folder: Path, *, split_by: str | None = None) -> None:
        write_parquet(self.local, select, folder, split_by)

    def close(self) -> None:
        with map_errors(), self._resources, suppress(duckdb.Error):
            if self._has_patched:
                vacuum_if_due(self.local)
