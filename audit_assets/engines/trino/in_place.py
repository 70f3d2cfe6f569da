"""Has Trino answer a reader's statement, so that only its result comes to this machine."""

import json
from contextlib import closing, suppress
from dataclasses import replace

import duckdb
import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from audit_assets.engines.base import LEDGER, Engine, Pin
from audit_assets.engines.server import BATCH_ROWS, ServerEngine
from audit_assets.engines.translation.refusal import UntranslatableError
from audit_assets.engines.translation.schema_mirror import Stored
from audit_assets.engines.translation.translator import Translator
from audit_assets.errors import QueryError, UsageError
from audit_assets.sql.quoting import quote, relation

MOST_ROWS_COPIED = 1_000_000
_NOT_FOR_TRINO = "Trino cannot run this statement."


class InPlace:
    """The statement is bound on `connection`, to empty tables. They are filled only if it cannot
    be translated and they are small."""

    def __init__(self, engine: Engine, connection: duckdb.DuckDBPyConnection, sql: str) -> None:
        assert isinstance(engine, ServerEngine)
        self._engine, self._connection, self._sql = engine, connection, sql
        self._empty: dict[str, str] = {}
        """The engine's relation for each table that has no rows here."""
        self._rows_copied = 0
        self._tree: exp.Expr | None = None
        with suppress(SqlglotError):
            self._tree = sqlglot.parse_one(sql, read="duckdb")

    def admit(self, key: str, pin: Pin | None) -> bool:
        """Create an empty copy of a table to bind against. Returns False if there is none."""
        self._connection.execute(f"create schema if not exists {quote(key.partition('.')[0])}")
        if key == LEDGER:
            self._copy_ledger()
            return True
        if pin is None and self._engine.kind(key) is None:
            return False
        self._empty[key] = self._engine.pinned(pin) if pin else relation(key)
        columns = self._engine.describe(self._empty[key])
        listed = ", ".join(f"{quote(name)} {kind}" for name, kind in columns.items())
        self._connection.execute(f"create table {relation(key)} ({listed})")
        if self._tree is None or self._tree.find(exp.Pivot):  # its columns depend on the rows
            self._copy_tables(_NOT_FOR_TRINO)
        return True

    def answer(self) -> duckdb.DuckDBPyRelation:
        """Run the statement. Call it once every table that the statement reads is admitted."""
        if self._tree is None or isinstance(self._tree, exp.Describe) or not self._empty:
            return self._connection.sql(self._sql)
        if _is_whole_table(self._tree):
            (source,) = self._empty.values()
            return self._stream(self._engine.to_local(f"select * from {source} as copied"))
        with closing(Translator(self._engine.translator.dialect, self._lookup)) as translator:
            try:
                query = translator.translate(self._with_layers(self._tree))
            except QueryError as error:
                is_select = isinstance(self._tree, exp.Query)
                is_told = is_select and isinstance(error, UntranslatableError)
                self._copy_tables(str(error) if is_told else _NOT_FOR_TRINO)
                return self._connection.sql(self._sql)
        numbered = tuple((f"c{place}", kind) for place, (_, kind) in enumerate(query.columns))
        return self._stream(self._engine.download(replace(query, columns=numbered)))

    def _stream(self, rows: str) -> duckdb.DuckDBPyRelation:
        """The statement's result, read once from the engine's file, a batch at a time."""
        names = self._connection.sql(self._sql).columns
        arriving = self._engine.local.sql(f"from {rows}")
        self._connection.register("_answer", arriving.to_arrow_reader(BATCH_ROWS))
        typed = ", ".join(
            f"cast(#{place} as {kind}) as {quote(name)}"
            for place, (name, kind) in enumerate(zip(names, arriving.types, strict=True), 1)
        )
        return self._connection.sql(f"select {typed} from _answer")

    def _lookup(self, schema: str, name: str) -> Stored | None:
        sources = {key.lower(): source for key, source in self._empty.items()}
        if (source := sources.get(f"{schema}.{name}")) is None:
            return None
        rows = self._engine.translator.for_storing(f"select * from {source} as stored")
        return Stored(f"({rows.sql})", dict(rows.columns))

    def _with_layers(self, tree: exp.Expr) -> str:
        """The statement as it was written, with the layer before each name that lacks one."""
        layers = {key.partition(".")[2].lower(): key.partition(".")[0] for key in self._empty}
        for cte in tree.find_all(exp.CTE):
            layers.pop(cte.alias.lower(), None)
        bare = [t for t in tree.find_all(exp.Table) if not t.db and t.name.lower() in layers]
        sql = self._sql
        for table in sorted(bare, key=lambda table: -table.this.meta["start"]):
            start = table.this.meta["start"]
            sql = f"{sql[:start]} {quote(layers[table.name.lower()])}.{sql[start:]}"
        return sql

    def _copy_tables(self, reason: str) -> None:
        self._rows_copied += sum(map(self._engine.count, self._empty.values()))
        if self._rows_copied > MOST_ROWS_COPIED:
            raise UsageError(
                f"{reason}\nAnswering it on this machine would copy {self._rows_copied:,} rows, "
                f"and the limit is {MOST_ROWS_COPIED:,}. Write it in SQL that a model could use on "
                "this target, or use Trino's own client."
            )
        while self._empty:
            key, source = self._empty.popitem()
            rows = self._engine.to_local(f"select * from {source} as copied")
            arriving = self._engine.local.sql(f"from {rows}").to_arrow_reader(BATCH_ROWS)
            self._connection.register("_arriving", arriving)
            self._connection.execute(f"insert into {relation(key)} from _arriving")
            self._connection.unregister("_arriving")

    def _copy_ledger(self) -> None:
        records = [[r.kind, r.table, r.key, json.dumps(r.body)] for r in self._engine.records()]
        self._connection.execute(
            f"create table {LEDGER} as select r[1] as kind, r[2] as table_name, r[3] as entry, "
            "r[4] as body from unnest(cast(? as varchar[][])) as records (r)",
            [records],
        )


def _is_whole_table(tree: exp.Expr) -> bool:
    """Its files are read many times faster than Trino can send its rows."""
    table = tree.find(exp.Table)
    return table is not None and tree == exp.select("*").from_(table.copy())
