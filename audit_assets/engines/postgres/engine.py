"""PostgreSQL as a shared warehouse. Candidates are temporary tables, which nobody else can read."""

import glob
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from audit_assets.engines.base import LEDGER, Kind, Row, build_ledger_sql, parse_records
from audit_assets.engines.changes import Change, LedgerRecord, Patch
from audit_assets.engines.postgres.catalog import Catalog, definitions, name_of
from audit_assets.engines.postgres.dialect.definition import PostgresDialect
from audit_assets.engines.postgres.dialect.types import convert
from audit_assets.engines.postgres.publishing import Publisher
from audit_assets.engines.postgres.session import Session
from audit_assets.engines.server import ServerEngine
from audit_assets.engines.translation.schema_mirror import Stored
from audit_assets.engines.translation.translator import Translated
from audit_assets.engines.translation.typed import INSTANT
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import literal, quote, quote_all, relation

_STAGE = "pg_temp"
_AS_ARROW = ("BOOLEAN", "SMALLINT", "INTEGER", "BIGINT", "DOUBLE", "VARCHAR", "DATE", INSTANT)


class PostgresEngine(ServerEngine):
    has_write_stamps = True

    def __init__(
        self, data: DataDir, project: Project, progress: Callable[[str], None], read_only: bool
    ) -> None:
        super().__init__(data, project, PostgresDialect(), read_only)
        self._known: dict[str, Stored | None] = {}
        self._staged: dict[str, Stored] = {}
        self._frozen: dict[str, Stored] = {}
        try:
            self._session = self.resources.enter_context(closing(Session(project, read_only)))
            if read_only:  # one state for all of its queries, as under DuckDB's lock
                self._session.run("begin isolation level repeatable read")
            else:
                self._acquire_lock(progress)
        except BaseException:
            self.close()
            raise
        self._catalog = Catalog(self._session)
        self._publisher = Publisher(self._session, self.translator, project)

    def _acquire_lock(self, progress: Callable[[str], None]) -> None:
        self._session.acquire_lock(progress)

    def lookup(self, schema: str, name: str) -> Stored | None:
        if schema == _STAGE:
            return self._staged.get(name)
        table = f"{quote(schema)}.{quote(name)}"
        if table in self._frozen:
            return self._frozen[table]
        if table not in self._known:
            self.translator.require_short(name)
            self._known[table] = self._catalog.stored(table)
        return self._known[table]

    def fetch(self, query: Translated) -> list[Row]:
        if not self.read_only:
            return self._session.run(query.sql)
        with self._session.transaction():  # a failed query must not end the reader's snapshot
            return self._session.run(query.sql)

    def kind(self, table: str) -> Kind | None:
        self.translator.require_short(table.partition(".")[2])
        kind = self._catalog.kind(name_of(table))
        return None if kind is None else "view" if kind == "view" else "table"

    def _create(self, columns: Mapping[str, str], definition: str) -> str:
        name = f"unaudited_{next(self._numbers)}"
        self._session.run(f"create temporary table {name} {definition}")
        self._staged[name] = Stored(f"{_STAGE}.{name}", columns)
        return self._staged[name].sql

    def stage(self, select: str, *, becomes: str | None = None) -> str:
        query = self.translator.for_storing(select)
        # Unlike an insert, this may use parallel workers. Autovacuum never sees such a table.
        staged = self._create(dict(query.columns), f"as {query.sql}")
        self._session.run(f"analyze {staged}")
        return staged

    def freeze(self, table: str, columns: Sequence[str]) -> None:
        if self.read_only:  # It has one snapshot for all its queries.
            return
        # A snapshot would end with the first publish, and a lock would stop the table's writer.
        copy = self.stage(f"select {quote_all(columns)} from {relation(table)} as watched")
        self._frozen[name_of(table)] = self._staged.pop(copy.removeprefix(f"{_STAGE}."))

    def thaw(self, table: str) -> None:
        self._known.pop(name_of(table), None)
        if copy := self._frozen.pop(name_of(table), None):
            self._session.run(f"drop table {copy.sql}")

    def write_stamp(self, table: str) -> str | None:
        return self._catalog.count_writes(name_of(table))

    def digest(self, relation: str) -> str:
        rows = self.translator.for_storing(f"select * from {relation} as hashed").sql
        each = "hashtextextended(cast(row(t.*) as text), 0)"
        found = self._session.run(f"select count(*), sum({each}) from ({rows}) as t")
        return ":".join(map(str, found[0]))

    def upload(self, local_table: str, columns: Mapping[str, str], becomes: str | None) -> str:
        from pyarrow import BufferOutputStream, csv

        staged = self._create(columns, f"({definitions(columns)})")
        values = ", ".join(_for_arrow(name, kind) for name, kind in columns.items())
        with (
            self.arrow(f"select {values} from {local_table}") as batches,
            self._session.map_errors(),
            self._session.connection.cursor() as cursor,
            cursor.copy(f"copy {staged} from stdin (format csv)".encode()) as copy,
        ):
            for batch in batches:
                sink = BufferOutputStream()
                csv.write_csv(batch, sink, csv.WriteOptions(include_header=False))
                copy.write(memoryview(sink.getvalue()).cast("B"))
        self._session.run(f"analyze {staged}")
        return staged

    def download(self, query: Translated) -> str:
        places = {f"c{place}": column for place, column in enumerate(query.columns)}
        values = ", ".join(
            convert(place, kind, "VARCHAR") if kind == "INTERVAL" else place
            for place, (_, kind) in places.items()
        )
        # The constant keeps a row of one null from being a blank line.
        select = f"select {values}, 1 from ({query.sql}) as t ({', '.join(places)})"
        path, longest = self.scratch_file(".csv"), 0
        with (
            path.open("wb") as file,
            self._session.transaction(),
            self._session.connection.cursor() as cursor,
            cursor.copy(f"copy ({select}) to stdout (format csv)".encode()) as copy,
        ):
            for line in copy:
                file.write(line)
                longest = max(longest, len(line))
        types = ", ".join(f"{place}: {literal(kind)}" for place, (_, kind) in places.items())
        names = ", ".join(f"{place} as {quote(name)}" for place, (name, _) in places.items())
        pattern = glob.escape(str(path))
        return (
            f"(select {names} from read_csv({literal(pattern)}, "
            f"columns = {{{types}, one: 'INTEGER'}}, "
            "auto_detect = false, header = false, delim = ',', quote = '\"', escape = '\"', "
            "new_line = '\\n', allow_quoted_nulls = false, hive_partitioning = false, "
            f"parallel = false, max_line_size = {max(2 * longest, 2**21)}))"
        )

    def drop_staged(self) -> None:
        staged, self._staged = self._staged, {}
        if staged:
            self._session.run(f"drop table {', '.join(table.sql for table in staged.values())}")

    def publish(self, changes: Sequence[Change], records: Sequence[LedgerRecord]) -> None:
        try:
            with self._session.transaction():
                for change in changes:
                    self._publisher.apply(change)
                    if not isinstance(change, Patch):
                        self._known.clear()
                self._write(records)
        except BaseException:
            self._known.clear()
            raise

    def _write(self, records: Sequence[LedgerRecord]) -> None:
        if not records:
            return
        if self.kind(LEDGER) is None:
            self._publisher.prepare(LEDGER)
            columns = dict.fromkeys(("kind", "table_name", "entry", "body"), "VARCHAR")
            self._session.run(f"create table {LEDGER} ({definitions(columns)})")
            self._known.clear()
        self._session.run("; ".join(build_ledger_sql(records)))

    def records(self) -> list[LedgerRecord]:
        if self.kind(LEDGER) is None:
            return []
        found = self._session.run(f"select kind, table_name, entry, body from {LEDGER}")
        return parse_records(found)


def _for_arrow(name: str, kind: str) -> str:
    """Arrow writes these types as PostgreSQL reads them. DuckDB spells out the others."""
    if kind.startswith("DECIMAL"):
        return quote(name)
    value = f"cast({quote(name)} as {kind})"
    return value if kind in _AS_ARROW else f"cast({value} as varchar)"
