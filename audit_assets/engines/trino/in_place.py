"""A reader's statement answered by Trino, so that only its result comes to this machine."""

import json
from contextlib import closing, suppress
from dataclasses import replace

import duckdb
import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from audit_assets.engines.base import Engine, Pin
from audit_assets.engines.server import ServerEngine
from audit_assets.engines.translation.shadow import Stored
from audit_assets.engines.translation.translator import Translated, Translator
from audit_assets.errors import QueryError
from audit_assets.sql import quote, relation

_LEDGER = "audit.ledger"


class InPlace:
    """The statement is bound on `connection`, to empty tables. They are filled only if it cannot
    be translated."""

    def __init__(self, engine: Engine, connection: duckdb.DuckDBPyConnection, sql: str) -> None:
        assert isinstance(engine, ServerEngine)
        self._engine, self._connection, self._sql = engine, connection, sql
        self._empty: dict[str, str] = {}
        """The engine's relation for each table that has no rows here."""
        self._tree: exp.Expr | None = None
        with suppress(SqlglotError):
            self._tree = sqlglot.parse_one(sql, read="duckdb")

    def admit(self, key: str, pin: Pin | None) -> bool:
        """False if there is no such table."""
        self._connection.execute(f"create schema if not exists {quote(key.partition('.')[0])}")
        if key == _LEDGER:
            self._copy_ledger()
            return True
        if pin is None and self._engine.kind(key) is None:
            return False
        self._empty[key] = self._engine.pinned(pin) if pin else relation(key)
        columns = self._engine.describe(self._empty[key])
        listed = ", ".join(f"{quote(name)} {kind}" for name, kind in columns.items())
        self._connection.execute(f"create table {relation(key)} ({listed})")
        if self._tree is None or self._tree.find(exp.Pivot):  # its columns depend on the rows
            self._copy_tables()
        return True

    def answer(self) -> duckdb.DuckDBPyRelation:
        """To be asked once every table that the statement reads is admitted."""
        if isinstance(self._tree, exp.Describe):
            return self._connection.sql(self._sql)
        if (query := self._translated()) is None:
            self._copy_tables()
            return self._connection.sql(self._sql)
        names = self._connection.sql(self._sql).columns
        numbered = tuple((f"c{place}", kind) for place, (_, kind) in enumerate(query.columns))
        listed = ", ".join(f"{name} {kind}" for name, kind in numbered)
        self._connection.execute(f"create schema _trino; create table _trino.answer ({listed})")
        self._fill("_trino.answer", self._engine.download(replace(query, columns=numbered)))
        named = ", ".join(f"c{place} as {quote(name)}" for place, name in enumerate(names))
        return self._connection.sql(f"select {named} from _trino.answer")

    def _translated(self) -> Translated | None:
        if self._tree is None or not self._empty or _is_whole_table(self._tree):
            return None
        with closing(Translator(self._engine.translator.dialect, self._lookup)) as translator:
            try:
                return translator.translate(self._with_layers(self._tree))
            except QueryError:
                return None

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

    def _copy_tables(self) -> None:
        while self._empty:
            key, source = self._empty.popitem()
            self._fill(relation(key), self._engine.to_local(f"select * from {source} as copied"))

    def _fill(self, table: str, rows: str) -> None:
        arriving = self._engine.local.sql(f"from {rows}").to_arrow_reader()
        self._connection.register("_arriving", arriving)
        self._connection.execute(f"insert into {table} from _arriving")
        self._connection.unregister("_arriving")

    def _copy_ledger(self) -> None:
        records = [[r.kind, r.table, r.key, json.dumps(r.body)] for r in self._engine.records()]
        self._connection.execute(
            f"create table {_LEDGER} as select r[1] as kind, r[2] as table_name, r[3] as entry, "
            "r[4] as body from unnest(cast(? as varchar[][])) as records (r)",
            [records],
        )


def _is_whole_table(tree: exp.Expr) -> bool:
    """Its files are read many times faster than Trino can send its rows."""
    table = tree.find(exp.Table)
    return table is not None and tree == exp.select("*").from_(table.copy())
