"""Reads a source's `from`. No message here shows a URL, since it may hold a password."""

from datetime import timedelta
from typing import Any

from audit_assets.project.model.feeds import Feed, FromDatabase, FromFiles, FromPython, FromTable
from audit_assets.project.parsing import values
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.values import Fields, Reader
from audit_assets.project.problems import suggest

_KINDS = ("database", "files", "python", "table")


def read_feed(node: Node) -> Feed:
    written = list(node.value) if isinstance(node.value, dict) else []
    match next((kind for kind in _KINDS if kind in written), None):
        case "database":
            return _read_database(node)
        case "files":
            times = dict.fromkeys(("timeout", "settle"), values.duration)
            paths = dict.fromkeys(("known_hosts", "private_key"), values.text)
            url, rest = _read_fields(node, "files", {**times, **paths})
            return FromFiles(url=url, **rest)
        case "python":
            path, rest = _read_fields(node, "python", {"timeout": values.duration})
            return FromPython(path=path, **rest)
        case "table":
            table, rest = _read_fields(node, "table", {"key": values.columns})
            return FromTable(table=table, **rest)
    raise node.mistake(
        "from needs one of {database: URL, table: NAME}, {files: URL}, {python: FILE} and "
        f"{{table: NAME}}.{suggest(written[0], _KINDS) if written else ''}"
    )


def is_watched(node: Node | None) -> bool:
    """Whether this `from` names a table in the target."""
    written = node.value if node and isinstance(node.value, dict) else {}
    return [kind for kind in _KINDS if kind in written] == ["table"]


def _read_fields(
    node: Node, kind: str, readers: dict[str, Reader[Any]]
) -> tuple[str, dict[str, Any]]:
    fields = Fields(node, [kind, *readers], f"from: {{{kind}}}")
    return fields.require(kind, values.text, ""), fields.read(readers)


def _read_lookback(node: Node) -> timedelta | int:
    return values.whole_number(0)(node) if node.text.isdigit() else values.duration(node)


def _read_database(node: Node) -> FromDatabase:
    readers: dict[str, Reader[Any]] = {
        "table": values.text,
        "query": values.text,
        "cursor": values.column,
        "key": values.columns,
        "lookback": _read_lookback,
        "reconcile": values.columns,
        "full_check_every": values.duration,
        "timeout": values.duration,
    }
    before = len(node.problems)
    url, rest = _read_fields(node, "database", readers)
    feed = FromDatabase(url=url, **rest)
    if len(node.problems) > before:
        return feed
    if bool(feed.table) == bool(feed.query):
        node.report('A database source needs either "table" or "query".')
    if feed.cursor and not feed.key:
        node.report(
            'A cursor needs a "key", the columns that identify a row. Without it, neither rows '
            "that are read twice nor deleted rows could be told."
        )
    for name in ("lookback", "full_check_every") if not feed.cursor else ():
        if name in rest:
            node.report(
                f'{name} would do nothing: without a "cursor", each pull reads the whole table.'
            )
    return feed
