"""Rules as SQL. A probe is a condition on one row, or a query that gives the offending rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from audit_assets.checks.catalog import get_check_name
from audit_assets.checks.fingerprints import fingerprint, format_for_hash
from audit_assets.checks.non_finite import (
    FLOATS,
    join_conditions,
    match_non_finite,
    match_non_finite_arithmetic,
    match_non_finite_columns,
)
from audit_assets.engines.base import Engine
from audit_assets.project.model import rules
from audit_assets.project.model.tables import Model, Source, Table
from audit_assets.project.templating.templates import list_snippets
from audit_assets.sql.analysis import analyze, analyze_snippet
from audit_assets.sql.quoting import (
    literal,
    literals,
    quote,
    quote_all,
    same_key,
    subquery,
)
from audit_assets.state.ledger import Watermark

_HAS_NON_FINITE_TOTAL = join_conditions(
    f"{side} in ('nan', '-nan', 'inf', '-inf')" for side in ("this_table", "other_table")
)


@dataclass(frozen=True)
class Subject:
    """A table as it would be if its candidate were published."""

    table: Table
    relation: str
    columns: Mapping[str, str]
    rows: int
    new_rows: str | None
    """The rows that the published table lacks. None if any row may be new."""
    is_unchanged: bool
    is_connected: bool
    replaced_by: tuple[str, ...]
    """Published rows that share these columns with a new row are gone."""
    render: Callable[[str, str, bool], str]
    """Renders a template, given the SQL that stands for this table in it, and whether `changes()`
    is what this build consumed or else every row."""
    relation_of: Callable[[str], str | None]
    """Another table; None if it is not connected."""
    watermark_of: Callable[[str], Watermark]
    timezone: str
    """It decides what day or hour an instant has."""
    render_advice: Callable[[str, Sequence[str]], str]
    """Renders a rule's advice, given the offending values."""
    last_read: Mapping[str, Watermark]
    """The versions of other tables from which `narrow` follows their changes."""
    narrow: Callable[[rules.Rule], Sequence["Subject"]]
    """Gives the touched rows on which a `by_key` rule must hold, or none if that proves nothing."""
    count_outside_writes: Callable[[rules.Rule], int]
    """Grows when another program is found to have written to a table that the rule reads."""


@dataclass(frozen=True)
class Probe:
    check: str
    rule: rules.Rule
    fingerprint: str
    """Equal fingerprints give equal findings on equal rows. Empty if nothing can promise that."""
    where: str = "true"
    condition: str | None = None
    """True of an offending row."""
    query: str | None = None
    """Selects what offends in the whole table."""
    query_on_new: str | None = None
    """Selects what offends and involves a new row."""
    looks_beyond_its_row: bool = False
    shows: tuple[str, ...] = ()
    """The columns that explain a failure."""
    exempt: str = ""
    non_finite: str = ""
    """True of those offenders that have NaN or an infinite value."""
    earlier_fingerprint: str = ""
    """For a `by_key` rule: its fingerprint on the subject's `last_read` versions."""

    def offenders(self, subject: Subject, *, only_new: bool) -> str:
        if self.condition is None:
            query = self.query_on_new if only_new else self.query
            assert query is not None
            return query
        rows = subject.new_rows if only_new else subject.relation
        return f"select * from {rows} as audited where {self.where} and {self.condition}"

    @property
    def can_check_new_rows_alone(self) -> bool:
        has_query = self.condition is not None or self.query_on_new is not None
        return has_query and not self.looks_beyond_its_row


def build_grain_probes(subject: Subject) -> list[Probe]:
    """Build the two halves of `unique`: no key is missing, and none is repeated."""
    table = subject.table
    if not table.grain:
        return []
    keys = list(table.grain)
    if isinstance(table, Model) and table.materialized == "incremental":
        # Rows are replaced by these columns, and a null would never match its own replacement.
        keys += [*table.unique_key, *([table.partition_by] if table.partition_by else [])]
    keys = list(dict.fromkeys(keys))
    types = {name.lower(): kind for name, kind in subject.columns.items()}
    missing = " or ".join(_is_blank(key, types.get(key.lower(), "")) for key in keys)
    present = rules.Rule(
        "key_is_present",
        rules.Expression(missing),
        table.origin,
        description=f"{', '.join(keys)} is never null or blank",
    )
    unique = rules.Rule("key_is_unique", rules.Unique(table.grain), table.origin)
    whole, on_new = _select_repeats(subject, table.grain, "true")
    # An infinite time is a usual bound of a period, and so may be part of a key.
    floats = {name: kind for name, kind in subject.columns.items() if kind in FLOATS}
    non_finite = join_conditions(match_non_finite_columns(keys, floats))
    missing += f" or {non_finite}" if non_finite else ""
    return [
        Probe(
            "unique",
            present,
            fingerprint(missing),
            condition=f"({missing})",
            shows=tuple(keys),
            non_finite=non_finite,
        ),
        Probe("unique", unique, fingerprint(table.grain), query=whole, query_on_new=on_new),
    ]


def _is_blank(column: str, data_type: str) -> str:
    if data_type != "VARCHAR":
        return f"{quote(column)} is null"
    name = quote(column)
    # Comparing first spares nearly every row the trim.
    is_blank = f"coalesce(trim({name}, ' \t\r\n\u00a0') = '', true)"
    return f"case when {name} >= '!' and {name} < '~' then false else {is_blank} end"


def build_rule_probe(
    engine: Engine, subject: Subject, rule: rules.Rule, is_waived: bool, proven: str
) -> Probe:
    """Write the rule as SQL. `proven` is the fingerprint with which it last passed, if it did."""
    if isinstance(found_in_build := rule.test, rules.FoundInBuild):
        select = found_in_build.select or "select 1 as one where false"
        return Probe(get_check_name(rule), rule, found_in_build.version, query=select)
    # Scratch tables change their names from run to run, so they stay out of the fingerprint.
    texts = [subject.render(template, "this", False) for template in list_snippets(rule)]
    analyses = list(map(analyze_snippet, texts))
    limits = (rule.severity, rule.error_if, rule.warn_if, rule.store_failures, is_waived)
    definition = fingerprint(rule.test, "\n".join(texts), limits, subject.timezone)
    if rule.new_files_only:
        definition = fingerprint(definition, "new files")
    non_finite = _match_non_finite(engine, subject, rule)
    if non_finite and not _tolerates_by_delivery(subject.table, rule):
        # What passed before these values were looked for is audited again.
        definition = fingerprint(definition, "finite")
    can_change_alone = any(
        a.find_outside_read(["this", *rule.reads]) or a.find_volatility() for a in analyses
    )

    def fingerprint_on(watermark_of: Callable[[str], Watermark | None]) -> str:
        others = (key for key in rule.reads if key != subject.table.key)
        versions = [format_for_hash(watermark_of(key)) for key in others]
        return "" if can_change_alone else definition + fingerprint(versions)

    def render(template: str, this: str = subject.relation) -> str:
        return subject.render(template, this, proven.startswith(definition))

    where = f"coalesce((\n{render(rule.where)}\n), false)" if rule.where else "true"
    condition = query = query_on_new = None
    exempt = ""
    shows: tuple[str, ...] = ()
    match rule.test:
        case rules.NotNull(column):
            condition, shows = f"{quote(column)} is null", (column,)
        case rules.AcceptedValues(column, values, allow_null):
            if subject.columns.get(column) == "VARCHAR":
                values = tuple(v if isinstance(v, str) else literal(v).strip("()") for v in values)
            holds = f"{quote(column)} in ({literals(values)})"
            condition, shows = _violates(holds, allow_null), (column,)
        case rules.AcceptedRange(column) as test:
            condition, shows = _violates(_in_range(test), test.allow_null), (column,)
        case rules.Expression(expression, allow_null):
            holds = render(expression)
            condition = _violates(f"\n{holds}\n", allow_null)
            named = analyze_snippet(holds).columns
            shows = tuple(name for name in subject.columns if name.lower() in named)
        case rules.Unique(columns):
            query, query_on_new = _select_repeats(subject, columns, where, non_finite)
        case rules.Relationship(column, to) as test:
            shows = (column,)
            parent = subject.relation if to == subject.table.key else subject.relation_of(to)
            if parent is None:
                exempt = f"{to} is not connected."
            else:
                query = select_orphans(test, subject.relation, parent, where, non_finite)
                if subject.new_rows is not None and to != subject.table.key:
                    query_on_new = select_orphans(test, subject.new_rows, parent, where, non_finite)
        case rules.Reconciles(to, measures):
            other = subject.relation_of(to)
            if other is None:
                exempt = f"{to} is not connected."
            else:
                here = f"(select * from {subject.relation} as audited where {where})"
                query = _select_disagreements(measures, here, other, render)
        case rules.SqlCheck(sql) if rule.new_files_only:
            query = f"select * from {subquery(render(sql, _select_unloaded(subject)))} as found"
        case rules.SqlCheck(sql):
            rows = f"(select * from {subject.relation} as audited where {where})"
            found = subquery(render(sql, rows) if rule.where else render(sql))
            query = f"select * from {found} as found"
    if condition and non_finite:
        condition = f"({condition} or {non_finite})"
    return Probe(
        get_check_name(rule),
        rule,
        fingerprint_on(subject.watermark_of),
        where,
        condition,
        query,
        query_on_new,
        any(analysis.has_subquery or analysis.combines_rows for analysis in analyses),
        shows,
        exempt,
        non_finite,
        fingerprint_on(subject.last_read.get) if rule.by_key else "",
    )


def select_offenders_by_key(narrowed: Subject, rule: rules.Rule) -> str:
    """Write a `by_key` rule that passed its last audit as SQL, on a subject that `narrow` gave."""

    def render(template: str) -> str:
        return narrowed.render(template, narrowed.relation, True)

    if isinstance(test := rule.test, rules.SqlCheck):
        return f"select * from {subquery(render(test.sql))} as found"
    assert isinstance(test, rules.Reconciles)
    other = narrowed.relation_of(test.to)
    assert other is not None
    return _select_disagreements(test.measures, narrowed.relation, other, render)


def _select_unloaded(subject: Subject) -> str:
    """Select the rows of a source's candidate that come from the files of this run."""
    last = subject.watermark_of(subject.table.key).last_batch
    is_new = "false" if subject.is_unchanged else f"_batch_id > {last}"
    return f"(select * from {subject.new_rows or subject.relation} as arrived where {is_new})"


def _match_non_finite(engine: Engine, subject: Subject, rule: rules.Rule) -> str:
    match test := rule.test:
        case rules.SqlCheck() | rules.FoundInBuild():
            return ""
        case rules.Reconciles():
            return _HAS_NON_FINITE_TOTAL
        case rules.Unique(columns):
            found = match_non_finite_columns(columns, subject.columns)
        case rules.Expression(expression):
            holds = subject.render(expression, subject.relation, False)
            analysis = analyze_snippet(holds)
            named = subject.columns if analysis.has_column_pattern else analysis.columns
            found = match_non_finite_columns(named, subject.columns)
            found += match_non_finite_arithmetic(engine, subject.relation, holds)
        case _:
            found = match_non_finite_columns([test.column], subject.columns)
    return join_conditions(found)


def _tolerates_by_delivery(table: Table, rule: rules.Rule) -> bool:
    """Whether an audit of the whole table would add up what each delivery was allowed."""
    return isinstance(table, Source) and (rule.severity == "warn" or rule.error_if.limit > 0)


def _violates(holds: str, allow_null: bool) -> str:
    return f"not coalesce(({holds}), {literal(allow_null)})"


def _in_range(test: rules.AcceptedRange) -> str:
    name, equal = quote(test.column), "=" if test.inclusive else ""
    bounds = [
        f"{name} {sign}{equal} {literal(value)}"
        for sign, value in ((">", test.min_value), ("<", test.max_value))
        if value is not None
    ]
    return " and ".join(bounds)


def shares_no_key(subject: Subject, key: tuple[str, ...]) -> bool:
    """Whether no old row that stays can have the key of a new one."""
    is_own_batch = isinstance(subject.table, Source) and "_batch_id" in key
    return is_own_batch or bool(subject.replaced_by and set(subject.replaced_by) <= set(key))


def _select_repeats(
    subject: Subject, key: tuple[str, ...], where: str, non_finite: str = ""
) -> tuple[str, str | None]:
    """Write selects of the repeated keys: all of them, and those that a new row has."""
    present = " and ".join(f"{quote(name)} is not null" for name in key)
    offends = f"count(*) > 1 or {non_finite}" if non_finite else "count(*) > 1"

    def repeated(rows: str, also: str = "true") -> str:
        return (
            f"select {quote_all(key)}, count(*) as times from {rows} as audited "
            f"where {where} and {present} and {also} group by {quote_all(key)} having {offends}"
        )

    whole = repeated(subject.relation)
    if subject.new_rows is None:
        return whole, None
    if shares_no_key(subject, key):
        return whole, repeated(subject.new_rows)
    matches = same_key(key, "arrived", "audited")
    is_new = f"exists (select 1 from {subject.new_rows} as arrived where {matches})"
    return whole, repeated(subject.relation, is_new)


def select_orphans(
    test: rules.Relationship, rows: str, parent: str, where: str = "true", non_finite: str = ""
) -> str:
    child = f"audited.{quote(test.column)}"
    found = f"select 1 from {parent} as parent where parent.{quote(test.field)} = {child}"
    counted = f"{child} is not null" if test.allow_null else "true"
    checked = f"select * from {rows} as audited where {where}"
    orphans = f"{checked} and {counted} and not exists ({found})"
    if not non_finite:
        return orphans
    return f"{orphans} and not {non_finite} union all {checked} and {non_finite}"


def _select_disagreements(
    measures: tuple[rules.Measure, ...], here: str, there: str, render: Callable[[str], str]
) -> str:
    def totals(templates: list[str], rows: str) -> str:
        each = ", ".join(f"(\n{render(text)}\n) as m{i}" for i, text in enumerate(templates))
        if analyze(f"select {each}").selects_only_subqueries:  # Its table needs no scan.
            return f"(select {each})"
        # The count keeps this to one row, even if no measure turns out to be an aggregate.
        return f"(select {each}, count(*) as counted from {rows} as measured)"

    def differs(ours: str, theirs: str) -> str:
        # Doubles added in another order differ in their last bits. A cent in a billion still shows.
        apart = f"abs({ours} - {theirs}) > abs({theirs}) * cast('1e-13' as double)"
        unequal = f"coalesce({apart}, coalesce({ours}, 0) <> coalesce({theirs}, 0))"
        non_finite = (match_non_finite(f"cast({side} as double)") for side in (ours, theirs))
        return join_conditions([unequal, *non_finite])

    rows = " union all ".join(
        f"select {literal(measure.name)} as measure, cast(ours.m{i} as varchar) as this_table, "
        f"cast(theirs.m{i} as varchar) as other_table from ours cross join theirs "
        f"where {differs(f'ours.m{i}', f'theirs.m{i}')}"
        for i, measure in enumerate(measures)
    )
    ours = totals([measure.here for measure in measures], here)
    theirs = totals([measure.there for measure in measures], there)
    return f"with ours as {ours}, theirs as {theirs} {rows}"
