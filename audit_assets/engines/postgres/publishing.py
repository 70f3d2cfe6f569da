"""Applies changes inside one PostgreSQL transaction, without breaking readers, views or grants."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from psycopg import Rollback

from audit_assets.engines.base import Kind
from audit_assets.engines.changes import Change, Comment, Drop, Patch, Replace, View
from audit_assets.engines.postgres.catalog import Catalog, DependentView, definitions, name_of
from audit_assets.engines.postgres.session import Session
from audit_assets.engines.translation.translator import Translator
from audit_assets.engines.translation.typed import fold_case
from audit_assets.errors import BlockedError, QueryError
from audit_assets.project.model.tables import Project
from audit_assets.sql.quoting import literal, quote, quote_all

_WORTH_AN_INDEX = 10_000
_FEW_REPEATS = 100


def _list_lookups(project: Project) -> defaultdict[str, set[str]]:
    """By table, the columns by which checks, other models and the release find a few rows."""
    lookups = defaultdict(set)
    for model in project.models:
        if model.partition_by:
            lookups[name_of(model.key)].add(model.partition_by)
    for table in project.tables.values():
        for rule in table.rules:
            if rule.by_key:
                for key in (table.key, *rule.reads):
                    lookups[name_of(key)].add(rule.by_key)
    return lookups


class Publisher:
    def __init__(self, session: Session, translator: Translator, project: Project) -> None:
        self._session, self._run, self._translator = session, session.run, translator
        self._catalog = Catalog(session)
        self._own_views = {fold_case(m.key) for m in project.models if m.materialized == "view"}
        self._lookups = _list_lookups(project)

    def apply(self, change: Change) -> None:
        name = name_of(change.table)
        match change:
            case Drop(table):
                self._drop(table, name)
            case Replace(table, staged):
                self._replace(table, name, staged)
            case View(table, select):
                self._view(table, name, select)
            case Patch():
                self._patch(name, change)
            case Comment(_, description, columns):
                texts = {f"column {name}.{quote(column)}": t for column, t in columns.items()}
                texts[f"{self._catalog.kind(name)} {name}"] = description
                self._run_all([f"comment on {w} is {literal(t or None)}" for w, t in texts.items()])

    def rehearse(
        self, table: str, kind: Kind, columns: Mapping[str, str], *, deletes: bool
    ) -> None:
        """Refuse what publishing such a table or view would refuse, and change nothing.

        Only PostgreSQL can say whether another's view fits new columns. So a table that has such a
        view is made anew, empty, in a transaction that is rolled back, which locks it for a moment.
        """
        name, catalog = name_of(table), self._catalog
        if (stored := catalog.kind(name)) is None:
            return
        if (stored, *self._columns(name).items()) == (kind, *columns.items()):
            if deletes:
                self._require_no_cascade(table, name)
        elif catalog.has_attachments(name) or any(
            view.table not in self._own_views for view in catalog.dependents(name)
        ):
            with self._session.transaction():
                self._recreate(
                    table, name, f"create table {name} ({definitions(columns)})", columns
                )
                raise Rollback

    def prepare(self, table: str) -> str:
        """Make sure of the table's schema, and give it. An existing one needs no privilege."""
        for part in table.split(".", 1):
            self._translator.require_short(part)
        schema = quote(fold_case(table).partition(".")[0])
        if self._run(f"select to_regnamespace({literal(schema)})")[0][0] is None:
            self._run(f"create schema {schema}")
        return schema

    def _run_all(self, statements: Sequence[str]) -> None:
        if statements:
            self._run("; ".join(statements))

    def _columns(self, name: str) -> Mapping[str, str]:
        stored = self._catalog.stored(name)
        return stored.columns if stored else {}

    def _clear_comments(self, name: str) -> None:
        self._run_all(
            [f"comment on {what} is null" for what, _ in self._catalog.list_comments(name)]
        )

    def _require_no_cascade(self, table: str, name: str) -> None:
        if others := self._catalog.cascades_to(name):
            raise BlockedError(
                f"Publishing {table} deletes and inserts its rows, and a foreign key would then "
                f"delete or change rows of {others[0]}. Make that key `on delete no action "
                f"deferrable initially deferred`, or drop it. {table} is as it was."
            )

    def _drop(self, table: str, name: str) -> None:
        if (kind := self._catalog.kind(name)) is None:
            return
        others = [v.table for v in self._catalog.dependents(name) if v.table not in self._own_views]
        if others and table.startswith("failures."):
            self._run(f"delete from {name}")
        elif others:
            raise BlockedError(
                f"{table} has to go, but the view {others[0]} reads it. Drop that view, and try "
                "again. The warehouse is as it was."
            )
        else:
            self._session.run_with_lock_retries(lambda: self._run(f"drop {kind} {name} cascade"))

    def _replace(self, table: str, name: str, staged: str) -> None:
        rows = self._translator.for_storing(f"select * from {staged} as staged")
        columns, kind = dict(rows.columns), self._catalog.kind(name)
        if kind == "table" and list(self._columns(name).items()) == list(columns.items()):
            # Unlike truncate or a swap, this leaves an older snapshot its rows, and blocks nobody.
            self._require_no_cascade(table, name)
            self._run_all([f"delete from {name}", f"insert into {name} {rows.sql}"])
            self._clear_comments(name)
        else:
            schema = self.prepare(table)
            new = f"{schema}._successor" if kind else name
            self._run(f"create table {new} ({definitions(columns)}); insert into {new} {rows.sql}")
            if kind:
                rename = f"alter table {new} rename to {quote(fold_case(table).partition('.')[2])}"
                self._recreate(table, name, rename, columns)
        self._run(f"analyze {name}")

    def _view(self, table: str, name: str, select: str) -> None:
        rows = self._translator.for_storing(select)
        self.prepare(table)
        create, kind = f"create or replace view {name} as {rows.sql}", self._catalog.kind(name)
        if kind is None or (kind, *self._columns(name).items()) == ("view", *rows.columns):
            self._session.run_with_lock_retries(lambda: self._run(create))
            self._clear_comments(name)
        else:
            self._recreate(table, name, create, dict(rows.columns))

    def _recreate(self, table: str, name: str, create: str, columns: Mapping[str, str]) -> None:
        """Recreate a relation with other columns, and restore its views, grants and indexes."""
        catalog = self._catalog
        if catalog.has_attachments(name):
            raise BlockedError(
                f"The columns of {table} changed, so it must be made anew, and would lose its row "
                "security, triggers or publication. Remove those, run, and put them back."
            )

        def swap() -> None:
            views, kind = catalog.dependents(name), catalog.kind(name)
            statements = catalog.grants_sql(name, columns)
            indexes = catalog.list_indexes(name, *(view.name for view in views))
            stand_ins = {v.table: self._columns(v.name) for v in views}
            self._run_all([f"drop {view.kind} {view.name}" for view in reversed(views)])
            self._run_all([f"drop {kind} {name}", create])
            self._restore_grants(name, statements)
            for view in views:
                self._restore(table, view, stand_ins[view.table])
            for index in indexes:
                with suppress(QueryError), self._session.transaction():  # its column may be gone
                    self._run(index)

        try:
            self._session.run_with_lock_retries(swap)
        except QueryError as error:
            raise BlockedError(
                f"The columns of {table} changed, so it must be made anew with the views that read "
                f"it. {error}. Make the run's role a member of the role that owns them, or drop "
                f"them. {table} is as it was."
            ) from None

    def _restore_grants(self, name: str, statements: Sequence[str]) -> None:
        """Revoke all, then grant, since default privileges would give back what was revoked."""
        revokes = [f"revoke all on {name} from {role}" for role in self._catalog.grantees(name)]
        self._run_all([*revokes, *statements])

    def _restore(self, table: str, view: DependentView, columns: Mapping[str, str]) -> None:
        create = f"create {view.kind} {view.name}{view.options} as"
        try:
            with self._session.transaction():
                self._run(f"{create} {view.select}")
        except QueryError as error:
            if view.table not in self._own_views:
                raise BlockedError(
                    f"The new columns of {table} would break the view {view.table} ({error}). "
                    f"Change or drop that view, and run again. {table} is as it was."
                ) from None
            # It is rebuilt later in the run. Until then it keeps its grants, and fails when read.
            spell = self._translator.dialect.spelling
            nulls = ", ".join(f"cast(null as {spell(k)}) as {quote(c)}" for c, k in columns.items())
            never = "current_setting('audit_assets.view_awaits_its_rebuild') = ''"
            self._run(f"{create} select {nulls} where {never}")
        self._restore_grants(view.name, view.statements)

    def _patch(self, name: str, patch: Patch) -> None:
        rows = self._translator.for_storing(
            f"select {quote_all(patch.columns)} from {patch.staged} as staged"
        )
        stored = {fold_case(column): column for column in self._columns(name)}
        if patch.keys is not None:
            keys = self._translator.translate(
                f"select {quote_all(patch.key_columns)} from {patch.keys} as gone"
            )
            names = quote_all(stored[fold_case(column)] for column in patch.key_columns)
            self._require_no_cascade(patch.table, name)
            self._run(f"delete from {name} where ({names}) in ({keys.sql})")
        names = quote_all(stored[fold_case(column)] for column in patch.columns)
        self._run(f"insert into {name} ({names}) {rows.sql}")
        # The next model is planned before autovacuum comes by, and must know of the new keys.
        self._run(f"analyze {name}")
        self._index(name, patch.key_columns or ("_batch_id",))
        for column in sorted(self._lookups[name] - {*patch.key_columns}):
            self._index(name, (column,))

    def _index(self, name: str, key: tuple[str, ...]) -> None:
        """Let later patches, and later batches, find their rows without reading all the others."""
        catalog = self._catalog
        if catalog.estimate_rows(name) < _WORTH_AN_INDEX:
            return
        index = "audit_" + hashlib.sha256(repr((name, key)).encode()).hexdigest()[:16]
        if any(index in known for known in catalog.list_indexes(name)):
            return
        if found := catalog.find_most_selective(name, key):
            column, repeats = found
            # A b-tree refuses long text; a hash takes any, but is slow on values that repeat.
            if self._columns(name)[column] != "VARCHAR":
                self._run(f"create index {index} on {name} ({quote(column)})")
            elif repeats <= _FEW_REPEATS:
                self._run(f"create index {index} on {name} using hash ({quote(column)})")
