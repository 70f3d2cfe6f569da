"""Checks that a table's declarations, each valid by itself, make sense together."""

from collections.abc import Iterator
from datetime import date, timedelta

from audit_assets.errors import Origin
from audit_assets.project.model import rules
from audit_assets.project.model.json_paths import PARENT, ROOT, parse_alias, parse_records
from audit_assets.project.model.rules import Rule
from audit_assets.project.model.tables import BATCH_COLUMNS, Model, Source, Table, WatchedTable
from audit_assets.project.parsing.config_keys import HISTORY_RULES
from audit_assets.project.problems import Problems, suggest

LONGEST_WAIVER = timedelta(days=90)


def find_strategy_problem(model: Model) -> str | None:
    if model.materialized != "incremental":
        return None
    strategy, key = model.incremental_strategy, model.key
    if strategy == "append":
        if model.latest_by:
            return f"{key} appends, so latest_by would do nothing. Use merge, or remove latest_by."
        return None
    if not model.unique_key and (strategy == "merge" or model.latest_by):
        return f"{key} has {strategy or 'latest_by'} but no unique_key. Name the key's columns."
    if not model.unique_key and not model.partition_by:
        return (
            f"{key} does not say which rows to replace. Give it a unique_key or a partition_by, "
            "or, if it only adds rows, incremental_strategy: append."
        )
    return None


def is_strict(rule: Rule) -> bool:
    """Whether a single offending row blocks the table."""
    return rule.severity == "error" and not rule.waiver and rule.error_if == rules.Threshold()


def infer_grain(table_rules: tuple[Rule, ...]) -> tuple[str, ...]:
    """Return the first key that is tested both unique and not null, on every row."""
    tests = [rule.test for rule in table_rules if is_strict(rule) and not rule.where]
    filled = {test.column for test in tests if isinstance(test, rules.NotNull)}
    keys = (test.columns for test in tests if isinstance(test, rules.Unique))
    return next((key for key in keys if filled.issuperset(key)), ())


def check_rules(table: Table, today: date, taken: tuple[str, ...], problems: Problems) -> None:
    seen: dict[str, Origin] = {}
    for rule in table.rules:
        name = rule.name.lower()
        if name in taken:
            problems.add(rule.origin, f'"{rule.name}" is a built-in check. Choose another name.')
        elif name in seen:
            message = f'{table.key} has another check named "{rule.name}", at {seen[name]}.'
            problems.add(rule.origin, f"{message} Rename one.")
        seen[name] = rule.origin
        is_grain = isinstance(rule.test, rules.Unique) and {*rule.test.columns} == {*table.grain}
        if is_grain and not is_strict(rule):
            problems.add(
                rule.origin,
                f"{', '.join(table.grain)} is the grain of {table.key}, so its uniqueness cannot "
                "be waived, downgraded or given a threshold. Remove that, or change the grain.",
            )
        if isinstance(rule.test, rules.Reconciles) and rule.test.to == table.key:
            problems.add(rule.origin, f"{table.key} always reconciles with itself. Name another.")
        if isinstance(table, Source) and rule.reads:
            problems.add(
                rule.origin,
                f"This check on source {table.name} reads {rule.reads[0]}, so replacing a file "
                "might not cure it. Move it to a model downstream of both.",
            )
    for waiver in (table.history.waiver, *(rule.waiver for rule in table.rules)):
        if waiver and waiver.until > today + LONGEST_WAIVER:
            problems.add(
                waiver.origin or table.origin,
                f"A waiver lasts at most {LONGEST_WAIVER.days} days, but this one ends on "
                f"{waiver.until}. Set until to {today + LONGEST_WAIVER} or earlier.",
            )


def check_source_columns(source: Source | WatchedTable, problems: Problems) -> None:
    types = {column.name: column.data_type for column in source.columns}
    known = [*types, *(BATCH_COLUMNS if isinstance(source, Source) else ())]
    for origin, name, is_time in _find_named_columns(source):
        data_type = types.get(name)
        if name not in known:
            message = f'Source {source.name} declares no column "{name}".{suggest(name, known)}'
            problems.add(origin, message)
        elif is_time and data_type and data_type.name not in ("date", "timestamp"):
            problems.add(origin, f"Column {name} is {data_type}. Name a date or a timestamp.")
    if isinstance(source, Source):
        _check_parent_aliases(source, problems)


def _check_parent_aliases(source: Source, problems: Problems) -> None:
    records = source.format.records
    levels = len(parse_records(records or ROOT) or ())
    for alias in (alias for column in source.columns for alias in column.aliases):
        if (path := parse_alias(alias)) and path.levels_up > levels:
            advice = "Set format.records to the records' path, such as orders.items."
            if records:
                advice = f'Each "{PARENT}" undoes one key of format.records, which has {levels}.'
            message = f'The alias "{alias}" of source {source.name} leads out of the file. {advice}'
            problems.add(origin_of(source, "format"), message)


def check_history(table: Table, problems: Problems) -> None:
    history, origin = table.history, origin_of(table, "history")
    if isinstance(table, Model) and history.enabled and not history.day_column:
        message = f"history of {table.key} needs day_column: the date that each row belongs to."
        problems.add(origin, message)
    check_skips(table, problems)


def check_skips(table: Table, problems: Problems) -> None:
    history, origin = table.history, origin_of(table, "history")
    known = [*HISTORY_RULES, *(column.name for column in table.columns)]
    for name in history.skip:
        if name not in known:
            problems.add(
                origin,
                f'history cannot skip "{name}": it is neither a rule nor a declared column of '
                f"{table.key}.{suggest(name, known)}",
            )


def check_event_time(model: Model, problems: Problems) -> None:
    if model.event_time and not (model.history.enabled or model.history.reason):
        problems.add(
            origin_of(model, "event_time"),
            f"event_time would do nothing, since {model.key} has no checks on history. Add "
            f"history: {{day_column: {model.event_time[0]}}}, or remove it.",
        )


def origin_of(table: Table, key: str) -> Origin:
    setting = table.settings.get(key)
    return setting.origin if setting and setting.origin else table.origin


def _find_named_columns(source: Table) -> Iterator[tuple[Origin, str, bool]]:
    for rule in source.rules:
        named = getattr(rule.test, "columns", None) or [getattr(rule.test, "column", None)]
        yield from ((rule.origin, name, False) for name in named if name)
    for name in source.event_time or ():
        yield origin_of(source, "event_time"), name, True
    if field := source.freshness.loaded_at_field:
        key = "loaded_at_field" if "loaded_at_field" in source.settings else "freshness"
        yield origin_of(source, key), field, True
    if source.history.group_by:
        yield origin_of(source, "history"), source.history.group_by, False
    yield from ((origin_of(source, "history"), name, False) for name in source.history.roles)
    if source.history.day_column:
        yield origin_of(source, "history"), source.history.day_column, True


def check_layouts(source: Source, problems: Problems) -> None:
    declared = [column.name for column in source.columns]
    for layout in source.layouts:
        for name in (name for name in layout.headings if name not in declared):
            problems.add(
                origin_of(source, "layouts"),
                f'Layout {layout.name} fills "{name}", which is no column of {source.key}.'
                + suggest(name, declared),
            )
