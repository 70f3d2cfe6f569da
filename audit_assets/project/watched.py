"""Settles and checks the declaration of a table that is watched in place."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from audit_assets.project.model.tables import Model, Table, WatchedTable
from audit_assets.project.parsing.config import Config
from audit_assets.project.problems import Problems, suggest
from audit_assets.project.validation.consistency import origin_of

ONLY_WATCHED = (
    "%s is for a source with from: {table: ...}. To check that this source's rows are unique, "
    "give a column the tests unique and not_null."
)
_FOR_BATCHES = ("extract", "layouts", "max_rejected", "persist_docs")


def _list_times(table: Table) -> list[str]:
    typed = ((column.name, column.data_type) for column in table.columns)
    return [name for name, kind in typed if kind and kind.name in ("date", "timestamp")]


def choose_day_column(table: WatchedTable) -> WatchedTable:
    """Take the time column that the declaration singles out, if `day_column` names none."""
    times, history = _list_times(table), table.history
    named = [history.day_column, *(table.event_time or ())]
    if table.event_time != ():
        named += [table.freshness.loaded_at_field, *(times if len(times) == 1 else ())]
    return replace(
        table,
        history=replace(history, day_column=next(filter(None, named), None)),
        persist_relation_docs=False,
        persist_column_docs=False,
    )


def check_watched(
    table: WatchedTable, config: Config, keys: Collection[str], problems: Problems
) -> None:
    place, others = table.provider.lower(), {key.lower() for key in keys if key != table.key}
    if not re.fullmatch(r'[^."]+\.[^."]+', place):
        problems.add(
            origin_of(table, "from"),
            f'Write the table as schema.name, with no quotes, not as "{table.provider}". For a '
            "table in another database than the target, add database: URL.",
        )
    elif place in others or place.partition(".")[0] in ("audit", "failures"):
        message = f"This project writes {table.provider} itself. Name a table that others write."
        problems.add(origin_of(table, "from"), message)
    for rule in table.rules:
        if later := [key for key in rule.reads if not key.startswith("bronze.")]:
            message = f"This check on source {table.name} reads {later[0]}. Move it to a model."
            problems.add(rule.origin, message)
    own = config.values.keys() - config.inherited
    for key in own.intersection(_FOR_BATCHES, config.built_in):
        message = f"{key} would do nothing, since {table.key} is only watched. Remove it."
        problems.add(origin_of(table, key), message)
    formats = [*[table.format] * ("format" in own), *(c.format for c in table.columns if c.format)]
    if any(replace(found, timezone=None) != type(found)() for found in formats):
        message = f"{table.key} has typed columns, so timezone is all that format can set for it."
        problems.add(origin_of(table, "format"), message)
    declared = [column.name for column in table.columns]
    for name in (name for name in table.grain if name not in declared):
        message = f'Source {table.name} declares no column "{name}".{suggest(name, declared)}'
        problems.add(origin_of(table, "grain"), message)
    is_unsettled = not table.history.day_column and table.event_time is None
    if table.history.enabled and is_unsettled and (times := _list_times(table)):
        problems.add(
            origin_of(table, "history"),
            f"{table.key} does not say which of {', '.join(times)} gives a row its day. Set "
            f"event_time: [{times[0]}], or event_time: [] to compare the table as a whole.",
        )


def find_view_on_watched(model: Model, tables: Mapping[str, Table]) -> str | None:
    watched = [key for key in model.inputs if isinstance(tables.get(key), WatchedTable)]
    if model.materialized != "view" or not watched:
        return None
    return (
        f"As a view, {model.key} would show what is written to {watched[0]} before it is audited. "
        "Set materialized: table."
    )
