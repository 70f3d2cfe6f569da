"""Rewrites DuckDB's shorthands for the shape of a query as standard SQL."""

from collections.abc import Mapping

from sqlglot import exp
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.schema_mirror import Stored
from audit_assets.sql.quoting import quote

_AFTER_FILTERING = ("distinct", "order", "limit", "offset")


def standardize(tree: exp.Expr, tables: Mapping[tuple[str, str], Stored]) -> exp.Expr:
    """Rewrite the query with no star, every column qualified, and every name in lower case."""
    for inner in reversed(list(tree.find_all(exp.Subquery))):
        is_bare = not any(value for name, value in inner.args.items() if name != "this")
        if is_bare and isinstance(inner.parent, exp.Subquery):  # doubled parentheses
            inner.replace(inner.this)
    for node in reversed(list(tree.find_all(exp.Values, exp.Table, exp.Unnest))):
        tree = _replace_node(tree, node, _as_select(node))
    for within in list(tree.find_all(exp.WithinGroup)):
        _as_quantile(within)
    for call in list(tree.find_all(exp.Anonymous)):
        if call.name.lower() == "mean" and not isinstance(call.parent, exp.Dot):
            call.replace(exp.Avg(this=call.expressions[0]))
    for select in tree.find_all(exp.Select):
        _inline_windows(select)
        _name_computed_columns(select)
    replaced = [key for select in tree.find_all(exp.Select) for key in _find_replaced_keys(select)]
    schema = MappingSchema(dialect="duckdb")
    for (place, name), stored in tables.items():
        table = exp.table_(name, place, quoted=True)
        schema.add_table(table, dict.fromkeys(map(quote, stored.columns)))
    tree = qualify(tree, dialect="duckdb", schema=schema, validate_qualify_columns=False)
    for key in replaced:
        key.set("table", None)
    for operation in tree.find_all(exp.SetOperation):
        _expand_order_by_all(operation)
    for select in reversed(list(tree.find_all(exp.Select))):
        if any(item.is_star and not item.find(exp.Select) for item in select.expressions):
            raise refusal("select *", "Two of its columns have one name: list the columns.")
        _expand_group_by_all(select)
        _expand_order_by_all(select)
        _expand_aliases(select)
        _rewrite_semi_joins(select)
        _require_a_definite_order(select)
        _expand_positions(select)
        if condition := select.args.get("qualify"):
            outer = _filter_outside(select, condition.pop().this)
            tree, select = _wrap(tree, select, outer), outer
        if (distinct := select.args.get("distinct")) and distinct.args.get("on"):
            tree = _wrap(tree, select, _filter_outside(select, _pop_distinct_on(select)))
    return tree


def _replace_node(tree: exp.Expr, old: exp.Expr, new: exp.Expr) -> exp.Expr:
    if new is not old:
        old.replace(new)
    return new if old is tree else tree


def _wrap(tree: exp.Expr, inner: exp.Select, outer: exp.Select) -> exp.Expr:
    tree = _replace_node(tree, inner, outer)
    outer.set("from_", exp.From(this=inner.subquery(exp.to_identifier("_all", True), copy=False)))
    return tree


def _as_select(node: exp.Expr) -> exp.Expr:
    """Turn `values`, `range()` and `unnest()` after `from` into subqueries."""
    alias = node.args.get("alias")
    query: exp.Query
    if isinstance(node, exp.Values):
        rows = [
            exp.select(*(exp.alias_(value, f"col{i}") for i, value in enumerate(row.expressions)))
            for row in node.expressions
        ]
        query = exp.union(*rows, distinct=False, copy=False) if rows[1:] else rows[0]
        if not isinstance(node.parent, exp.From | exp.Join):
            return query
    elif not isinstance(node.parent, exp.From | exp.Join):
        return node
    elif isinstance(node, exp.Unnest) and len(node.expressions) == 1:
        if node.args.get("offset"):
            raise refusal(node)
        query = exp.select(exp.alias_(exp.Explode(this=node.expressions[0]), "unnest"))
    elif isinstance(node.this, exp.GenerateSeries):
        name = "range" if node.this.args.get("is_end_exclusive") else "generate_series"
        query = exp.select(exp.alias_(exp.Explode(this=node.this), name))
    else:
        return node
    return exp.Subquery(this=query, alias=alias)


def _as_quantile(within: exp.WithinGroup) -> None:
    function, key = within.this, within.expression.expressions[0]
    if isinstance(function, exp.PercentileCont | exp.PercentileDisc) and not key.args.get("desc"):
        within.replace(type(function)(this=key.this, expression=function.this))


def _inline_windows(select: exp.Select) -> None:
    named = {window.name.lower(): window for window in select.args.get("windows") or ()}
    if not named:
        return
    uses = [w for w in select.find_all(exp.Window) if w.parent_select is select and w.alias]
    for window in sorted(uses, key=lambda use: (use.arg_key != "windows", use.index or 0)):
        base = named[window.alias.lower()]
        window.set("alias", None)
        for part in ("order", "spec"):
            if base.args.get(part) and not window.args.get(part):
                window.set(part, base.args[part].copy())
        if partition := base.args.get("partition_by"):
            window.set("partition_by", [key.copy() for key in partition])
    select.set("windows", None)


def _name_computed_columns(select: exp.Select) -> None:
    """Alias them, or sqlglot would call `id::text` id, and `order by id` would sort the text."""
    for place, item in enumerate(list(select.expressions)):
        is_named = isinstance(item, exp.Alias) or isinstance(item.unnest(), exp.Column | exp.Star)
        if not is_named and item.output_name:
            item.replace(exp.alias_(item, f"_col_{place}", quoted=True))


def _find_replaced_keys(select: exp.Select) -> list[exp.Column]:
    """The keys of `order by` and `distinct on` that a star replaces or renames."""
    stars = [item.find(exp.Star) for item in select.expressions if item.is_star]
    changes = [star.args.get(how) or () for star in stars for how in ("replace", "rename")]
    names = {new.alias.lower() for change in changes for new in change}
    order, distinct = select.args.get("order"), select.args.get("distinct")
    keys = [ordered.this for ordered in order.expressions] if order else []
    if distinct and (on := distinct.args.get("on")):
        keys += on.expressions or [on.unnest()]
    return [
        k for k in keys if isinstance(k, exp.Column) and not k.table and k.name.lower() in names
    ]


def _expand_group_by_all(select: exp.Select) -> None:
    values = [item.unalias() for item in select.expressions]
    if (group := select.args.get("group")) and group.args.get("all"):
        keys = [
            value.copy()
            for value in values
            if any(_is_read_from(select, column) for column in value.find_all(exp.Column))
            and not any(n.parent_select is select for n in value.find_all(exp.AggFunc, exp.Window))
        ]
        select.set("group", exp.Group(expressions=keys) if keys else None)


def _is_read_from(select: exp.Select, column: exp.Column) -> bool:
    """False for a column of a subquery's own tables."""
    inner = column.parent_select
    while inner is not None and inner is not select:
        sources = (inner.args.get("from_"), *(inner.args.get("joins") or ()))
        if column.table in ("", *(source.this.alias_or_name for source in sources if source)):
            return False
        inner = inner.parent_select
    return True


def _expand_order_by_all(select: exp.Select | exp.SetOperation) -> None:
    if order := select.args.get("order"):
        first = order.expressions[0]
        if isinstance(first.this, exp.Var) and first.name.upper() == "ALL":
            each = [first.copy() for _ in select.selects]
            for place, ordered in enumerate(each):
                ordered.set("this", _key_of(select, place))
            order.set("expressions", each)


def _key_of(select: exp.Select | exp.SetOperation, place: int) -> exp.Expr:
    """What stands for a column in `order by`, even if another has its name."""
    item = select.selects[place]
    if [other.alias_or_name for other in select.selects].count(item.alias_or_name) == 1:
        return exp.column(item.alias_or_name, quoted=True)
    if isinstance(select, exp.Select) and item.find(exp.Column):
        return item.unalias().copy()
    return exp.Literal.number(place + 1)


def _expand_aliases(select: exp.Select, *, everywhere: bool = False) -> None:
    """Inline a select's own aliases, which standard SQL knows only as keys of `order by`."""
    values = {item.alias_or_name: item.unalias() for item in select.expressions}
    for clause in ("order", "qualify", "having", "distinct"):
        if not (node := select.args.get(clause)):
            continue
        for column in list(node.find_all(exp.Column)):
            is_key = clause == "order" and column.parent.parent is node and not everywhere
            is_ours = column.parent_select is select and not column.table
            if is_ours and column.name in values and not is_key:
                value = values[column.name].copy()
                column.replace(exp.Paren(this=value) if value.is_int else value)  # not a position


def _require_a_definite_order(select: exp.Select) -> None:
    distinct, order = select.args.get("distinct"), select.args.get("order")
    if distinct and order and not distinct.args.get("on"):
        values = [item.unalias() for item in select.expressions]
        for key in (ordered.this for ordered in order.expressions):
            is_alias = isinstance(key, exp.Column) and not key.table
            if not (is_alias or key.is_int or key in values):
                raise refusal(key, "With distinct, order only by what is selected.")
            if not (is_alias or key.is_int):
                key.replace(exp.Literal.number(values.index(key) + 1))


def _expand_positions(select: exp.Select) -> None:
    """Inline `order by 1`, which would be a constant once moved to a window or outer select."""
    distinct, order = select.args.get("distinct"), select.args.get("order")
    on = distinct.args.get("on") if distinct else None
    if on or select.args.get("qualify"):
        keys = [ordered.this for ordered in order.expressions] if order else []
        for key in (*keys, *(on.expressions if on else ())):
            if key.is_int:
                key.replace(select.expressions[int(key.name) - 1].unalias().copy())


def _rewrite_semi_joins(select: exp.Select) -> None:
    joins = list(select.args.get("joins") or ())
    for join in joins:
        if join.kind not in ("SEMI", "ANTI"):
            continue
        if not join.args.get("on") or any(other.side in ("RIGHT", "FULL") for other in joins):
            raise refusal(join, "Write it with `exists`.")
        found = exp.Exists(this=exp.select("1").from_(join.this).where(join.args["on"]))
        join.pop()
        select.where(found if join.kind == "SEMI" else exp.Not(this=found), copy=False)


def _pop_distinct_on(select: exp.Select) -> exp.Expr:
    """Remove `distinct on`, and return the condition that keeps the same rows."""
    _expand_aliases(select, everywhere=True)
    keys, order = select.args["distinct"].pop().args["on"], select.args.get("order")
    place = exp.Window(
        this=exp.RowNumber(),
        partition_by=keys.expressions or [keys],
        order=order.copy() if order else None,
    )
    return exp.EQ(this=place, expression=exp.Literal.number(1))


def _filter_outside(select: exp.Select, condition: exp.Expr) -> exp.Select:
    """Make an outer select, still without its `from`, that filters on a windowed condition."""
    _expand_aliases(select, everywhere=True)
    inner: list[exp.Expr] = []

    def pass_on(value: exp.Expr) -> exp.Column:
        if value not in inner:
            inner.append(value.copy())
        return exp.column(f"_{inner.index(value)}", "_all", quoted=True)

    outer = exp.Select(
        expressions=[
            exp.alias_(pass_on(item.unalias()), item.alias_or_name or "_", quoted=True)
            for item in select.expressions
        ],
        where=exp.Where(this=pass_on(condition)),
    )
    for ordered in select.args["order"].expressions if select.args.get("order") else ():
        ordered.set("this", pass_on(ordered.this))
    if (distinct := select.args.get("distinct")) and (keys := distinct.args.get("on")):
        distinct.set("on", exp.Tuple(expressions=list(map(pass_on, keys.expressions or [keys]))))
    for clause in _AFTER_FILTERING:
        if node := select.args.get(clause):
            outer.set(clause, node.pop())
    select.set("expressions", [exp.alias_(v, f"_{i}", quoted=True) for i, v in enumerate(inner)])
    return outer
