"""Trino's dialect: operators, conditions and numbers, and the list of all that it can translate."""

from typing import ClassVar

from sqlglot import exp
from sqlglot.dialects.trino import Trino as SqlglotTrino

from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.schema_mirror import NULL
from audit_assets.engines.translation.typed import (
    FLOATS,
    INSTANT,
    INTEGERS,
    MOMENTS,
    is_number,
    type_of,
)
from audit_assets.engines.translation.writer import Correction, Dialect, Writer
from audit_assets.engines.trino.dialect import aggregates, text, time
from audit_assets.engines.trino.dialect.types import convert, spelling
from audit_assets.sql.quoting import quote

_SIGNS: dict[type[exp.Expr], str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<=",
    exp.NullSafeEQ: "is not distinct from", exp.NullSafeNEQ: "is distinct from",
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.IntDiv: "/", exp.Mod: "%",
}  # fmt: skip
_MOST_PLACES = 11
"""Up to this power of ten, its product with half of a double is exact."""
_NAN_MAKES_TRUE = {
    "=": "is_nan({0}) and is_nan({1})",
    ">": "is_nan({0}) and not is_nan({1})",
    "<": "is_nan({1}) and not is_nan({0})",
    ">=": "is_nan({0}) and {1} is not null",
    "<=": "is_nan({1}) and {0} is not null",
}
"""To DuckDB, NaN equals itself and exceeds all else. To Trino, it compares as false."""
_LONGEST_SEQUENCE = 10_000
"""Trino makes no longer one, so a range is joined from several."""
_EXPLODED = "exploded"


def _common(nodes: list[exp.Expr]) -> str:
    """The type in which DuckDB compares values; empty if Trino needs no help to do the same."""
    kinds = {type_of(node) for node in nodes} - {NULL, ""}
    if len(kinds) > 1:
        kinds -= {"VARCHAR"}
        if "BOOLEAN" in kinds and len(kinds) > 1:
            return "BIGINT"
    widest = [kind for kind in (INSTANT, "TIMESTAMP", "DOUBLE", "FLOAT") if kind in kinds]
    return widest[0] if widest else kinds.pop() if len(kinds) == 1 else ""


def _alike(w: Writer, *nodes: exp.Expr) -> list[str]:
    kind = _common(list(nodes))
    if not kind and "VARCHAR" in map(type_of, nodes):
        raise refusal(nodes[0].parent or nodes[0], "Write its numbers without quotes.")
    return [w.to(node, kind) if kind and type_of(node) else w.sql(node) for node in nodes]


def _against_query(w: Writer, value: exp.Expr, operator: str, query: exp.Expr) -> str:
    rows = w.default(query.unnest())
    kinds = {type_of(value), type_of(query)}
    if isinstance(value, exp.Tuple):  # Trino would take two nulls in rows for equal
        if not _only_truth_counts(value.parent or value):
            raise refusal(value, "Trino misjudges a null in a row: use `exists` or `not exists`.")
        present = " and ".join(f"{w.sql(part)} is not null" for part in value.expressions)
        return f"{present} and {w.sql(value)} {operator} ({rows})"
    is_float = _common([value, query]) in FLOATS
    if not is_float and (len(kinds) == 1 or all(map(is_number, kinds))):
        return f"{w.sql(value)} {operator} ({rows})"
    if not (kind := _common([value, query])):
        raise refusal(value, "Cast it to the type of the subquery's column.")
    sides = [w.to(value, kind), convert("_item", type_of(query), kind)]
    if is_float:  # by their bits, so that NaN finds itself
        sides = [f"if(is_nan({x}), x'00', to_ieee754_64({x} + 0e0))" for x in sides]
    return f"{sides[0]} {operator} (select {sides[1]} from ({rows}) as _listed (_item))"


def _only_truth_counts(condition: exp.Expr) -> bool:
    """Whether false and null come to the same where it stands."""
    while isinstance(condition.parent, exp.And | exp.Or | exp.Paren):
        condition = condition.parent
    is_branch = isinstance(condition.parent, exp.If) and condition.arg_key == "this"
    return is_branch or isinstance(condition.parent, exp.Where | exp.Having | exp.Join)


def _compare(w: Writer, left: exp.Expr, sign: str, right: exp.Expr) -> str:
    if isinstance(right, exp.Any | exp.All):
        if _common([left, right.this]) in FLOATS:
            raise refusal(right, "Trino would misplace NaN: compare with min() or max().")
        return _against_query(w, left, f"{sign} {right.key}", right.this)
    if isinstance(left, exp.Tuple) or isinstance(right, exp.Tuple):
        raise refusal(left, "Trino fails on a null in a row: compare the columns one by one.")
    if type_of(left).endswith("[]") and not sign.startswith("is"):
        raise refusal(left, "Trino fails on a null in a list: use `is distinct from`.")
    sides = _alike(w, left, right)
    if _common([left, right]) not in FLOATS or sign.startswith("is"):
        return f"{sides[0]} {sign} {sides[1]}"
    if sign == "<>":
        return f"not ({_compare(w, left, '=', right)})"
    return f"({sides[0]} {sign} {sides[1]} or ({_NAN_MAKES_TRUE[sign].format(*sides)}))"


def _between(w: Writer, node: exp.Between) -> str:
    if node.args.get("symmetric"):
        raise refusal(node)
    low, high = node.args["low"], node.args["high"]
    return f"{_compare(w, node.this, '>=', low)} and {_compare(w, node.this, '<=', high)}"


def _in(w: Writer, node: exp.In) -> str:
    if query := node.args.get("query"):
        return _against_query(w, node.this, "in", query)
    if not node.expressions:
        raise refusal(node, "Give it a list in parentheses, or a select.")
    kind = _common([node.this, *node.expressions])
    if kind in FLOATS or kind.endswith("[]") or isinstance(node.this, exp.Tuple):
        return " or ".join(_compare(w, node.this, "=", item) for item in node.expressions)
    value, *listed = _alike(w, node.this, *node.expressions)
    return f"{value} in ({', '.join(listed)})"


def _is(w: Writer, node: exp.Is) -> str:
    if isinstance(node.expression, exp.Null):
        text = f"{w.sql(node.this)} is null"
    else:
        text = f"{w.to(node.this, 'BOOLEAN')} is not distinct from {w.sql(node.expression)}"
    return f"not ({text})" if node.args.get("negate") else text


def _arithmetic(w: Writer, node: exp.Binary) -> str:
    sides, kind = (node.this, node.expression), type_of(node)
    if {kind, *map(type_of, sides)} & {*MOMENTS, "TIME", "INTERVAL"}:
        if not isinstance(node, exp.Add | exp.Sub):
            raise refusal(node)
        return time.shifted(w, node)
    if kind == "HUGEINT" and isinstance(node, exp.IntDiv):  # held as decimals, which would round
        left, right = (w.to(side, kind) for side in sides)
        return f"({left} - {left} % {right}) / {right}"
    if kind in FLOATS and isinstance(node, exp.IntDiv):  # unlike /, it rejects a zero
        left, right = (w.to(side, kind) for side in sides)
        return f"{left} / if({right} = 0 and {left} is not null, fail('Division by zero'), {right})"
    is_exact = kind.startswith("DECIMAL")
    operands = (w.sql(s) if is_exact and is_number(type_of(s)) else w.to(s, kind) for s in sides)
    return f" {_SIGNS[type(node)]} ".join(operands)


def _bitwise_and(w: Writer, node: exp.BitwiseAnd) -> str:
    if type_of(node) not in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT"):
        raise refusal(node, "Cast both sides to BIGINT.")
    return f"bitwise_and({w.to(node.this, 'BIGINT')}, {w.to(node.expression, 'BIGINT')})"


def _case(w: Writer, node: exp.Case | exp.If) -> str:
    is_case, kind = isinstance(node, exp.Case), type_of(node)
    branches = []
    for branch in node.args["ifs"] if is_case else [node]:
        if is_case and node.this:
            condition = _compare(w, node.this, "=", branch.this)
        else:
            condition = w.to(branch.this, "BOOLEAN")
        branches.append(f"when {condition} then {w.to(branch.args['true'], kind)}")
    if otherwise := node.args.get("default" if is_case else "false"):
        branches.append(f"else {w.to(otherwise, kind)}")
    return f"(case {' '.join(branches)} end)"


def _operands(w: Writer, node: exp.Expr) -> list[str]:
    return [w.to(value, type_of(node)) for value in (node.this, *node.expressions)]


def _extreme(w: Writer, node: exp.Greatest | exp.Least) -> str:
    """Trino's is null if any value is. An array sorts NaN last, as DuckDB does."""
    values = f"filter(array[{', '.join(_operands(w, node))}], _item -> _item is not null)"
    return f"element_at(array_sort({values}), {-1 if isinstance(node, exp.Greatest) else 1})"


def _cast(w: Writer, node: exp.Cast) -> str:
    if type_of(node) in INTEGERS and type_of(node).startswith("U"):
        raise refusal(node, "Trino has no unsigned integers: cast to INTEGER or BIGINT.")
    if not isinstance(node, exp.TryCast):
        return w.to(node.this, type_of(node))
    if isinstance(node.this, exp.Column | exp.Literal | exp.Null):
        return f"try({w.to(node.this, type_of(node))})"
    # The value's own errors are not the cast's, and must not be swallowed.
    converted = convert("_tried", type_of(node.this), type_of(node))
    return f"transform(array[{w.sql(node.this)}], _tried -> try({converted}))[1]"


def _number(w: Writer, node: exp.Literal) -> str | None:
    if not node.is_string and type_of(node).endswith("HUGEINT"):
        return f"decimal '{node.name}'"
    return f"double '{node.name}'" if type_of(node) == "DOUBLE" else None


def _rounded(w: Writer, node: exp.Round | exp.Trunc | exp.Floor | exp.Ceil) -> str:
    kind, places = type_of(node.this), node.args.get("decimals")
    value = w.sql(node.this) if is_number(kind) else w.to(node.this, "DOUBLE")
    if places and isinstance(node, exp.Trunc) and not kind.startswith("DECIMAL"):
        raise refusal(node, "Cast it to a DECIMAL first.")
    if isinstance(node, exp.Trunc) and kind in INTEGERS:
        return value
    if places and isinstance(node, exp.Round) and kind in FLOATS:
        if not places.is_int or abs(digits := int(places.to_py())) > _MOST_PLACES:
            advice = f"Round to a constant of at most {_MOST_PLACES} places, or cast to a DECIMAL."
            raise refusal(node, advice)
        exact = f"transform(array[{w.to(node.this, 'DOUBLE')}], _x -> {_to_places(digits)})[1]"
        return convert(exact, "DOUBLE", kind)
    name = "truncate" if isinstance(node, exp.Trunc) else node.key
    return f"{name}({value}, {w.to(places, 'INTEGER')})" if places else f"{name}({value})"


def _to_places(digits: int) -> str:
    """DuckDB rounds a double's exact value, and 51.665 is a little less than it reads.

    Scaling can round it up to a half. Dekker's split of `_x` gives what the product lost.
    """
    scale = f"1e{abs(digits)}"
    if digits <= 0:
        return f"round(_x / {scale}) * {scale}"
    scaled, spread = f"(_x * {scale})", "(_x * 134217729e0)"
    high = f"({spread} - ({spread} - _x))"
    lost = f"(({high} * {scale} - {scaled}) + (_x - {high}) * {scale})"
    is_below_half = f"abs({scaled} - truncate({scaled})) = 5e-1 and {lost} * sign(_x) < 0"
    return f"if({is_below_half}, truncate({scaled}) / {scale}, round(_x, {digits}))"


def _on_doubles(name: str) -> Correction:
    def correction(w: Writer, node: exp.Expr) -> str:
        values = node.expressions or node.iter_expressions()
        return f"{name}({', '.join(w.to(value, 'DOUBLE') for value in values)})"

    return correction


def _logarithm(w: Writer, node: exp.Log) -> str:
    base = node.this.name if node.expression else "10"
    if base not in ("2", "10"):
        return f"log({w.to(node.this, 'DOUBLE')}, {w.to(node.expression, 'DOUBLE')})"
    return f"log{base}({w.to(node.expression or node.this, 'DOUBLE')})"


def _series(w: Writer, node: exp.GenerateSeries) -> str:
    start, end, step = node.args["start"], node.args["end"], node.args.get("step")
    if type_of(node) == "TIMESTAMP[]":
        return time.series(w, node)
    if type_of(node) != "BIGINT[]" or (step and not isinstance(step, exp.Literal)):
        raise refusal(node, "Count upwards in whole numbers, and add those to a date.")
    first, last = w.to(start, "BIGINT"), w.to(end, "BIGINT")
    last = f"{last} - 1" if node.args.get("is_end_exclusive") else last
    stride = w.to(step, "BIGINT") if step else "1"
    block = f"{_LONGEST_SEQUENCE} * {stride}"
    each = f"sequence(_first, least(_first + {block} - 1, _ends[2]), {stride})"
    numbers = f"flatten(transform(sequence(_ends[1], _ends[2], {block}), _first -> {each}))"
    whole = f"if(_ends[1] <= _ends[2], {numbers}, array[])"
    return f"transform(array[array[{first}, {last}]], _ends -> {whole})[1]"


def _select(w: Writer, node: exp.Select) -> str | None:
    """Trino unnests in `from` only."""
    found = [item.unalias() for item in node.expressions if isinstance(item.unalias(), exp.Explode)]
    if len(found) != 1 or node.args.get("group") or node.find(exp.AggFunc, exp.Window):
        return None
    found[0].meta[_EXPLODED] = True
    source = exp.Var(this=f"unnest({w.sql(found[0].this)}) as _unnested (_item)")
    if node.args.get("from_"):
        node.append("joins", exp.Join(this=source, kind="CROSS"))
    else:
        node.set("from_", exp.From(this=source))
    return None


def _unnested(w: Writer, node: exp.Explode) -> str:
    if not node.meta.get(_EXPLODED):
        raise refusal(node, "Unnest one list in a subquery of its own.")
    return "_unnested._item"


def _named_query(w: Writer, node: exp.CTE) -> str:
    is_recursive = node.parent is not None and node.parent.args.get("recursive")
    if is_recursive and any(table.name == node.alias for table in node.find_all(exp.Table)):
        raise refusal("with recursive", "Trino unrolls a recursion, to a depth of ten.")
    uses = [t for t in node.root().find_all(exp.Table) if t.name == node.alias and not t.db]
    if node.find(exp.Rand) and len(uses) > 1:
        raise refusal("random()", "Trino runs a `with` anew for each use: give it its own model.")
    names = ", ".join(map(quote, node.alias_column_names))
    return f"{quote(node.alias)}{f' ({names})' if names else ''} as ({w.sql(node.this)})"


def _element(w: Writer, node: exp.Bracket) -> str:
    if not type_of(node.this).endswith("[]") or type_of(node.expressions[0]) not in INTEGERS:
        raise refusal(node, "Use substring() for a part of a text.")
    offset = 1 - (node.args.get("offset") or 0) - node.args.get("source_offset", 0)
    return f"element_at({w.sql(node.this)}, nullif({w.sql(node.expressions[0])} + {offset}, 0))"


class VerbatimTrino(SqlglotTrino):
    """sqlglot's Trino, less its own rewriting of selects, which is done here."""

    class Generator(SqlglotTrino.Generator):  # type: ignore[misc,valid-type]
        TRANSFORMS: ClassVar = {
            node: transform
            for node, transform in SqlglotTrino.Generator.TRANSFORMS.items()
            if node is not exp.Select
        }


class TrinoDialect(Dialect):
    name = VerbatimTrino.__name__.lower()
    plain = frozenset({exp.Grouping})
    corrections: ClassVar[dict[type[exp.Expr] | str, Correction]] = {  # type: ignore[misc]
        **aggregates.CORRECTIONS,
        **text.CORRECTIONS,
        **time.CORRECTIONS,
        **dict.fromkeys(
            (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ),
            lambda w, node: _compare(w, node.this, _SIGNS[type(node)], node.expression),
        ),
        **dict.fromkeys((exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod), _arithmetic),
        **dict.fromkeys((exp.Case, exp.If), _case),
        **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
        **dict.fromkeys((exp.Greatest, exp.Least), _extreme),
        **dict.fromkeys((exp.Round, exp.Trunc, exp.Floor, exp.Ceil), _rounded),
        exp.BitwiseAnd: _bitwise_and,
        exp.Between: _between,
        exp.In: _in,
        exp.Is: _is,
        exp.Literal: _number,
        exp.Coalesce: lambda w, node: f"coalesce({', '.join(_operands(w, node))}, null)",
        exp.Nullif: lambda w, node: (
            f"if({_compare(w, node.this, '=', node.expression)}, null, {w.sql(node.this)})"
        ),
        exp.Neg: "- {this}",
        exp.Abs: "abs({this})",
        exp.Sign: "if(is_nan({this}), 0, sign({this}))",
        exp.Pi: "pi()",
        exp.Rand: "random()",
        exp.Log: _logarithm,
        exp.Ln: _on_doubles("ln"),
        exp.Exp: _on_doubles("exp"),
        exp.Sqrt: _on_doubles("sqrt"),
        exp.Pow: _on_doubles("power"),
        exp.Sin: _on_doubles("sin"),
        exp.Cos: _on_doubles("cos"),
        exp.Asin: _on_doubles("asin"),
        exp.Acos: _on_doubles("acos"),
        exp.Atan2: _on_doubles("atan2"),
        exp.Radians: _on_doubles("radians"),
        exp.IsNan: _on_doubles("is_nan"),
        exp.IsInf: _on_doubles("is_infinite"),
        "isfinite": _on_doubles("is_finite"),
        exp.Array: lambda w, node: (
            f"array[{', '.join(w.to(item, type_of(node)[:-2]) for item in node.expressions)}]"
        ),
        exp.Bracket: _element,
        exp.GenerateSeries: _series,
        exp.Explode: _unnested,
        exp.Select: _select,
        exp.CTE: _named_query,
    }

    def spelling(self, kind: str) -> str:
        return spelling(kind)

    def stored_as(self, kind: str) -> str:
        if kind.startswith("ENUM("):
            return "VARCHAR"
        return "TIMESTAMP" if kind.startswith("TIMESTAMP_") else super().stored_as(kind)

    def vet(self, node: exp.Expr) -> None:
        if isinstance(node, exp.Limit | exp.Offset) and not node.expression.is_int:
            raise refusal(node, "Give it a whole number.")
        if isinstance(node, exp.Rollup | exp.Cube | exp.GroupingSets):
            for part in node.walk():
                if type_of(part) and not isinstance(part, exp.Column | exp.Paren):
                    raise refusal(node, "Group by columns: compute them in a subquery first.")

    def cast(self, text: str, has: str, wanted: str) -> str:
        return convert(text, has, wanted)

    def settled(self, node: exp.Expr, text: str) -> str:
        # Planning takes longer than most queries, and grows with each cast.
        is_exact = isinstance(node, exp.Cast | exp.Count | exp.Case | exp.Coalesce)
        if is_exact or type_of(node) in ("VARCHAR", INSTANT):
            return text
        return super().settled(node, text)
