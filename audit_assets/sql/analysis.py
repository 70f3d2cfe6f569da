"""Says what a select reads and does. Every shortcut and every reader's query is decided by this.

The burden of proof is on the statement: a construct that is not listed as known counts against it.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from audit_assets.sql.functions import Trait, list_table_functions, traits_of
from audit_assets.sql.syntax import (
    Node,
    Statement,
    arguments_of,
    fold,
    is_query,
    kind_of,
    parse,
    table_name,
    tokenize,
    walk,
    walk_clauses,
)

UNPARSED = "its SQL could not be analysed, as with a PIVOT that does not list its values"

_QUERIES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}
_RELATIONS = {
    "BASE_TABLE",
    "SUBQUERY",
    "JOIN",
    "TABLE_FUNCTION",
    "EXPRESSION_LIST",
    "EMPTY",
    "PIVOT",
}
_EXPRESSIONS = {
    *("BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT"),
    *("FUNCTION", "LAMBDA", "OPERATOR", "POSITIONAL_REFERENCE", "STAR", "SUBQUERY", "TYPE"),
    "WINDOW",
}
_GENERATORS = {"range", "generate_series", "unnest", "repeat", "json_each", "json_tree"}
"""The table functions whose rows follow from their arguments alone."""
_TIME_STAMPS = {"now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"}


@dataclass(frozen=True)
class Analysis:
    """The facts about one statement. Names of tables and functions are in lower case."""

    sql: str
    may_be_expression: bool = False

    @cached_property
    def statement(self) -> Statement | None:
        found = parse(self.sql)
        return found or parse(f"select (\n{self.sql}\n)") if self.may_be_expression else found

    def mentions(self, *words: str) -> bool:
        """Whether its text holds one of these at all. If not, no parsing is needed to say so."""
        text = fold(self.sql)
        return any(fold(word) in text for word in words)

    def reads(self, table: str) -> bool:
        return self.mentions(table) and fold(table) in self.tables

    @property
    def tables(self) -> list[str]:
        """The tables and files that it names, without CTEs, once for each time that it does.

        For a statement with no tree, it is every word and every pair of words joined by a dot.
        """
        if self.statement is None:
            words = [token.text for token in tokenize(self.sql) if not token.is_string]
            triples = zip(words, words[1:], words[2:], strict=False)
            return [*words, *("".join(triple) for triple in triples if triple[1] == ".")]
        references = (n for n in self._nodes("BASE_TABLE") if id(n) not in self.statement.ctes)
        return [fold(table_name(node)) for node in references]

    @property
    def table_functions(self) -> list[str]:
        """The table functions that it calls, apart from those that only generate rows."""
        called = (
            node["function"].get("function_name", "") for node in self._nodes("TABLE_FUNCTION")
        )
        return [name for name in map(fold, called) if name not in _GENERATORS]

    def list_table_calls(self) -> Iterator[tuple[str, list[str] | None]]:
        """Give each of `table_functions` with what its first argument spells, or None if that is
        computed. For a statement with no tree, it is every word that may be such a call."""
        if self.statement is None:
            words = [token.text for token in tokenize(self.sql)]
            called = {word for word, after in pairwise(words) if after == "("} - _GENERATORS
            yield from ((name, None) for name in sorted(called & list_table_functions()))
        for call in (node["function"] for node in self._nodes("TABLE_FUNCTION")):
            if (name := fold(call.get("function_name", ""))) not in _GENERATORS:
                first = next(iter(call.get("arguments", ())), None)
                is_positional = first is not None and not first["name"]
                yield name, _list_spelt(arguments_of(call)[0]) if is_positional else None

    @property
    def strings(self) -> list[str]:
        """Its string literals, any of which may name a table if `names_all_tables` is false."""
        return [token.text for token in tokenize(self.sql) if token.is_string]

    @property
    def names_all_tables(self) -> bool:
        """Whether `tables` is proved to hold every table and file that it reads."""
        return self.statement is not None and not self.table_functions

    @property
    def columns(self) -> set[str]:
        return {fold(name) for node in self._nodes("COLUMN_REF") for name in node["column_names"]}

    @property
    def has_column_pattern(self) -> bool:
        """Whether `COLUMNS(...)` names columns that `columns` does not list."""
        return any(star["columns"] for star in self._nodes("STAR"))

    @property
    def writes(self) -> str | None:
        """The verb of a statement inside it that is no query, such as DELETE in a CTE."""
        kinds = (kind_of(node) for node in self._nodes() if is_query(node))
        return next((kind.partition("_")[0] for kind in kinds if kind not in _QUERIES), None)

    @property
    def shows_the_catalog(self) -> bool:
        return any(n["show_type"] in ("SHOW_SPECIAL", "SHOW_FROM") for n in self._nodes("SHOW_REF"))

    @property
    def combines_rows(self) -> bool:
        """Whether, anywhere in it, a value or a row's presence may depend on other rows."""
        return self.statement is None or any(
            describe_combination(node) for node in self._nodes() if is_query(node)
        )

    @property
    def has_subquery(self) -> bool:
        return self.statement is None or sum(map(is_query, self._nodes())) > 1

    @property
    def selects_only_subqueries(self) -> bool:
        items = self.statement.root.get("select_list") if self.statement else None
        return bool(items) and all(item.get("subquery_type") == "SCALAR" for item in items or ())

    def find_outside_read(self, known: Collection[str]) -> str | None:
        """Say what it reads besides the `known` tables, in words that can follow "because"."""
        if self.statement is None:
            return UNPARSED
        allowed = set(map(fold, known))
        outside = [name for name in self.tables if name not in allowed]
        outside += [f"{name}()" for name in self.table_functions]
        return f"it reads {outside[0]}, which is outside the project" if outside else None

    def find_volatility(self, *, allow_time_stamps: bool = False) -> str | None:
        """Say why it might give other rows on the same tables, if it might.

        A time stamp is a column that is just `now()`, and that nothing else is computed from.
        """
        if self.statement is None:
            return UNPARSED
        spared = set(map(id, self._time_stamps())) if allow_time_stamps else set()
        for node in self._nodes():
            if unknown := _name_unknown_construct(node):
                return f"it uses {unknown}, which is not known to give the same rows each time"
            traits = Trait.NONE if id(node) in spared else traits_of(node)
            if Trait.UNKNOWN in traits:
                return f"it calls {_spell(node)}, which is not one of DuckDB's own functions"
            if Trait.VOLATILE in traits:
                return f"it uses {_spell(node)}, whose value can change from run to run"
        return None

    def count_volatile_calls(self) -> int | None:
        """Count its calls of functions such as now() and random(). None if it has no tree."""
        if self.statement is None:
            return None
        return sum(Trait.VOLATILE in traits_of(node) for node in self._nodes())

    @cached_property
    def _tree(self) -> list[tuple[str, Node]]:
        nodes = walk(self.statement.root) if self.statement else ()
        return [(kind_of(node), node) for node in nodes]

    def _nodes(self, kind: str | None = None) -> Iterator[Node]:
        return (node for its_kind, node in self._tree if kind in (None, its_kind))

    def _time_stamps(self) -> Iterator[Node]:
        items = [item for query in self._nodes("SELECT_NODE") for item in query["select_list"]]
        passed_on = {id(item) for item in items if not item["alias"]}
        references = (node for node in self._nodes("COLUMN_REF") if id(node) not in passed_on)
        used = {fold(name) for node in references for name in node["column_names"]}
        in_expressions = (n for s in self._nodes("SUBQUERY") if "class" in s for n in walk(s))
        if any(map(_is_stamp, in_expressions)) or any(map(renames_columns, self._nodes())):
            return
        for item in items:
            if (
                item["alias"]
                and fold(item["alias"]) not in used
                and _is_stamp(value := _uncast(item))
            ):
                yield value


def analyze(select: str) -> Analysis:
    return Analysis(select)


def analyze_snippet(text: str) -> Analysis:
    """Analyse the SQL of a check, which is a whole select or one expression."""
    return Analysis(text, may_be_expression=True)


def describe_combination(query: Node) -> str | None:
    """Name the clause by which one query, apart from those inside it, combines rows."""
    for modifier in map(kind_of, query["modifiers"]):
        if modifier != "ORDER_MODIFIER":
            return modifier.partition("_")[0]
    if kind_of(query) == "SET_OPERATION_NODE":
        is_union_all = query["setop_type"] in ("UNION", "UNION_BY_NAME") and query["setop_all"]
        return None if is_union_all else str(query["setop_type"]).replace("_", " ")
    if kind_of(query) != "SELECT_NODE":
        return "WITH RECURSIVE"
    if query["group_sets"] or query["aggregate_handling"] != "STANDARD_HANDLING" or query["having"]:
        return "GROUP BY"
    for node in walk_clauses(query):
        if kind_of(node) == "WINDOW" or traits_of(node) & (Trait.AGGREGATES | Trait.UNKNOWN):
            return _spell(node)
        if kind_of(node) == "PIVOT":
            return "PIVOT"
    return None


def _list_spelt(node: Node) -> list[str] | None:
    """Give the text of a literal or a name, or of each in a list. None if any is computed."""
    if kind_of(node) == "CONSTANT":
        return [str(node["literal"].get("text", ""))]
    if kind_of(node) == "COLUMN_REF":
        return [".".join(node["column_names"])]
    if node.get("function_name") != "list_value":
        return None
    items = [_list_spelt(item) for item in arguments_of(node)]
    return None if None in items else [text for item in items for text in item or ()]


def _name_unknown_construct(node: Node) -> str | None:
    if node.get("sample") or node.get("at_clause"):
        return "a sample" if node.get("sample") else "AT"
    if "class" in node:
        is_known = kind_of(node) in _EXPRESSIONS
    elif "sample" in node and not is_query(node):  # Every table reference has this field.
        is_known = kind_of(node) in _RELATIONS
    else:
        is_known = not is_query(node) or kind_of(node) in _QUERIES
    return None if is_known else kind_of(node)


def _spell(node: Node) -> str:
    return (
        f"{fold(node['function_name'])}()"
        if "function_name" in node
        else fold(node["column_names"][-1])
    )


def _uncast(node: Node) -> Node:
    return node["child"] if kind_of(node) == "CAST" else node


def _is_stamp(node: Node) -> bool:
    is_name = kind_of(node) in ("FUNCTION", "COLUMN_REF") and not arguments_of(node)
    return is_name and _spell(node).removesuffix("()") in _TIME_STAMPS


def renames_columns(node: Node) -> bool:
    """Whether a column may be used here under another name than its own, or under none."""
    fields = ("columns", "rename_list", "column_name_alias", "aliases")
    return kind_of(node) == "POSITIONAL_REFERENCE" or any(map(node.get, fields))
