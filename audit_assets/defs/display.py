"""Turns rows and SQL into Markdown in which users' text stays text."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence

import dagster as dg

from audit_assets.plain_text import printable
from audit_assets.project.model.tables import Table
from audit_assets.redaction import redact

_SHORTEST_HIDDEN = 6  # Shorter values, such as "true", are words of SQL as often as secrets.


def format_table(rows: Sequence[Mapping[str, object]]) -> dg.MarkdownMetadataValue:
    cells: list[Iterable[object]] = [[*rows[0]], ["---"] * len(rows[0])]
    cells += [row.values() for row in rows]
    lines = (" | ".join("*null*" if c is None else _escape(str(c)) for c in r) for r in cells)
    return dg.MetadataValue.md("\n".join(f"| {line} |" for line in lines))


def _escape(text: str) -> str:
    """Escape the text, so that Markdown shows it as it is, on one line."""
    return re.sub(r"[\\`*_\[\]<>|#!~&$]", r"\\\g<0>", printable(" ".join(text.splitlines())))


def format_code(code: str, language: str) -> dg.MarkdownMetadataValue:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return dg.MetadataValue.md(f"{fence}{language}\n{code.strip()}\n{fence}")


def format_sql(sql: str, table: Table) -> dg.MarkdownMetadataValue:
    """Hide what the environment put into compiled SQL, as the UI has no login."""
    written = getattr(table, "code", "")
    for value in sorted(os.environ.values(), key=len, reverse=True):
        if len(value) >= _SHORTEST_HIDDEN and value not in written:
            sql = sql.replace(value, "***").replace(value.replace("'", "''"), "***")
    lines = (line.rstrip() for line in redact(sql).splitlines())
    return format_code(re.sub(r"\n{3,}", "\n\n", "\n".join(lines)), "sql")
