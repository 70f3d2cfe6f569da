"""Refuses anything but one read-only statement, using DuckDB's own parser."""

import json
import re
from collections.abc import Iterator
from typing import Any

import duckdb

from audit_assets.errors import UsageError

NO_FILES = "query reads the project's tables by name, and no files: select from gold.NAME."
_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_WRITING_WORDS = {"copy", "create", "alter", "insert", "update", "delete", "merge", "set", "call"}
_CATALOGS = {"duckdb_tables", "duckdb_views", "duckdb_columns", "sqlite_master"}


def check_statement(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    statements = connection.extract_statements(sql)
    if len(statements) != 1:
        raise UsageError(f"Give one SQL statement; this is {len(statements)}.")
    kind = statements[0].type.name
    if kind == "MULTI" and not _WRITING_WORDS & set(_keywords(sql)):
        return  # a pivot, which first looks up its own columns
    if kind != "SELECT":
        raise _not_a_select(next(_keywords(sql), kind))
    tree = connection.execute("select json_serialize_sql(?)", [sql]).fetchall()[0][0]
    for node in _nodes(json.loads(tree)):
        kind = str(node.get("type"))
        if kind.endswith("_NODE") and kind not in _READING_NODES:
            raise _not_a_select(kind.partition("_")[0])
        if _opens_a_database(node):
            raise UsageError(NO_FILES)
        if _lists_tables(node):
            # Only the tables that a statement names exist for it, so the list would be wrong.
            raise UsageError(
                "`audit-assets status` lists the tables, and `describe gold.NAME` their columns."
            )


def _not_a_select(word: str) -> UsageError:
    return UsageError(f"query only reads: it takes one SELECT, not {word.upper()}.")


def _opens_a_database(node: dict[str, Any]) -> bool:
    """The warehouse's file is within reach, and would give its tables unjudged."""
    name = str(node.get("table_name") or node.get("function_name")).lower()
    return name == "read_duckdb" or name.endswith(".duckdb")


def _lists_tables(node: dict[str, Any]) -> bool:
    return (
        node.get("show_type") in ("SHOW_SPECIAL", "SHOW_FROM")
        or str(node.get("schema_name")).lower() == "information_schema"
        or str(node.get("table_name") or node.get("function_name")).lower() in _CATALOGS
    )


def _keywords(sql: str) -> Iterator[str]:
    encoded = sql.encode()
    for start, kind in duckdb.tokenize(sql):
        if kind == duckdb.token_type.keyword and (word := re.match(rb"\w+", encoded[start:])):
            yield word[0].decode().lower()


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            yield item
            waiting.extend(item.values())
        elif isinstance(item, list):
            waiting.extend(item)
