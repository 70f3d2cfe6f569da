"""Logs the rows that each version of a model added and removed, until consumers have read them.

Consumers usually follow in the same run, so an engine that can holds the logs in memory, and stores
only those still unread at the end. Losing a log costs its consumers a full build, and no rows.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from audit_assets.engines.changes import Change, Drop, Replace
from audit_assets.ingest.mirror import select_replaced
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.tables import Model, Source
from audit_assets.sql.quoting import quote_all, relation, same_key
from audit_assets.state.ledger import TableState, Watermark, state_record

_VERSIONS_KEPT = 30
"""A consumer that is further behind than this rebuilds in full."""


def log_table(key: str, version: int) -> str:
    return f"audit.changes_{hashlib.sha256(key.encode()).hexdigest()[:12]}_{version}"


def list_consumers(run: RunContext, key: str) -> list[Model]:
    return [m for m in run.project.models if m.materialized == "incremental" and key in m.inputs]


def stage_difference(
    run: RunContext, key: str, old: str, new: str, columns: Mapping[str, str]
) -> str:
    """Stage the rows that only `new` has and, marked `_removed`, those that only `old` has."""
    names, groups = quote_all(columns), run.engine.exact_grouping(columns)
    both = (
        f"select {names}, 1 as _sign from {new} as after "
        f"union all select {names}, -1 as _sign from {old} as before"
    )
    log = log_table(key, run.state(key).mark.version + 1)
    return run.engine.stage(
        f"select {names}, sum(_sign) < 0 as _removed from ({both}) as images "
        f"group by {groups} having sum(_sign) <> 0",
        becomes=None if run.engine.can_hold else log,
    )


def log_version(
    run: RunContext, model: Model, state: TableState, difference: str | None
) -> tuple[TableState, list[Change]]:
    """Log a new version's difference, if it has one, and drop the logs nobody needs any more."""
    key, version = model.key, state.mark.version
    behind = _versions_consumed(run, key, state.mark.epoch)
    needed_after = max(min(behind, default=version), version - _VERSIONS_KEPT)
    logged = [number for number in state.logged if number > needed_after]
    changes: list[Change] = [Drop(log_table(key, n)) for n in state.logged if n not in logged]
    run.held_logs.pop((key, state.mark.epoch, version), None)  # that of a rejected candidate
    if difference is not None and behind:
        if run.engine.can_hold:
            run.engine.hold(difference)
            run.held_logs[key, state.mark.epoch, version] = difference
        else:
            logged.append(version)
            changes.append(Replace(log_table(key, version), difference))
    return replace(state, logged=tuple(logged)), changes


def store_unread(run: RunContext) -> None:
    """Store the held logs that a consumer has yet to read, for a later run."""
    for (key, epoch, version), held in run.held_logs.items():
        state, log = run.state(key), log_table(key, version)
        is_published = state.mark.epoch == epoch and version <= state.mark.version
        if is_published and min(_versions_consumed(run, key, epoch), default=version) < version:
            staged = run.engine.stage(f"select * from {held}", becomes=log)
            state = replace(state, logged=(*state.logged, version))
            run.ledger.commit([Replace(log, staged)], [state_record(key, state)])


def _versions_consumed(run: RunContext, key: str, epoch: str) -> list[int]:
    marks = [run.state(follower.key).consumed.get(key) for follower in list_consumers(run, key)]
    return [mark.version for mark in marks if mark and mark.epoch == epoch]


def _logs(run: RunContext, key: str, since: Watermark) -> list[str | None]:
    """The log of each version after that mark; None where there is none."""
    state = run.state(key)
    return [
        relation(log_table(key, version))
        if version in state.logged
        else run.held_logs.get((key, state.mark.epoch, version))
        for version in range(since.version + 1, state.mark.version + 1)
    ]


def can_follow(run: RunContext, key: str, since: Watermark | None) -> bool:
    """Whether what happened to a table since that mark is known row by row."""
    if since is None or since.epoch != run.state(key).mark.epoch:
        return False
    return isinstance(run.project.tables[key], Source) or all(_logs(run, key, since))


def select_touched(run: RunContext, key: str, since: Watermark, where: str = "true") -> str:
    """Select the rows that were added or removed since that watermark."""
    state, whole = run.state(key), run.relation(key)
    if state.mark == since:
        return f"(select * from {whole} as nothing where false)"
    if isinstance(source := run.project.tables[key], Source):
        added = _select_loaded(run, key, since)
        if state.last_removal <= since.version or not source.mirror_key:
            return added
        batches = run.ledger.batches(key)
        gone = select_replaced(relation(key), source.mirror_key, batches, since.last_batch)
        return f"(select * from {added} as added union all select * from {gone} as gone)"
    logs = " union all ".join(
        f"select {quote_all(state.columns)} from {log} where {where}"
        for log in _logs(run, key, since)
    )
    return f"({logs})"


def _select_loaded(run: RunContext, key: str, since: Watermark) -> str:
    new = [b.id for b in run.ledger.batches(key) if b.id > since.last_batch and b.rows]
    # DuckDB takes a range for a fifth of the table, and then builds joins on the wrong side.
    bound = f"= {new[0]}" if len(new) == 1 else f"> {since.last_batch}"
    return f"(select * from {run.relation(key)} as loaded where _batch_id {bound})"


def select_changes(run: RunContext, key: str, since: Watermark) -> str:
    """Select the rows that were added since that watermark, and that the table still has."""
    if isinstance(run.project.tables[key], Source) and run.state(key).mark != since:
        return _select_loaded(run, key, since)
    added = select_touched(run, key, since, "not _removed")
    if run.state(key).last_removal <= since.version:
        return added
    matches = same_key(run.project.tables[key].grain, "added", "published")
    is_added = f"exists (select 1 from {added} as added where {matches})"
    return f"(select * from {run.relation(key)} as published where {is_added})"


def select_earlier(run: RunContext, key: str, since: Watermark, rows: str) -> str:
    """Undo what happened since that watermark. `rows` has all present rows that were added."""
    if isinstance(run.project.tables[key], Source):
        return f"(select * from {rows} as loaded where _batch_id <= {since.last_batch})"
    columns = run.state(key).columns
    names = quote_all(columns)
    undone = " union all ".join(
        f"select {names}, case when _removed then 1 else -1 end as _sign from {log}"
        for log in _logs(run, key, since)
    )
    both = f"select {names}, 1 as _sign from {rows} as present union all {undone}"
    groups = run.engine.exact_grouping(columns)
    return f"(select {names} from ({both}) as images group by {groups} having sum(_sign) > 0)"
