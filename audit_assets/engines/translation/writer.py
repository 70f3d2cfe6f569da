"""Writes a typed query in a server's dialect. What is not known to be safe is refused."""

import hashlib
from collections.abc import Callable, Mapping
from string import Formatter
from typing import Any

import sqlglot
from sqlglot import exp

from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.schema_mirror import NULL, Stored
from audit_assets.engines.translation.typed import WRAPPERS, fold_case, is_native, type_of
from audit_assets.sql.quoting import quote

Correction = str | Callable[["Writer", Any], str | None]
"""The server's SQL for a node: a template such as `strpos({this}, {substr})`, or `f({0}, {1})`
for a function that sqlglot does not know; or a function, which may give None to leave the node to
sqlglot, or raise a `refusal`. Such a function for an aggregate must use `Writer.add_clauses`."""
Corrections = dict[type[exp.Expr] | str, Correction]

STRUCTURE: frozenset[type[exp.Expr]] = frozenset({
    exp.Select, exp.From, exp.Join, exp.Where, exp.Group, exp.Having, exp.Order, exp.Ordered,
    exp.Limit, exp.Offset, exp.With, exp.CTE, exp.Union, exp.Except, exp.Intersect, exp.Subquery,
    exp.Lateral, exp.Table, exp.TableAlias, exp.Alias, exp.Column, exp.Identifier, exp.Star,
    exp.Distinct, exp.Tuple, exp.Paren, exp.Var, exp.Null, exp.Boolean, exp.Literal, exp.And,
    exp.Or, exp.Not, exp.Is, exp.Exists, exp.Any, exp.All, exp.WindowSpec, exp.Rollup, exp.Cube,
    exp.GroupingSets, *WRAPPERS,
})  # fmt: skip
"""What means the same in every dialect."""
_TAKE_CONDITIONS = (exp.Where, exp.Having, exp.And, exp.Or, exp.Not)
_WRITTEN = "written"


class Dialect:
    name: str
    """As sqlglot calls it."""
    corrections: Corrections
    """By node, or by the lower-case name of a function that sqlglot does not know."""
    spelling: Callable[[str], str]
    """Gives the server's name for one of DuckDB's types. Raises a `refusal` if it has none."""
    stored_as: Callable[[str], str]
    """Gives the type, in DuckDB's terms, that a column of this type has once it is stored."""
    cast: Callable[[str, str, str], str]
    """Converts written SQL from one of DuckDB's types to another, as DuckDB would."""
    longest_name: int = 2**16
    """In bytes."""
    system_columns: frozenset[str] = frozenset()
    """Names that no stored column may have."""

    def cast_result(self, node: exp.Expr, text: str) -> str:
        """Make the result of a function or an operator have the type that DuckDB gives it."""
        kind = type_of(node)
        return text if kind in ("BOOLEAN", NULL) else f"cast({text} as {self.spelling(kind)})"

    def check(self, node: exp.Expr) -> None:
        """Refuse a clause that the server would reject."""
        return

    def knows(self, node: exp.Expr) -> bool:
        if isinstance(node, exp.Anonymous):
            return node.name.lower() in self.corrections
        return type(node) in STRUCTURE or type(node) in self.corrections


class Writer:
    def __init__(self, dialect: Dialect, tables: Mapping[tuple[str, str], Stored]) -> None:
        self.dialect, self._tables = dialect, tables
        self._generator = sqlglot.Dialect.get_or_raise(dialect.name).generator(
            unsupported_level=sqlglot.ErrorLevel.IMMEDIATE, comments=False
        )
        self._called: set[int] = set()

    def sql(self, node: exp.Expr) -> str:
        """Write the node. A value comes in a form that can be any operator's operand."""
        if _WRITTEN not in node.meta:
            text = self._correct(node)
            if type_of(node) and isinstance(node, exp.Binary | exp.Unary | exp.Predicate):
                text = f"({text})"
            is_computed = type(node) not in STRUCTURE or isinstance(node, WRAPPERS)
            if type_of(node) and is_computed and not is_native(node):
                text = self.dialect.cast_result(node, text)
            node.meta[_WRITTEN] = text
        return str(node.meta[_WRITTEN])

    def to(self, node: exp.Expr, kind: str) -> str:
        """Write the node, converted to one of DuckDB's types."""
        if type_of(node) == kind or kind == NULL:
            return self.sql(node)
        return self.dialect.cast(self.sql(node), type_of(node), kind)

    def add_clauses(self, function: exp.Expr, call: str, where: str = "") -> str:
        """Add to an aggregate's `call` the filter and window that stand around `function`."""
        self._called.add(id(function))
        conditions, over, node = [where] if where else [], "", function
        while isinstance(node.parent, WRAPPERS) and node.arg_key == "this":
            node = node.parent
            if isinstance(node, exp.Filter):
                conditions.append(self.to(node.expression.this, "BOOLEAN"))
            elif isinstance(node, exp.Window):
                parts = {k: v for k, v in node.args.items() if k != "this"}
                over = self._generate(exp.Window(this=exp.Var(this=""), **self._operands(parts)))
            elif not isinstance(node, exp.RespectNulls) and not isinstance(function, exp.AnyValue):
                raise refusal(node)
        return call + (f" filter (where {' and '.join(conditions)})" if conditions else "") + over

    def default(self, node: exp.Expr) -> str:
        """Let sqlglot write the node itself, with its operands corrected."""
        return self._generate(type(node)(**self._operands(node.args)))

    def name(self, identifier: str) -> str:
        """Shorten an alias with a hash, lest the server cut it and confuse it with another."""
        encoded = identifier.encode()
        if len(encoded) <= self.dialect.longest_name:
            return identifier
        start = encoded[: self.dialect.longest_name - 9].decode(errors="ignore")
        return f"{start}_{hashlib.sha256(encoded).hexdigest()[:8]}"

    def _generate(self, node: exp.Expr) -> str:
        text = self._generator.generate(node, copy=False)
        return f" {text}" if isinstance(node, exp.Window) else text

    def _correct(self, node: exp.Expr) -> str:
        if is_native(node):
            arguments = ", ".join(map(self.sql, node.expression.expressions))
            return f"{quote(node.expression.name.lower())}({arguments})"
        core = node
        while isinstance(core, WRAPPERS):
            core = core.this
        if not self.dialect.knows(core):
            raise refusal(core)
        key = core.name.lower() if isinstance(core, exp.Anonymous) else type(core)
        correction = self.dialect.corrections.get(key)
        if isinstance(correction, str):
            return self.add_clauses(core, self._fill_template(correction, core))
        if correction is None or (text := correction(self, core)) is None:
            return self.add_clauses(core, self.default(core))
        if core is not node and id(core) not in self._called:
            raise refusal(node)
        return text

    def _fill_template(self, template: str, node: exp.Expr) -> str:
        """Fill a template. It must use every argument, or one would be silently ignored."""
        given = {name: v for name, v in node.args.items() if isinstance(v, exp.Expr)}
        given |= {str(place): value for place, value in enumerate(node.expressions)}
        if isinstance(node, exp.Anonymous):
            given.pop("this", None)
        parts = list(Formatter().parse(template))
        if set(given) != {field for _, field, _, _ in parts if field}:
            raise refusal(node)
        return "".join(
            text + (self.sql(given[field]) if field else "") for text, field, _, _ in parts
        )

    def _operands(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._operand(child) for name, child in arguments.items()}

    def _operand(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self._operand(item) for item in node]
        if not isinstance(node, exp.Expr):
            return node
        if isinstance(node, exp.Identifier):
            return exp.Identifier(this=self.name(node.name), quoted=True)
        if isinstance(node, exp.Join) and node.method in ("ASOF", "POSITIONAL"):
            raise refusal(f"{node.method.lower()} join", "Use a window function.")
        if isinstance(node, exp.WindowSpec) and node.find(exp.Column):
            raise refusal(node, "Give the frame a constant size.")
        is_condition = isinstance(node.parent, _TAKE_CONDITIONS) or node.arg_key == "on"
        if is_condition and type_of(node) not in ("", "BOOLEAN"):
            return exp.Var(this=self.to(node, "BOOLEAN"))
        is_corrected = type(node) in self.dialect.corrections or type(node) not in STRUCTURE
        if is_corrected or (type_of(node) and not isinstance(node, exp.Query)):
            return exp.Var(this=self.sql(node))
        self.dialect.check(node)
        rebuilt = type(node)(**self._operands(node.args))
        if isinstance(node, exp.Table) and (stored := self._tables.get((node.db, node.name))):
            rebuilt.set("db", None)
            rebuilt.set("this", exp.Var(this=self._under_folded_names(stored)))
        return rebuilt

    def _under_folded_names(self, stored: Stored) -> str:
        if all(name == fold_case(name) for name in stored.columns):
            return stored.sql
        columns = ", ".join(f"{quote(name)} as {quote(fold_case(name))}" for name in stored.columns)
        return f"(select {columns} from {stored.sql} as stored)"
