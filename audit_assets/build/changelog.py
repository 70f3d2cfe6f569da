"""The rows that each version of a model added and removed, kept until consumers have them."""

import hashlib
from dataclasses import replace

from audit_assets.build.ledger import Mark, TableState
from audit_assets.build.run import Run
from audit_assets.engines.changes import Change, Drop, Replace
from audit_assets.project.tables import Model, Source
from audit_assets.sql import quote_all, relation, same_key

_VERSIONS_KEPT = 30
"""A consumer that is further behind than this rebuilds in full."""


def log_table(key: str, version: int) -> str:
    return f"audit.changes_{hashlib.sha256(key.encode()).hexdigest()[:12]}_{version}"


def followers(run: Run, key: str) -> list[Model]:
    return [m for m in run.project.models if m.materialized == "incremental" and key in m.inputs]


def stage_difference(run: Run, key: str, old: str, new: str, columns: tuple[str, ...]) -> str:
    """Stage the rows that only `new` has and, marked `_removed`, those that only `old` has."""
    names = quote_all(columns)
    both = (
        f"select {names}, 1 as _sign from {new} as after "
        f"union all select {names}, -1 as _sign from {old} as before"
    )
    return run.engine.stage(
        f"select {names}, sum(_sign) < 0 as _removed from ({both}) as images "
        f"group by {names} having sum(_sign) <> 0",
        becomes=log_table(key, run.state(key).mark.version + 1),
    )


def keep(
    run: Run, model: Model, state: TableState, difference: str | None
) -> tuple[TableState, list[Change]]:
    """Log a new version's difference, if it has one, and drop the logs nobody needs any more."""
    key, version = model.key, state.mark.version
    marks = [run.state(follower.key).consumed.get(key) for follower in followers(run, key)]
    behind = [mark.version for mark in marks if mark and mark.epoch == state.mark.epoch]
    needed_after = max(min(behind, default=version), version - _VERSIONS_KEPT)
    logged = [number for number in state.logged if number > needed_after]
    changes: list[Change] = [Drop(log_table(key, n)) for n in state.logged if n not in logged]
    if difference is not None and behind:
        logged.append(version)
        changes.append(Replace(log_table(key, version), difference))
    return replace(state, logged=tuple(logged)), changes


def can_follow(run: Run, key: str, since: Mark | None) -> bool:
    """Whether what happened to a table since that mark is known row by row."""
    state = run.state(key)
    if since is None or since.epoch != state.mark.epoch:
        return False
    versions = range(since.version + 1, state.mark.version + 1)
    return isinstance(run.project.tables[key], Source) or set(versions) <= set(state.logged)


def touched(run: Run, key: str, since: Mark, where: str = "true") -> str:
    """The rows added or removed since that mark."""
    state, whole = run.state(key), run.relation(key)
    if state.mark == since:
        return f"(select * from {whole} as nothing where false)"
    if isinstance(run.project.tables[key], Source):
        return f"(select * from {whole} as loaded where _batch_id > {since.last_batch})"
    logs = " union all ".join(
        f"select {quote_all(state.columns)} from {relation(log_table(key, number))} where {where}"
        for number in range(since.version + 1, state.mark.version + 1)
    )
    return f"({logs})"


def changes(run: Run, key: str, since: Mark) -> str:
    """The rows added since that mark that the table still has."""
    added = touched(run, key, since, "not _removed")
    if run.state(key).last_removal <= since.version:
        return added
    matches = same_key(run.project.tables[key].grain, "added", "standing")
    is_added = f"exists (select 1 from {added} as added where {matches})"
    return f"(select * from {run.relation(key)} as standing where {is_added})"
