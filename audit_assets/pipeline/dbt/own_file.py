"""Finds what has changed in the user's own database file, and brings that into the private one."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import duckdb

from audit_assets.engines.local import connect, map_errors
from audit_assets.errors import BlockedError
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.dbt_project import Manifest
from audit_assets.sql.quoting import literal, quote

_VIEW, _MACRO = "CREATE VIEW ", "CREATE MACRO "
_WORD = r'\w+|"(?:[^"]|"")+"'
_MACRO_HEAD = re.compile(rf"{_MACRO}(?:({_WORD})\.)?({_WORD})")
_OWN = "audit_assets_own"


def name_relation(schema: str, name: str) -> str:
    return f"{quote(schema.lower())}.{quote(name.lower())}"


def describe_own(
    connection: duckdb.DuckDBPyConnection, manifest: Manifest, own: Path, scratch: Path
) -> Iterator[tuple[str, str]]:
    """Describe what dbt does not build, in an order in which it can be created."""
    built = {name_relation(node.schema, node.alias) for node in manifest.nodes}
    tables = connection.execute("select schema_name, table_name, sql from duckdb_tables()")
    for schema, table, definition in tables.fetchall():
        if (name := name_relation(schema, table)) not in built:
            yield name, f"{_digest(connection, name)} {definition}"
    macros = "from duckdb_functions() where database_name = current_database() and not internal"
    if connection.execute(macros).fetchall():
        yield from (
            (name, text) for name, text in _list_macros(own, scratch) if name[:-2] not in built
        )
    views = "select schema_name, view_name, sql from duckdb_views() where not internal"
    for schema, view, definition in connection.execute(f"{views} order by view_oid").fetchall():
        if (name := name_relation(schema, view)) not in built:
            yield name, definition


def _digest(connection: duckdb.DuckDBPyConnection, table: str) -> str:
    summed = connection.execute(f"select count(*), sum(hash(_row)) from {table} as _row")
    return ":".join(map(str, summed.fetchall()[0]))


def _list_macros(own: Path, scratch: Path) -> Iterator[tuple[str, str]]:
    """Only an export writes a macro whole, with its defaults and overloads."""
    with closing(duckdb.connect()) as empty:
        empty.execute(f"attach {literal(str(own))} as {_OWN} (read_only)")
        empty.execute(f"copy from database {_OWN} to memory (schema)")
        empty.execute(f"export database {literal(str(scratch / 'schema'))}")
        script = (scratch / "schema" / "schema.sql").read_text(encoding="utf-8")
        for statement in empty.extract_statements(script):
            if head := _MACRO_HEAD.match(text := statement.query.strip()):
                names = (part.strip('"').replace('""', '"') for part in head.groups("main"))
                yield f"{name_relation(*names)}()", text


def refuse_lost_rows(
    run: RunContext,
    manifest: Manifest,
    own: Path,
    database: Path,
    before: dict[str, str],
    seen: dict[str, str],
) -> None:
    """A hook may have loaded rows into the private copy of a source that is to be taken again."""
    sources = {name_relation(source.schema, source.identifier) for source in manifest.sources}
    tables = [
        name
        for name in sources & before.keys() & seen.keys()
        if before[name] != seen[name]
        and _name_kind(before[name]) == _name_kind(seen[name]) == "table"
    ]
    if not tables:
        return
    with closing(connect(database, run.project, read_only=True)) as kept, map_errors():
        kept.execute(f"attach {literal(str(own))} as {_OWN} (read_only)")
        for name in tables:
            try:
                is_safe = before[name].startswith(f"{_digest(kept, name)} ") or not (
                    kept.execute(f"from {name} except all from {_OWN}.{name} limit 1").fetchall()
                )
            except duckdb.CatalogException:  # A hook has dropped it.
                is_safe = True
            except (duckdb.BinderException, duckdb.ConversionException):  # Its columns differ.
                is_safe = False
            if not is_safe:
                raise BlockedError(
                    f"The source {name} has changed in {own.name}, and a hook has also written to "
                    "its private copy, whose rows would be lost. Load the table in one way only. "
                    "To take it from your file, run `audit-assets run --start-anew`."
                )


def write_updates(own: Path, before: dict[str, str], seen: dict[str, str]) -> Iterator[str]:
    changed = [name for name in before | seen if name and before.get(name) != seen.get(name)]
    for name in reversed([name for name in changed if name in before]):
        yield f"drop {_name_kind(before[name])} if exists {name.removesuffix('()')}"
    if not (taken := [name for name in seen if name in changed]):
        return
    yield f"attach {literal(str(own))} as {_OWN} (read_only)"
    for name in taken:
        schema = name.partition('"."')[0]
        yield f'create schema if not exists {schema}"'
        if _name_kind(seen[name]) == "table":
            yield f"create or replace table {name} as from {_OWN}.{name}"
        else:
            yield f"create or replace {seen[name].removeprefix('CREATE ')}"
    yield f"detach {_OWN}"


def _name_kind(described: str) -> str:
    if described.startswith(_MACRO):
        return "macro"
    return "view" if described.startswith(_VIEW) else "table"
