"""A plugin of dbt-duckdb. It runs in dbt's own environment, and audit-assets never imports it.

It prepares the private database, refuses each statement that would write outside it, and ends dbt
if the run that started it is gone.
"""

import json
import os
import re
import threading
from pathlib import Path
from typing import Any

from dbt.adapters.duckdb.environments.local import DuckDBCursorWrapper
from dbt.adapters.duckdb.plugins import BasePlugin
from dbt_common.exceptions import DbtRuntimeError

_MAY_WRITE = re.compile(r"\b(copy|export|attach)\b", re.IGNORECASE)
_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\w+|[()]""", re.DOTALL)
_execute = DuckDBCursorWrapper.execute


class Plugin(BasePlugin):  # type: ignore[misc]
    def initialize(self, plugin_config: Any) -> None:
        DuckDBCursorWrapper.execute = _execute_guarded
        threading.Thread(target=_end_with_parent, daemon=True).start()

    def configure_connection(self, conn: Any) -> None:
        for statement in json.loads(Path(os.environ["_AUDIT_ASSETS_DBT_SETUP"]).read_bytes()):
            conn.execute(statement)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _execute_guarded(cursor: Any, sql: str, bindings: Any = None) -> Any:
    for statement in cursor.extract_statements(sql) if _MAY_WRITE.search(sql) else ():
        if _writes_outside(statement.type.name, statement.query):
            raise DbtRuntimeError(
                f"A statement of the kind {statement.type.name} would write outside the private "
                "build, before its rows are audited, and so was refused. Have readers use the "
                "release, and leave the statement out with "
                "{% if not env_var('AUDIT_ASSETS_GATE', '') %}. ATTACH works with (READ_ONLY)."
            )
    return _execute(cursor, sql, bindings)


def _writes_outside(kind: str, query: str) -> bool:
    tokens = [token.lower() for token in _TOKEN.findall(query)]
    if kind == "ATTACH":
        is_read_only = "read_only" in tokens and not {"false", "0"} & set(tokens)
        return not (is_read_only or "':memory:'" in tokens)
    if kind == "COPY":
        depth = 0
        for token in tokens:
            depth += (token == "(") - (token == ")")
            if depth == 0 and token in ("from", "to"):
                return bool(token == "to")
    return kind in ("COPY", "EXPORT")
