"""Reads what PostgreSQL's catalog says of a table, and of what others have built on it."""

from collections.abc import Mapping
from dataclasses import dataclass

from audit_assets.engines.postgres.dialect.types import in_byte_order, kind_of, spelling
from audit_assets.engines.postgres.session import Session
from audit_assets.engines.translation.schema_mirror import Stored
from audit_assets.engines.translation.typed import fold_case
from audit_assets.sql.quoting import literal, quote, relation

_KINDS = {"v": "view", "m": "materialized view"}


def name_of(table: str) -> str:
    """Quote a table's name in lower case, as it is stored, since DuckDB ignores case."""
    return relation(fold_case(table))


def definitions(columns: Mapping[str, str]) -> str:
    return ", ".join(
        f"{quote(name)} {spelling(kind)}" + (' collate "C"' if kind == "VARCHAR" else "")
        for name, kind in columns.items()
    )


def _oid(name: str) -> str:
    return f"to_regclass({literal(name)})"


@dataclass(frozen=True)
class DependentView:
    """A view, and what it takes to make it again."""

    table: str
    name: str
    kind: str
    select: str
    options: str
    statements: tuple[str, ...]


class Catalog:
    def __init__(self, session: Session) -> None:
        self._run = session.run

    def kind(self, name: str) -> str | None:
        found = self._run(f"select relkind from pg_class where oid = {_oid(name)}")
        return _KINDS.get(found[0][0], "table") if found else None

    def stored(self, name: str) -> Stored | None:
        """Describe a table. Other types and collations, in someone else's table, are converted."""
        found = self._run(
            "select attname, format_type(atttypid, atttypmod), collname from pg_attribute "
            f"left join pg_collation c on c.oid = attcollation where attrelid = {_oid(name)} "
            "and attnum > 0 and not attisdropped order by attnum"
        )
        columns, values = {}, []
        for column, spelled, collation in found:
            kind, value = kind_of(spelled), quote(column)
            if kind is None or collation not in (None, "C"):
                kind = "DECIMAL(38,10)" if spelled.startswith("numeric") else "VARCHAR"
                value = f"cast({value} as {spelling(kind)})"
                value = f"{in_byte_order(value) if kind == 'VARCHAR' else value} as {quote(column)}"
            columns[column] = kind
            values.append(value)
        if values != list(map(quote, columns)):
            name = f"(select {', '.join(values)} from {name})"
        return Stored(name, columns) if found else None

    def dependents(self, name: str) -> list[DependentView]:
        """List the views that read it, directly or not, each after those that it reads."""
        found = self._run(
            f"with recursive reading (oid, depth) as (select {_oid(name)}::oid, 0 union "
            "select r.ev_class, depth + 1 from reading join pg_depend d on refobjid = reading.oid "
            "and d.classid = 'pg_rewrite'::regclass join pg_rewrite r on r.oid = d.objid "
            "and r.ev_class <> reading.oid and r.rulename = '_RETURN') "
            "select nspname, relname, relkind, pg_get_viewdef(c.oid), reloptions "
            "from (select oid, max(depth) as depth from reading group by oid) as views "
            "join pg_class c using (oid) join pg_namespace n on n.oid = relnamespace "
            "where depth > 0 order by depth, c.oid"
        )
        return [
            DependentView(
                f"{schema}.{view}",
                quoted := f"{quote(schema)}.{quote(view)}",
                _KINDS[kind],
                select.rstrip("; "),
                f" with ({', '.join(options)})" if options else "",
                (*self.grants_sql(quoted), *self._comments_sql(quoted)),
            )
            for schema, view, kind, select, options in found
        ]

    def grants_sql(self, name: str, columns: Mapping[str, str] | None = None) -> list[str]:
        """Return statements that give its owner and grants to a successor with these columns."""
        this = f"from pg_class where oid = {_oid(name)}"
        ((owner,),) = self._run(f"select relowner::regrole::text {this}")
        grants = self._run(
            "select attname, (item).privilege_type, (item).is_grantable, "
            "case (item).grantee when 0 then 'public' else (item).grantee::regrole::text end "
            f"from (select null as attname, aclexplode(relacl) as item {this} union all "
            "select attname, aclexplode(attacl) from pg_attribute "
            f"where attrelid = {_oid(name)} and not attisdropped) as grants"
        )
        return [
            *(
                f"grant {privilege} {f'({quote(column)}) ' if column else ''}on {name} to {role}"
                + (" with grant option" if may_grant else "")
                for column, privilege, may_grant, role in grants
                if column is None or columns is None or column in columns
            ),
            f"alter table {name} owner to {owner}",
        ]

    def grantees(self, name: str) -> list[str]:
        found = self._run(
            "select distinct case grantee when 0 then 'public' else grantee::regrole::text end "
            f"from pg_class, aclexplode(relacl) where oid = {_oid(name)} and grantee <> relowner"
        )
        return [role for (role,) in found]

    def list_comments(self, name: str) -> list[tuple[str, str]]:
        """List the comments on it and its columns, each with its name in `comment on`."""
        found = self._run(
            "select attname, description from pg_description left join pg_attribute "
            "on attrelid = objoid and attnum = objsubid "
            f"where objoid = {_oid(name)} and classoid = 'pg_class'::regclass"
        )
        return [
            (f"column {name}.{quote(column)}" if column else f"{self.kind(name)} {name}", text)
            for column, text in found
        ]

    def _comments_sql(self, name: str) -> list[str]:
        return [f"comment on {what} is {literal(text)}" for what, text in self.list_comments(name)]

    def list_indexes(self, *names: str) -> list[str]:
        select = "select pg_get_indexdef(indexrelid) from pg_index where indrelid = "
        return [definition for name in names for (definition,) in self._run(select + _oid(name))]

    def has_attachments(self, name: str) -> bool:
        """Whether it has row security, triggers or a publication, which a successor would lack."""
        found = self._run(
            "select relrowsecurity or exists (select from pg_trigger where tgrelid = c.oid) "
            "or exists (select from pg_publication_rel where prrelid = c.oid) "
            f"from pg_class c where oid = {_oid(name)}"
        )
        return bool(found[0][0])

    def cascades_to(self, name: str) -> list[str]:
        """List the tables whose foreign keys delete or change rows when one of its rows goes."""
        found = self._run(
            f"select conrelid::regclass::text from pg_constraint where confrelid = {_oid(name)} "
            "and confdeltype in ('c', 'n', 'd') order by 1"
        )
        return [table for (table,) in found]

    def count_writes(self, name: str) -> str | None:
        """Give a table's file, which a truncate replaces, its columns and its count of writes.

        The `xact` functions count this session's writes, until it reports them to the server.
        """
        written = " + ".join(
            f"pg_stat_get_{whose}tuples_{verb}(oid)"
            for whose in ("", "xact_")
            for verb in ("inserted", "updated", "deleted")
        )
        columns = (
            "select md5(array_agg((attname, atttypid, atttypmod) order by attnum)::text) "
            "from pg_attribute where attrelid = pg_class.oid"
        )
        found = self._run(
            f"select concat_ws(':', relfilenode, ({columns}), {written}) "
            f"from pg_class where oid = {_oid(name)} "
            "and relkind = 'r' and not relhassubclass and current_setting('track_counts')::boolean"
        )
        return found[0][0] if found else None

    def estimate_rows(self, name: str) -> float:
        return float(self._run(f"select reltuples from pg_class where oid = {_oid(name)}")[0][0])

    def find_most_selective(self, name: str, columns: tuple[str, ...]) -> tuple[str, float] | None:
        """Return the one of these columns with most values, and how many rows share each."""
        found = self._run(
            "select attname, case when n_distinct < 0 then -1 / n_distinct "
            "else reltuples / greatest(n_distinct, 1) end from pg_class c join pg_stats "
            "on tablename = relname and quote_ident(schemaname) = relnamespace::regnamespace::text "
            f"where c.oid = {_oid(name)} order by 2, 1"
        )
        wanted = set(map(fold_case, columns))
        return next(((column, rows) for column, rows in found if fold_case(column) in wanted), None)
