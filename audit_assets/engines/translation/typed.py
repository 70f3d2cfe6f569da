"""Gives each value of a standardized query its type, by asking DuckDB and not by imitating it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.schema_mirror import NULL, SchemaMirror, Stored

INTEGERS = frozenset(
    sign + size
    for sign in ("", "U")
    for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
)
FLOATS = frozenset({"FLOAT", "DOUBLE"})
INSTANT = "TIMESTAMP WITH TIME ZONE"
MOMENTS = frozenset({"DATE", "TIMESTAMP", INSTANT})
WRAPPERS = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
"""What may stand around an aggregate. Only the outermost has a type."""

_CONDITIONS = (exp.Predicate, exp.Connector, exp.Not, exp.Boolean, exp.Escape)
_VALUES = (exp.Func, exp.Binary, exp.Unary, exp.Literal, exp.Interval, exp.Bracket, *WRAPPERS)
_TYPE = "duckdb_type"
Columns = list[tuple[str, str]]


def type_of(node: exp.Expr | None) -> str:
    """Return its type as DuckDB's `describe` spells it, or an empty text if it is no value."""
    return "" if node is None else str(node.meta.get(_TYPE, ""))


def with_type(node: exp.Expr, kind: str) -> exp.Expr:
    node.meta[_TYPE] = kind
    return node


def is_number(kind: str) -> bool:
    return kind in INTEGERS or kind in FLOATS or kind.startswith("DECIMAL")


def is_native(node: exp.Expr | None) -> bool:
    """Whether this is `native.function(...)`, which goes to the server as written."""
    return (
        isinstance(node, exp.Dot)
        and node.this.name.lower() == "native"
        and isinstance(node.expression, exp.Anonymous)
    )


@dataclass(frozen=True)
class Typer:
    """Assigns types, knowing the tables and columns that are in scope at one place of a query."""

    mirror: SchemaMirror
    tables: Mapping[tuple[str, str], Stored]
    ctes: Mapping[str, Columns]
    columns: Mapping[tuple[str, str], str]

    def query(self, node: exp.Expr) -> Columns:
        """Give every value in a query its type, and return those of its result."""
        here = self._with_ctes(node)
        if isinstance(node, exp.Subquery):
            result = here.query(node.this)
        elif isinstance(node, exp.SetOperation):
            result = here._set_operation(node)
        elif isinstance(node, exp.Select):
            here = here._with_sources(node)
            for item in node.expressions:
                here._value(item)
            result = [(item.alias_or_name, type_of(item.unalias())) for item in node.expressions]
        else:
            raise refusal(node)
        here = replace(here, columns={**here.columns, **{("", n): kind for n, kind in result}})
        for name, clause in node.args.items():
            if name in ("where", "group", "having", "order", "limit", "offset") and clause:
                here._value(clause)
        return result

    def _with_ctes(self, node: exp.Expr) -> "Typer":
        here, clause = self, node.args.get("with_")
        for cte in clause.expressions if clause else ():
            if clause and clause.recursive and isinstance(cte.this, exp.SetOperation):
                start = _apply_aliases(here.query(cte.this.this), cte)
                here = replace(here, ctes={**here.ctes, cte.alias: start})
                if any(t.name == cte.alias and not t.db for t in cte.this.find_all(exp.Table)):
                    # The first step alone decides the types of a recursion.
                    here.query(cte.this.expression)
                    _convert(cte.this, [kind for _, kind in start])
                    continue
            columns = _apply_aliases(here.query(cte.this), cte)
            here = replace(here, ctes={**here.ctes, cte.alias: columns})
        return here

    def _with_sources(self, select: exp.Select) -> "Typer":
        here = self
        for clause in (select.args.get("from_"), *(select.args.get("joins") or ())):
            if clause is None:
                continue
            source = clause.this
            if isinstance(source, exp.Table) and (source.db, source.name) in self.tables:
                stored = self.tables[source.db, source.name].columns
                found = [(fold_case(name), kind) for name, kind in stored.items()]
            elif isinstance(source, exp.Table) and source.name in self.ctes:
                found = self.ctes[source.name]
            else:
                found = here.query(source.this if isinstance(source, exp.Lateral) else source)
            alias = source.alias_or_name or source.this.alias
            added = {(alias, name): kind for name, kind in _apply_aliases(found, source)}
            here = replace(here, columns={**here.columns, **added})
            if condition := clause.args.get("on"):
                here._value(condition)
        return here

    def _set_operation(self, node: exp.SetOperation) -> Columns:
        result, *others = map(self.query, _sides(node))
        for other in others:
            result = [
                (name, self._common(ours, theirs))
                for (name, ours), (_, theirs) in zip(result, other, strict=True)
            ]
        _convert(node, [kind for _, kind in result])
        return result

    def _common(self, left: str, right: str) -> str:
        if left == right or NULL in (left, right):
            return right if left == NULL else left
        return self.mirror.type_of(f'(select "{left}" union all select "{right}")', (left, right))

    def _value(self, node: exp.Expr) -> None:
        if isinstance(node, exp.Query):
            with_type(node, self.query(node)[0][1])
        elif isinstance(node, exp.Column):
            if (kind := self.columns.get((node.table, node.name))) is None:
                raise refusal(node, "Name its table, or repeat the expression it stands for.")
            with_type(node, kind)
        elif is_native(node):
            if not isinstance(node.parent, exp.Cast):
                raise refusal(node, "Say what it returns: cast(native.NAME(...) as TYPE).")
            for argument in node.expression.expressions:
                self._value(argument)
            with_type(node, NULL)
        elif not isinstance(node, exp.DataType):
            is_windowed = isinstance(node.parent, exp.Window) and node.arg_key == "this"
            if is_windowed and isinstance(node.this, exp.Order):
                raise refusal(node, "Put the order in the window.")
            for child in node.iter_expressions():
                self._value(child)
            if kind := self._own_type(node):
                with_type(node, kind)

    def _own_type(self, node: exp.Expr) -> str:
        is_wrapped = isinstance(node.parent, WRAPPERS) and node.arg_key == "this"
        if is_wrapped or node.arg_key == "ifs" or isinstance(node, exp.Any | exp.All):
            return ""
        if isinstance(node, exp.Paren):
            return type_of(node.this)
        if isinstance(node, exp.Null):
            return NULL
        if isinstance(node, _CONDITIONS):
            return "BOOLEAN"
        if isinstance(node, exp.Grouping):
            return "BIGINT"
        if node.is_string:
            return "VARCHAR"
        if not isinstance(node, (*_VALUES, exp.AtTimeZone)):
            return ""
        inputs: set[str] = set()
        return self.mirror.type_of(_outline(node, inputs).sql("duckdb", copy=False), inputs)


def fold_case(name: str) -> str:
    """Put ASCII letters in lower case, since DuckDB ignores the case of those only."""
    return name.encode().lower().decode()


def _apply_aliases(columns: Columns, source: exp.Expr) -> Columns:
    names = source.alias_column_names
    return [(names[i] if i < len(names) else old, kind) for i, (old, kind) in enumerate(columns)]


def _sides(operation: exp.SetOperation) -> list[exp.Expr]:
    """DuckDB takes a chain of unions for one, and converts each side once."""
    if operation.args.get("by_name"):
        raise refusal("union by name", "List the same columns, in order, on both sides.")
    left = operation.this
    is_chain = isinstance(operation, exp.Union) and isinstance(left, exp.Union)
    if is_chain and bool(left.args.get("distinct")) == bool(operation.args.get("distinct")):
        return [*_sides(left), operation.expression]
    return [left, operation.expression]


def _convert(query: exp.SetOperation, kinds: list[str]) -> None:
    """Spell out the casts that make the sides of a set operation agree."""
    for side in _sides(query):
        _convert_side(side, kinds)


def _convert_side(query: exp.Expr, kinds: list[str]) -> None:
    first = query
    while not isinstance(first, exp.Select):
        first = first.this
    if [type_of(item.unalias()) for item in first.expressions] == kinds:
        return
    if query is not first or any(query.args.get(clause) for clause in ("distinct", "order")):
        query = _wrap_in_select(query, first)  # its rows are compared before they are converted
    for item, kind in zip(list(query.expressions), kinds, strict=True):
        if type_of(value := item.unalias()) != kind:
            cast = exp.Cast(this=value.copy(), to=exp.DataType.build(kind, dialect="duckdb"))
            name = exp.to_identifier(item.alias_or_name or "_", quoted=True)
            item.replace(exp.Alias(this=with_type(cast, kind), alias=name))


def _wrap_in_select(query: exp.Expr, first: exp.Select) -> exp.Select:
    """Put a select of all the query's columns in its place."""
    names = [exp.to_identifier(f"_{i}", quoted=True) for i in range(len(first.expressions))]
    outer = exp.Select(
        expressions=[
            exp.Alias(
                this=with_type(exp.Column(this=name.copy()), type_of(item.unalias())),
                alias=exp.to_identifier(item.alias_or_name or "_", quoted=True),
            )
            for name, item in zip(names, first.expressions, strict=True)
        ]
    )
    query.replace(outer)
    alias = exp.TableAlias(this=exp.to_identifier("_side", quoted=True), columns=names)
    outer.set("from_", exp.From(this=exp.Subquery(this=query, alias=alias)))
    return outer


def _outline(node: exp.Expr, inputs: set[str]) -> exp.Expr:
    """Copy a node, with each operand that is not a constant as a column named after its type."""

    def operand(child: Any) -> Any:
        if isinstance(child, list):
            return [operand(item) for item in child]
        if not isinstance(child, exp.Expr):
            return child
        kind = type_of(child)
        if kind and child.find(exp.Column, exp.Query, exp.AggFunc, exp.Window, exp.Dot):
            inputs.add(kind)
            return exp.column(kind, quoted=True)
        return _outline(child, inputs)

    return type(node)(**{name: operand(child) for name, child in node.args.items()})
