"""Refuses every statement that could read round the judgment of trust, for a reader who may not.

The warehouse's file and the release's files are within the connection's reach. Read as files they
would give tables unjudged, so only the table functions listed here may be called.
"""

import re

import duckdb

from audit_assets.errors import UsageError
from audit_assets.release.statements import NO_CATALOG, NO_FILES, check_statement
from audit_assets.sql.analysis import Analysis, analyze

_CATALOGS = {"pragma_table_info", "pg_tables", "pg_views", "pg_class", "pg_attribute"}
_HARMLESS = {
    *("duckdb_functions", "duckdb_keywords", "duckdb_types", "duckdb_settings", "pragma_version"),
    *("pg_timezone_names", "icu_calendar_names", "pragma_collations"),
    *("repeat_row", "summary", "test_all_types"),
}
_TAKE_A_TABLE = {"query", "query_table", "histogram", "histogram_values"}
_FILE = re.compile(r"\.duckdb$|/.*\.parquet$", re.DOTALL)


def check_strictly(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    check_statement(connection, sql)
    analysis = analyze(sql)
    for name in (*analysis.tables, *(analysis.strings if analysis.statement is None else ())):
        _check_name(name)
    _check_calls(connection, analysis)


def _check_name(name: str) -> None:
    bare = re.sub(r"""["'\s]""", "", name).lower()
    if _FILE.search(bare):
        raise UsageError(NO_FILES)
    path = bare.split(".")
    # Only the tables that a statement names exist for it, so a list of them would be wrong.
    if path[-1] in _CATALOGS or "information_schema" in path:
        raise UsageError(NO_CATALOG)


def _check_calls(connection: duckdb.DuckDBPyConnection, analysis: Analysis) -> None:
    for function, subjects in analysis.list_table_calls():
        _check_name(function)
        if function in _HARMLESS:
            continue
        if function not in _TAKE_A_TABLE:
            raise UsageError(f"{function}() cannot be called. {NO_FILES}")
        if subjects is None:
            raise UsageError(f"It is not plain what {function}() would read. Name the table.")
        for subject in subjects:
            if function == "query":
                check_strictly(connection, subject)
            else:
                _check_name(subject)
