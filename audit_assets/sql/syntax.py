"""Parses a select with DuckDB's own parser, and resolves which of its names are CTEs."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from audit_assets.sql.quoting import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Node = dict[str, Any]
"""A node of the tree that `json_serialize_sql` gives. Only this package looks inside one."""

_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")
_WORD = re.compile(r""""((?:[^"]|"")+)"|'((?:[^']|'')+)'|(\w+|\S)""")
_LONGEST_WORD = 4096


@dataclass(frozen=True, eq=False)
class Statement:
    root: Node
    ctes: Mapping[int, Node]
    """The query that each reference to a CTE stands for, by the `id` of the reference."""


def fold(name: str) -> str:
    """Fold a name's letter case as DuckDB does, which is for ASCII letters only."""
    return name.translate(_LOWER)


@cache
def _database() -> "DuckDBPyConnection":
    import duckdb  # Not at the top, so that loading a project imports it only if it must.

    sealed = {"enable_external_access": False, "autoinstall_known_extensions": False}
    return duckdb.connect(config={**sealed, "threads": 1})


def ask_duckdb(select: str) -> list[tuple[Any, ...]]:
    """Run a query on an empty database that can reach no file."""
    with _database().cursor() as cursor:
        return cursor.execute(select).fetchall()


@lru_cache(maxsize=128)
def parse(select: str) -> Statement | None:
    """None means that it is not one select, or that DuckDB gives no tree for it.

    That is so for a PIVOT with no list of values, which first looks up its own columns.
    """
    import duckdb

    try:
        parsed = json.loads(ask_duckdb(f"select json_serialize_sql({literal(select)})")[0][0])
    except (duckdb.Error, RecursionError, TypeError, ValueError):
        return None
    if len(parsed.get("statements", ())) != 1:
        return None
    root = parsed["statements"][0]["node"]
    return Statement(root, _resolve_ctes(root))


def _resolve_ctes(root: Node) -> dict[int, Node]:
    found = {}
    waiting: list[tuple[Node, Mapping[str, Node]]] = [(root, {})]
    while waiting:
        node, visible = waiting.pop()
        if kind_of(node) == "RECURSIVE_CTE_NODE":
            visible = {**visible, fold(node["cte_name"]): node}
        for cte in node.get("cte_map", {}).get("map", ()):
            query = cte["value"]["query_node"]
            waiting.append((query, visible))
            visible = {**visible, fold(cte["key"]): query}
        is_bare_name = kind_of(node) == "BASE_TABLE" and len(node["qualified_name"]["path"]) == 1
        if is_bare_name and (name := fold(node["table_name"])) in visible:
            found[id(node)] = visible[name]
        waiting += [(child, visible) for child in children(node, "cte_map")]
    return found


def kind_of(node: Node) -> str:
    """Give an expression's class, or the type of a query, a table reference or a modifier."""
    kind = node.get("class") or node.get("type")
    return kind if isinstance(kind, str) else ""


def children(node: Node, *except_under: str) -> Iterator[Node]:
    """Give the nodes directly under one. Those of a table function are its arguments."""
    if kind_of(node) == "TABLE_FUNCTION" and kind_of(node["function"]) == "FUNCTION":
        node = {**node, "function": arguments_of(node["function"])}
    waiting = [value for key, value in reversed(node.items()) if key not in except_under]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
        elif isinstance(value, list):
            waiting += reversed(value)


def walk(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(list(children(node)))


def walk_clauses(query: Node) -> Iterator[Node]:
    """Walk one query without its CTEs. A query inside it is given, but is not entered."""
    waiting = list(children(query, "cte_map"))
    while waiting:
        yield (node := waiting.pop())
        if not is_query(node):
            waiting += children(node)


def is_query(node: Node) -> bool:
    return kind_of(node).endswith("_NODE")


def table_name(node: Node) -> str:
    """Give the name of the table that a reference names, with all of its qualifiers."""
    return ".".join(node["qualified_name"]["path"])


def arguments_of(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call.get("arguments", ())]


def signature(value: Any) -> Any:
    """Reduce a tree to what decides its meaning, so that two spellings of it compare equal.

    Aliases of expressions and qualifiers of columns are left out.
    """
    if isinstance(value, list):
        return tuple(map(signature, value))
    if not isinstance(value, dict):
        return value
    if kind_of(value) == "COLUMN_REF":
        return fold(value["column_names"][-1])
    ignored = ("alias", "query_location", "query_location_length")
    return tuple((key, signature(item)) for key, item in value.items() if key not in ignored)


@dataclass(frozen=True)
class Token:
    start: int
    """In bytes."""
    text: str
    """In lower case, and without the quotes of a name or a string."""
    is_keyword: bool
    is_string: bool


def tokenize(sql: str) -> list[Token]:
    """Split any text with DuckDB's own lexer, leaving out the comments."""
    import duckdb

    encoded, tokens = sql.encode(errors="replace"), []
    for start, kind in duckdb.tokenize(encoded.decode()):
        word = _WORD.match(encoded[start : start + _LONGEST_WORD].decode(errors="ignore"))
        if word and kind != duckdb.token_type.comment:
            quote = word[0][0]
            text = word[3] or (word[1] or word[2]).replace(quote * 2, quote)
            tokens.append(
                Token(start, fold(text), kind == duckdb.token_type.keyword, bool(word[2]))
            )
    return tokens


def list_keywords(sql: str) -> list[str]:
    return [token.text for token in tokenize(sql) if token.is_keyword]
