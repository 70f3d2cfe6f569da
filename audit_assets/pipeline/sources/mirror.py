"""Completes the candidate of a source whose pulls replace and delete rows by key."""

from collections.abc import Sequence
from dataclasses import replace

from audit_assets.errors import BlockedError
from audit_assets.ingest.landing.pull_names import lists_deletions
from audit_assets.ingest.mirror import select_replaced
from audit_assets.pipeline.candidate import Candidate
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.tables import Source
from audit_assets.sql.quoting import quote, same_key
from audit_assets.state.ledger import Batch, TableState


def require_same_mirror(source: Source, before: TableState, known: Sequence[Batch]) -> None:
    """Block a change after which each stored version of a row would pass for a row of its own."""
    is_reinterpreted = before.mirror_key and not source.mirror_key and source.extract == "changes"
    if is_reinterpreted and any(not batch.retracted for batch in known):
        raise BlockedError(
            f"{source.origin}: {source.key} holds every version of its database's rows, which "
            "would each count as a row without its cursor and key. Restore its `from`, or declare "
            "a source of another name."
        )


def apply_mirror(run: RunContext, source: Source, candidate: Candidate, bronze: str) -> Candidate:
    """Count the rows that stay, and note what the new batches replace. `bronze` has them all."""
    state, before = replace(candidate.state, mirror_key=source.mirror_key), run.state(source.key)
    if not source.mirror_key:
        return replace(candidate, state=state)
    if candidate.is_unchanged:
        return replace(candidate, state=replace(state, rows=before.rows))
    deleted = sum(batch.rows for batch in candidate.batches if lists_deletions(batch.file))
    state = replace(state, rows=run.engine.count(candidate.relation))
    state = replace(state, deletions=before.deletions + deleted)
    fetched = sum(batch.rows for batch in candidate.batches) - deleted
    how = f"{fetched:,} new or changed rows" + f", {deleted:,} deleted" * bool(deleted)
    if not before.rows:
        return replace(candidate, state=state, how=how, new_rows=None)
    last = before.mark.last_batch
    added = run.engine.stage(f"select * from {candidate.relation} as r where _batch_id > {last}")
    batches = [*run.ledger.batches(source.key), *candidate.batches]
    gone = run.engine.stage(
        f"select * from {select_replaced(bronze, source.mirror_key, batches, last)} as gone"
    )
    if run.engine.count(gone):
        updated = {*before.updated_columns, *_find_updated_columns(run, source, gone, added)}
        state = replace(
            state, last_removal=state.mark.version, updated_columns=tuple(sorted(updated))
        )
    return replace(candidate, state=state, how=how, new_rows=candidate.new_rows and added)


def _find_updated_columns(run: RunContext, source: Source, old: str, new: str) -> list[str]:
    names = [column.name for column in source.columns]
    counts = ", ".join(
        f"count(new.{name}) filter (where new.{name} is distinct from old.{name})"
        for name in map(quote, names)
    )
    pairs = f"{new} as new join {old} as old on {same_key(source.mirror_key, 'new', 'old')}"
    (found,) = run.engine.rows(f"select {counts} from {pairs}")
    return [name for name, count in zip(names, found, strict=True) if count]
