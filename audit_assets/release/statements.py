"""Refuses anything but one read-only statement on the project's tables."""

import duckdb

from audit_assets.errors import UsageError
from audit_assets.sql.analysis import analyze
from audit_assets.sql.syntax import list_keywords

NO_FILES = "query reads the project's tables by name, and no files: select from gold.NAME."
NO_CATALOG = "`audit-assets status` lists the tables, and `describe gold.NAME` their columns."
_WRITING_WORDS = {"copy", "create", "alter", "insert", "update", "delete", "merge", "set", "call"}
_CATALOGS = {"duckdb_tables", "duckdb_views", "duckdb_columns", "sqlite_master"}


def check_statement(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    statements = connection.extract_statements(sql)
    if len(statements) != 1:
        raise UsageError(f"Give one SQL statement; this is {len(statements)}.")
    kind, keywords, analysis = statements[0].type.name, list_keywords(sql), analyze(sql)
    is_pivot = kind == "MULTI" and not _WRITING_WORDS & set(keywords)
    if verb := (analysis.writes if kind == "SELECT" or is_pivot else [*keywords, kind][0]):
        raise UsageError(f"query only reads: it takes one SELECT, not {verb.upper()}.")
    hidden = [] if analysis.names_all_tables else analysis.strings
    names = [name.split(".") for name in (*analysis.tables, *analysis.table_functions, *hidden)]
    # The warehouse's file is within reach, and would give its tables unjudged.
    if any(name[-1] == "read_duckdb" or (name[1:] and name[-1] == "duckdb") for name in names):
        raise UsageError(NO_FILES)
    lists_tables = any(name[-1] in _CATALOGS or "information_schema" in name for name in names)
    if lists_tables or analysis.shows_the_catalog:
        # Only the tables that a statement names exist for it, so the list would be wrong.
        raise UsageError(NO_CATALOG)
