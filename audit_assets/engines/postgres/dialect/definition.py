"""PostgreSQL's dialect: its operators, conditions and arithmetic, made to act as DuckDB's."""

from collections.abc import Sequence

from sqlglot import exp

from audit_assets.engines.postgres.dialect import aggregates, text, time, types
from audit_assets.engines.postgres.dialect.types import half_away, in_byte_order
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
from audit_assets.sql.quoting import literal

_INFINITY, _NAN = (f"cast('{name}' as double precision)" for name in ("Infinity", "NaN"))
_WIDEST_FIRST = (INSTANT, "TIMESTAMP", "DATE", "HUGEINT", "BIGINT", "INTEGER", "SMALLINT")
_SIGNS = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "is not distinct from",
    exp.NullSafeNEQ: "is distinct from",
    exp.Add: "+",
    exp.DateAdd: "+",
    exp.Sub: "-",
    exp.Mul: "*",
}


def _literal(w: Writer, node: exp.Literal) -> str:
    if node.is_string:
        return in_byte_order(literal(node.name))
    digits = node.name.replace("_", "")
    return f"cast({digits} as double precision)" if type_of(node) == "DOUBLE" else digits


def _alike(w: Writer, values: Sequence[exp.Expr]) -> list[str]:
    """Values that are to be compared, with the casts that only DuckDB would make by itself."""
    if isinstance(values[0], exp.Tuple):  # DuckDB takes two nulls in rows for equal
        raise refusal(values[0].parent or values[0], "Compare the columns one by one.")
    kinds = [kind for kind in map(type_of, values) if kind not in ("", NULL)]
    firm = [kind for kind in kinds if kind != "VARCHAR"] or kinds or ["INTEGER"]
    common = next((kind for kind in ("DOUBLE", "FLOAT") if kind in firm), "")
    widest = next((kind for kind in _WIDEST_FIRST if kind in firm), firm[0])
    is_mixed = len(set(firm)) > 1 and not set(firm) <= set(_WIDEST_FIRST)
    if "VARCHAR" in kinds and is_mixed and not common:
        raise refusal(values[0].parent or values[0], "Write its numbers without quotes.")
    written = []
    for value in values:
        kind = type_of(value)
        if kind in ("VARCHAR", NULL):
            kind = widest
        elif kind == "BOOLEAN" and any(map(is_number, firm)):
            kind = "INTEGER"
        written.append(w.to(value, common or kind) if kind else w.sql(value))
    return written


def _require_comparable(node: exp.Expr, query: exp.Expr) -> None:
    """Each column of the subquery must be compared in the type that DuckDB would choose."""
    pairs = [(node.this, query)]
    if isinstance(node.this, exp.Tuple) and isinstance(query, exp.Query):
        pairs = list(zip(node.this.expressions, query.selects, strict=False))
    for pair in pairs:
        kinds = {type_of(side.unalias()) for side in pair} - {""}
        if kinds & {"VARCHAR", "BOOLEAN", "FLOAT", NULL} and len(kinds) > 1:
            raise refusal(node, "Cast one side to the type of the other.")


def _compared(w: Writer, node: exp.Binary) -> str:
    if isinstance(node.expression, exp.Any | exp.All):
        _require_comparable(node, node.expression.this)
    left, right = _alike(w, (node.this, node.expression))
    return f"{left} {_SIGNS[type(node)]} {right}"


def _is(w: Writer, node: exp.Is) -> str | None:
    if isinstance(node.expression, exp.Boolean) and type_of(node.this) != "BOOLEAN":
        raise refusal(node, "Cast the value to boolean.")
    return None


def _between(w: Writer, node: exp.Between) -> str:
    if node.args.get("symmetric"):
        raise refusal(node)
    return "{} between {} and {}".format(
        *_alike(w, [node.args[k] for k in ("this", "low", "high")])
    )


def _among(w: Writer, node: exp.In) -> str:
    if query := node.args.get("query"):
        _require_comparable(node, query)
        return f"{w.sql(node.this)} in {w.sql(query)}"
    if not node.expressions:
        raise refusal(node, "List the values in parentheses.")
    value, *choices = _alike(w, (node.this, *node.expressions))
    return f"{value} in ({', '.join(choices)})"


def _case(w: Writer, node: exp.Case | exp.If) -> str:
    kind, subject = type_of(node), node.this if isinstance(node, exp.Case) else None
    branches = []
    for branch in node.args.get("ifs") or [node]:
        if subject is None:
            condition = w.to(branch.this, "BOOLEAN")
        else:
            condition = " = ".join(_alike(w, (subject, branch.this)))
        branches.append(f"when {condition} then {w.to(branch.args['true'], kind)}")
    if otherwise := node.args.get("default") or node.args.get("false"):
        branches.append(f"else {w.to(otherwise, kind)}")
    return f"case {' '.join(branches)} end"


def _one_of(w: Writer, node: exp.Expr) -> str:
    values = ", ".join(w.to(value, type_of(node)) for value in (node.this, *node.expressions))
    return f"{node.key}({values})"


def _unless_equal(w: Writer, node: exp.Nullif) -> str:
    is_equal = " = ".join(_alike(w, (node.this, node.expression)))
    return f"case when {is_equal} then null else {w.to(node.this, type_of(node))} end"


def _date(w: Writer, node: exp.Date) -> str:
    if len(list(node.iter_expressions())) > 1:
        raise refusal(node)
    return w.to(node.this, "DATE")


def _require_an_equality(node: exp.Join) -> None:
    condition = node.args.get("on")
    if node.side == "FULL" and condition:
        condition = condition.unnest()
        terms = condition.flatten() if isinstance(condition, exp.And) else [condition]
        if not any(isinstance(term, exp.EQ | exp.Boolean) for term in terms):
            raise refusal(condition, "A full join needs an equality among its conditions.")


def _arithmetic(w: Writer, node: exp.Binary) -> str:
    kind, sides = type_of(node), (node.this, node.expression)
    kinds = set(map(type_of, sides))
    if kind == NULL or NULL in kinds:
        return "null"
    if kinds <= MOMENTS:
        common = next(each for each in (INSTANT, "TIMESTAMP", "DATE") if each in kinds)
        end, start = (w.to(side, common) for side in sides)
        is_instant = common == INSTANT
        return time.between_instants(end, start) if is_instant else f"{end} - {start}"
    if is_number(kind):
        left, right = (w.to(s, kind) if _is_widened(s, kind) else w.sql(s) for s in sides)
    elif kind == "INTERVAL" and not kinds <= {"INTERVAL", *INTEGERS}:
        raise refusal(node, "Multiply an interval by a whole number.")
    else:
        left, right = (w.to(s, "INTEGER") if type_of(s) in INTEGERS else w.sql(s) for s in sides)
    return f"{left} {_SIGNS[type(node)]} {right}"


def _is_widened(operand: exp.Expr, kind: str) -> bool:
    return not kind.startswith("DECIMAL") or not type_of(operand).startswith("DECIMAL")


def _divided(w: Writer, node: exp.Div | exp.IntDiv) -> str:
    kind = type_of(node)
    if kind == NULL:
        return "null"
    if not is_number(kind):
        raise refusal(node, "Divide its seconds, from epoch().")
    left, right = w.to(node.this, kind), w.to(node.expression, kind)
    if kind in INTEGERS:
        return f"div({left}, {right})" if "HUGE" in kind else f"{left} / {right}"
    never_zero = isinstance(node.expression, exp.Literal) and float(node.expression.name)
    if never_zero or isinstance(node, exp.IntDiv):  # of which DuckDB too rejects a zero
        return f"{left} / {right}"
    endless = f"{left} * cast(replace(cast({right} as text), '0', 'Infinity') as double precision)"
    return f"case when {right} = 0 then {endless} else {left} / nullif({right}, 0) end"


def _remainder(w: Writer, node: exp.Mod) -> str:
    if type_of(node) in FLOATS:
        raise refusal(node, "Cast both sides to an integer or a decimal.")
    return f"{w.sql(node.this)} % {w.sql(node.expression)}"


def _rounded(w: Writer, node: exp.Round | exp.Trunc) -> str:
    places, value = node.args.get("decimals"), w.sql(node.this)
    digits = w.to(places, "INTEGER") if places else "0"
    if type_of(node.this) not in FLOATS:
        return f"{node.key}(cast({value} as numeric), {digits})"
    value, scale = w.to(node.this, "DOUBLE"), f"power(cast(10 as double precision), abs({digits}))"
    if places is None:
        return half_away(value) if isinstance(node, exp.Round) else f"trunc({value})"
    if isinstance(node, exp.Round):
        # DuckDB rounds the double's exact value, and 51.665 is a little less than it reads.
        exact = f"cast(to_char(abs({value}), '9.{'9' * 40}EEEE') as numeric)"
        return (
            f"case when {value} <> 0 and abs({value}) < {_INFINITY} "
            f"then sign({value}) * cast(round({exact}, {digits}) as double precision) "
            f"when {digits} is not null then {value} end"
        )
    finer, coarser = f"trunc({value} * {scale})", f"trunc({value} / {scale})"
    if isinstance(places, exp.Literal):
        return f"{finer} / {scale}"
    return f"case when {digits} < 0 then {coarser} * {scale} else {finer} / {scale} end"


def _logarithm(w: Writer, node: exp.Ln | exp.Log) -> str:
    def of(function: str, argument: exp.Expr) -> str:
        value = w.to(argument, "DOUBLE")
        outside = f"when {value} = 0 then -{_INFINITY} when {value} < 0 then {_NAN}"
        return f"case when {value} > 0 then {function}({value}) {outside} end"

    if node.expression:
        return f"{of('log', node.expression)} / {of('log', node.this)}"
    return of("ln" if isinstance(node, exp.Ln) else "log", node.this)


def _root(w: Writer, node: exp.Sqrt) -> str:
    value = w.to(node.this, "DOUBLE")
    return f"case when {value} < 0 then {_NAN} else sqrt(abs({value})) end"


def _series(w: Writer, node: exp.Explode) -> str:
    values = node.this
    if isinstance(values, exp.Array):
        return f"unnest(array[{', '.join(w.to(v, type_of(node)) for v in values.expressions)}])"
    if not isinstance(values, exp.GenerateSeries):
        raise refusal(node, "Unnest a written list, or a range.")
    start, end, step = (values.args.get(name) for name in ("start", "end", "step"))
    first, last = (w.to(bound, type_of(node)) if bound else "0" for bound in (start, end))
    series = f"generate_series({first}, {last}, {w.sql(step) if step else 1}) as n"
    where = f" where n <> {last}" if values.args.get("is_end_exclusive") else ""
    return f"unnest(array(select n from {series}{where}))"


def _cast(w: Writer, node: exp.Cast) -> str:
    if (nearest := types.stored_as(type_of(node))) != type_of(node):
        raise refusal(node, f"Cast to {nearest}.")
    if isinstance(node, exp.TryCast):
        return types.tried(w.sql(node.this), type_of(node.this), type_of(node))
    return w.to(node.this, type_of(node))


def _of_doubles(template: str) -> Correction:
    def correction(w: Writer, node: exp.Expr) -> str:
        return template.format(*(w.to(value, "DOUBLE") for value in node.iter_expressions()))

    return correction


_CORRECTIONS: dict[type[exp.Expr] | str, Correction] = {
    exp.Literal: _literal,
    **{kind: _compared for kind in _SIGNS if issubclass(kind, exp.Predicate)},
    **{kind: _arithmetic for kind in _SIGNS if not issubclass(kind, exp.Predicate)},
    exp.Is: _is,
    exp.Between: _between,
    exp.In: _among,
    exp.Case: _case,
    exp.If: _case,
    exp.Coalesce: _one_of,
    exp.Greatest: _one_of,
    exp.Least: _one_of,
    exp.Nullif: _unless_equal,
    exp.Date: _date,
    exp.BitwiseAnd: "{this} & {expression}",
    exp.BitwiseOr: "{this} | {expression}",
    exp.Cast: _cast,
    exp.TryCast: _cast,
    exp.Neg: "- {this}",
    exp.Div: _divided,
    exp.IntDiv: _divided,
    exp.Mod: _remainder,
    exp.Round: _rounded,
    exp.Trunc: _rounded,
    exp.Floor: "floor({this})",
    exp.Ceil: "ceil({this})",
    exp.Abs: "abs({this})",
    exp.Sign: "sign({this})",
    exp.Ln: _logarithm,
    exp.Log: _logarithm,
    exp.Sqrt: _root,
    exp.Pow: _of_doubles("power({}, {})"),
    exp.Exp: _of_doubles("exp({})"),
    exp.Sin: _of_doubles("sin({})"),
    exp.Cos: _of_doubles("cos({})"),
    exp.Asin: _of_doubles("asin({})"),
    exp.Acos: _of_doubles("acos({})"),
    exp.Atan2: _of_doubles("atan2({}, {})"),
    exp.Radians: _of_doubles("radians({})"),
    exp.IsNan: _of_doubles(f"({{}} = {_NAN})"),
    exp.IsInf: _of_doubles(f"(abs({{}}) = {_INFINITY})"),
    "isfinite": _of_doubles(f"(abs({{}}) < {_INFINITY})"),
    exp.Pi: "pi()",
    exp.Rand: "random()",
    exp.Uuid: "gen_random_uuid()",
    exp.Explode: _series,
}


class PostgresDialect(Dialect):
    name = "postgres"
    longest_name = 63
    system_columns = frozenset({"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})
    plain = frozenset({exp.Grouping})
    corrections = _CORRECTIONS | text.CORRECTIONS | time.CORRECTIONS | aggregates.CORRECTIONS

    def spelling(self, kind: str) -> str:
        return types.spelling(kind)

    def stored_as(self, kind: str) -> str:
        return types.stored_as(kind)

    def vet(self, node: exp.Expr) -> None:
        if isinstance(node, exp.Join):
            _require_an_equality(node)

    def cast(self, text: str, has: str, wanted: str) -> str:
        return types.converted(text, has, wanted)

    def settled(self, node: exp.Expr, text: str) -> str:
        if type_of(node) == "BOOLEAN":
            return f"({text})"
        text = super().settled(node, text)
        return in_byte_order(text) if type_of(node) == "VARCHAR" else text
