"""Proves that a select treats each row of its followed input by itself.

Only then does running it on the new rows alone give the rows that a full build would add.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from audit_assets.sql.analysis import UNPARSED, describe_combination
from audit_assets.sql.functions import Trait, traits_of
from audit_assets.sql.syntax import (
    Node,
    Statement,
    fold,
    is_query,
    kind_of,
    parse,
    signature,
    table_name,
    tokenize,
    walk,
    walk_clauses,
)

_PLAIN_JOINS = ("REGULAR", "CROSS", "NATURAL")
_KEEPS_ROWS_OF = {"left": ("INNER", "LEFT", "SEMI", "ANTI"), "right": ("INNER", "RIGHT")}
"""For each side of a join, the types under which one of its rows is unaffected by the others."""


class _NotRowwiseError(Exception):
    pass


def find_row_combination(select: str, followed: Collection[str]) -> str | None:
    """Name what keeps each result row from coming of one row of the `followed` tables.

    None means that it is proved to.
    """
    try:
        _trace(select, followed, allow_distinct=False)
    except _NotRowwiseError as error:
        return str(error)
    return None


def carry_columns(select: str, followed: Collection[str], columns: Sequence[str]) -> str | None:
    """Pass these columns of the followed tables on to the result. None means that it cannot be."""
    try:
        for step in range(len(_trace(select, followed, allow_distinct=True).steps)):
            tracer = _trace(select, followed, allow_distinct=True)
            query, alias = tracer.steps[step]
            stars = [item for item in query["select_list"] if _is_star_of(item, alias)]
            is_midway = bool(stars) and stars[0] is not query["select_list"][-1]
            if any(
                _sees_added_columns(node, alias, is_midway) for node in walk(tracer.statement.root)
            ):
                return None
            if not stars:
                select = _extend_select_list(select, query, columns)
    except _NotRowwiseError:
        return None
    return select


def _is_star_of(item: Node, alias: str) -> bool:
    return kind_of(item) == "STAR" and fold(item["relation_name"]) in ("", alias)


def _sees_added_columns(node: Node, alias: str, is_midway: bool) -> bool:
    """Whether a node takes whole rows, or goes by the position of columns that would move."""
    if node.get("columns") or list(map(fold, node.get("column_names", ()))) == [alias]:
        return True
    is_positional = node.get("setop_type") == "UNION" or kind_of(node) == "POSITIONAL_REFERENCE"
    return is_midway and bool(is_positional or node.get("column_name_alias") or node.get("aliases"))


def _extend_select_list(select: str, query: Node, columns: Sequence[str]) -> str:
    """Add columns to one query in the text itself, which servers must get as it was written.

    The tree does not say where a select list ends, so each token is tried, and the parser confirms.
    """
    statement, text = parse(select), select.encode()
    assert statement is not None
    position = next(n for n, node in enumerate(_queries(statement)) if node is query)
    wanted = [*_list_items(query), *((fold(name), "") for name in columns)]
    first = query["select_list"][-1]["query_location"] or 0
    places = [token.start for token in tokenize(select) if token.start > first or first > len(text)]
    names = ", ".join(columns)
    for place in (*places, len(text)):
        for added in (f"\n, {names} ", f" {names} "):  # The list may end in a comma.
            changed = (text[:place] + added.encode() + text[place:]).decode()
            queries = _queries(again) if (again := parse(changed)) else []
            if queries[position:] and _list_items(queries[position]) == wanted:
                return changed
    raise _NotRowwiseError("a select with no list of columns")


def _list_items(query: Node) -> list[tuple[object, str]]:
    return [(signature(item), item["alias"]) for item in query.get("select_list", ())]


def _queries(statement: Statement) -> list[Node]:
    return list(filter(is_query, walk(statement.root)))


def _trace(select: str, followed: Collection[str], *, allow_distinct: bool) -> "_Tracer":
    if (statement := parse(select)) is None:
        raise _NotRowwiseError(UNPARSED)
    tracer = _Tracer(statement, set(map(fold, followed)), allow_distinct)
    try:
        if not tracer.trace_query(statement.root):
            raise _NotRowwiseError("rows that do not come from them")
    except RecursionError:
        raise _NotRowwiseError("more nested queries than can be followed") from None
    return tracer


@dataclass
class _Tracer:
    """Follows the rows of the followed tables up through a statement."""

    statement: Statement
    followed: set[str]
    allow_distinct: bool
    steps: list[tuple[Node, str]] = field(default_factory=list)
    """Each select that the rows pass through, with the alias under which it reads them."""
    _carries: dict[int, bool] = field(default_factory=dict)

    def trace_query(self, query: Node) -> bool:
        """Tell whether a query's rows come from the followed rows, one from each."""
        if id(query) not in self._carries:
            self._carries[id(query)] = False  # A recursive CTE meets itself.
            self._carries[id(query)] = self._trace_new_query(query)
        return self._carries[id(query)]

    def _trace_new_query(self, query: Node) -> bool:
        clauses = list(walk_clauses(query))
        if any(
            self._reads(node["subquery"]["node"]) for node in clauses if "subquery_type" in node
        ):
            raise _NotRowwiseError("a subquery")
        alias = None
        if kind_of(query) == "SELECT_NODE":
            if (alias := self._trace_relation(query["from_table"])) is None:
                return False
        elif not any(sides := [self.trace_query(node) for node in clauses if is_query(node)]):
            return False
        elif not all(sides):
            raise _NotRowwiseError("a set operation with other rows")
        if combination := describe_combination(self._without_distinct(query)):
            raise _NotRowwiseError(combination)
        if any(
            node.get("sample") for node in (query, *clauses) if not is_query(node) or node is query
        ):
            raise _NotRowwiseError("a sample")
        if alias is not None:
            if _may_aggregate_from_inside(query):
                raise _NotRowwiseError("an aggregate in a subquery")
            self.steps.append((query, alias))
        return True

    def _without_distinct(self, query: Node) -> Node:
        if not self.allow_distinct:
            return query
        kept = [m for m in query["modifiers"] if m.get("distinct_on_targets") != []]
        return {**query, "modifiers": kept}

    def _trace_relation(self, relation: Node) -> str | None:
        """Give the alias under which the followed rows are in a FROM clause, if they are."""
        kind = kind_of(relation)
        if kind == "JOIN":
            return self._trace_join(relation)
        if kind == "SUBQUERY":
            carries = self.trace_query(relation["subquery"]["node"])
        elif kind == "BASE_TABLE":
            cte = self.statement.ctes.get(id(relation))
            carries = self.trace_query(cte) if cte else fold(table_name(relation)) in self.followed
        elif carries := self._reads(relation):
            raise _NotRowwiseError(kind)
        return fold(relation["alias"] or relation.get("table_name", "")) if carries else None

    def _trace_join(self, join: Node) -> str | None:
        aliases = {side: self._trace_relation(join[side]) for side in _KEEPS_ROWS_OF}
        sides = [side for side, alias in aliases.items() if alias is not None]
        if not sides:
            return None
        how = join["ref_type"]
        is_plain = how in _PLAIN_JOINS or (how == "ASOF" and sides == ["left"])
        if sides[1:]:
            raise _NotRowwiseError("a join of two sets of changes")
        if not is_plain or join["join_type"] not in _KEEPS_ROWS_OF[sides[0]]:
            raise _NotRowwiseError(f"a {join['join_type'] if is_plain else how} JOIN")
        return aliases[sides[0]]

    def _reads(self, root: Node) -> bool:
        return bool(self.followed & list_tables_reached(self.statement, root))


def list_tables_reached(statement: Statement, root: Node) -> set[str]:
    """List the tables that a part of a statement reads, itself or through CTEs."""
    found, seen, waiting = set(), {id(root)}, [root]
    while waiting:
        for node in walk(waiting.pop()):
            if (cte := statement.ctes.get(id(node))) and id(cte) not in seen:
                seen.add(id(cte))
                waiting.append(cte)
            elif not cte and kind_of(node) == "BASE_TABLE":
                found.add(fold(table_name(node)))
    return found


def _may_aggregate_from_inside(query: Node) -> bool:
    """An aggregate in a subquery belongs to the outer query if it names only outer columns.

    An outer query that selects a bare column is proved not to be one that aggregates.
    """
    items = query["select_list"]
    if any(kind_of(item) in ("COLUMN_REF", "STAR") for item in items):
        return False
    return any(Trait.AGGREGATES in traits_of(node) for item in items for node in walk(item))
