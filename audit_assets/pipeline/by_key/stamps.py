"""Notices when another program writes to a table. Such a change is in no log, so an audit of the
touched keys would miss it."""

from dataclasses import replace

from audit_assets.pipeline.context import RunContext
from audit_assets.state.ledger import TableState, state_record

FEWEST_ROWS = 100_000
"""Smaller tables are audited whole, in less time than it takes to find the keys."""


def is_as_published(run: RunContext, key: str) -> bool:
    stamp = run.state(key).write_stamp
    return stamp is not None and stamp == run.engine.write_stamp(key)


def count_outside_write(run: RunContext, key: str, state: TableState) -> TableState:
    """Give the state that is about to be published, with one more if the table may have had one."""
    if not _needs_stamp(run, key, state) or is_as_published(run, key):
        return state
    # No earlier audit counts for a new epoch in any case.
    is_missed = state.mark.epoch == run.state(key).mark.epoch
    return replace(state, write_stamp=None, outside_writes=state.outside_writes + is_missed)


def stamp_table(run: RunContext, key: str) -> None:
    """Store the stamp of a table that was just published. A crash before this costs full audits."""
    state = run.state(key)
    if _needs_stamp(run, key, state):
        stamp = run.engine.write_stamp(key)
        if stamp != state.write_stamp:
            run.ledger.commit([], [state_record(key, replace(state, write_stamp=stamp))])


def _needs_stamp(run: RunContext, key: str, state: TableState) -> bool:
    """Whether a `by_key` rule reads this table, and any table that is large."""
    tables = run.project.tables.values() if run.engine.has_write_stamps else ()
    groups = [(table.key, *rule.reads) for table in tables for rule in table.rules if rule.by_key]
    together = {other for group in groups if key in group for other in group}
    return any((state if k == key else run.state(k)).rows >= FEWEST_ROWS for k in together)
