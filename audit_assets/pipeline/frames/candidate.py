"""Makes a frame the candidate of the kind of table whose checks on history suit it.

A daily partition is a source's delivery for that day, and a whole frame is a source's snapshot. A
whole frame with a `day_column` is a model, whose days are told apart by that column.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import fields, replace
from datetime import date

from audit_assets.errors import UsageError
from audit_assets.pipeline.candidate import Candidate, new_epoch
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.rules import Expression, Rule
from audit_assets.project.model.tables import BATCH_COLUMNS, Model, Source, Table
from audit_assets.sql.quoting import literal, quote, quote_all, relation
from audit_assets.state.ledger import Batch

_NO_GAPS = "each materialization stands alone. watch_assets alerts on one that is missing."


def choose_table(model: Model, is_partitioned: bool) -> Source | Model:
    if model.history.day_column and not is_partitioned:
        return model
    shared = {field.name: getattr(model, field.name) for field in fields(Table)}
    history = replace(model.history, skip={"missing_day": _NO_GAPS, **model.history.skip})
    return replace(
        Source(**shared), history=history, extract="changes" if is_partitioned else "snapshot"
    )


def ask_for_day_column(table: Table) -> str:
    return (
        f"One run of {table.key} can return several partitions, and each day is audited by itself. "
        'Name the column that tells them apart: history={"day_column": ...}.'
    )


def select_day(table: Table, staged: str, day: date, days: Sequence[date]) -> str:
    """Select one partition's rows. The first also gets those of no partition, and fails on them."""
    if len(days) == 1:
        return staged
    if table.history.day_column is None:
        raise UsageError(ask_for_day_column(table))
    own_day = f"cast({quote(table.history.day_column)} as date)"
    is_stray = f"not coalesce({own_day} between {literal(days[0])} and {literal(days[-1])}, false)"
    strays = f" or {is_stray}" if day == days[0] else ""
    return f"(select * from {staged} as frame where {own_day} = {literal(day)}{strays})"


def require_own_day(table: Source | Model, day: date) -> Source | Model:
    """Add the rule that a partition holds only rows of its own day, if a column tells."""
    if (column := table.history.day_column) is None:
        return table
    test = Expression(f"cast({quote(column)} as date) = {literal(day)}")
    rule = Rule("day_is_the_partitions", test, table.origin, f"{column} is on {day}")
    return replace(table, rules=(*table.rules, rule))


def build_frame_candidate(run: RunContext, key: str, rows: str, day: date) -> Candidate:
    table, before = run.project.tables[key], run.state(key)
    columns, count = run.engine.describe(rows), run.engine.count(rows)
    state = replace(
        before,
        mark=new_epoch(before.mark),
        rows=count,
        columns=columns,
        as_of=run.today,
        event_field=None,
    )
    if isinstance(table, Model):
        return Candidate(table, state, rows, "audited")
    digest = run.engine.value(f"select sum(hash({quote_all(columns)})) from {rows} as frame")
    sha256 = hashlib.sha256(f"{day} {count} {digest}".encode()).hexdigest()
    batch = Batch(run.ledger.next_batch_id(), key, "", sha256, day, True, run.clock(), count)
    own = quote_all(name for name in columns if name.lower() not in BATCH_COLUMNS)
    marks = f"{batch.id} as _batch_id, {literal(day)} as _batch_day, row_number() over () as _line"
    loaded = run.engine.stage(f"select {own}, {marks} from {rows} as frame")
    # The checks ask the table for the rows of old days, which only the user's storage has.
    run.engine.rows(f"create schema if not exists {quote(table.layer)}")
    run.engine.rows(f"create or replace view {relation(key)} as from {loaded} limit 0")
    return Candidate(table, state, rows, "audited", batches=(batch,), loaded=loaded)
