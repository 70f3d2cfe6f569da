"""Makes the candidate of a table that is watched in place, and keeps models to what was audited."""

from collections.abc import Sequence
from dataclasses import replace

from audit_assets.checks.history.past import WINDOW
from audit_assets.errors import BlockedError, FileRefusedError
from audit_assets.ingest.watched import MisfitError, Reading, open_watched
from audit_assets.pipeline.candidate import Candidate, new_epoch
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.tables import Source, WatchedTable


def build_watched_candidate(run: RunContext, table: WatchedTable) -> Candidate:
    """It has no changes to publish. The ledger notes which rows passed, by their digest."""
    if run.ledger.batches(table.key):
        raise BlockedError(
            f"{table.key} holds rows that were loaded, which watching {table.provider} would hide. "
            "Give the watched source another name."
        )
    before = run.state(table.key)
    try:
        # A table that was there and has gone is missing, and not waiting to be connected.
        was_there = before.is_connected and bool(before.digest)
        reading, digest = _read(run, replace(table, optional=table.optional and not was_there))
    except MisfitError as error:
        raise FileRefusedError(str(error)) from None
    rows = int(digest.partition(":")[0])
    is_redeclared = before.code_version != table.code_version
    state = replace(
        before,
        rows=rows,
        columns=run.engine.describe(reading.rows),
        digest=digest,
        code_version=table.code_version,
        materialized=table.materialized,
        is_connected=reading.is_there,
    )
    if (digest, reading.is_there) == (before.digest, before.is_connected) and not is_redeclared:
        return Candidate(table, state, reading.rows, "nothing new", is_unchanged=True)
    # Under other declarations the digest differs, whether or not anything was written.
    is_news = rows > 0 and (rows > before.rows or not is_redeclared or not before.data_at)
    lost = max(before.rows - rows, 0)
    state = replace(
        state,
        mark=new_epoch(before.mark),
        data_at=run.clock() if is_news else before.data_at,
        deletions=before.deletions + lost,
        losses=(*before.losses, lost)[-WINDOW:],
    )
    return Candidate(table, state, reading.rows, f"audited {table.provider} in place")


def find_unaudited_write(run: RunContext, inputs: Sequence[str]) -> str | None:
    """Name a watched input that this run has not audited, and that has changed since one did."""
    for key in inputs:
        if (table := run.project.watched.get(key)) and key not in run.watched_rows:
            try:
                is_same = _read(run, table)[1] == run.state(key).digest
            except MisfitError:
                is_same = False
            if not is_same or run.state(key).code_version != table.code_version:
                run.watched_rows.pop(key, None)
                return f"{table.provider} has changed since it was audited. Run {key} too."
    return None


def refuse_formerly_watched(run: RunContext, source: Source) -> None:
    if run.state(source.key).materialized == WatchedTable.materialized:
        raise BlockedError(
            f"{source.key} was watched in place, and its history does not fit loaded batches. "
            "Give the source another name."
        )


def _read(run: RunContext, table: WatchedTable) -> tuple[Reading, str]:
    """What is built on the table must see the rows that were audited, whatever is written since."""
    reading = open_watched(run.engine, table, freeze=bool(run.project.descendants(table.key)))
    run.watched_rows[table.key] = reading.rows
    return reading, run.engine.digest(reading.rows)
