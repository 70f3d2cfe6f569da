"""Writes the SQL that finds a database's present rows among all the versions that Bronze keeps.

A row is present unless a later pull names its key, in a new version or among its deletions. Nothing
else is stored, so a retraction, a reload and a replay of landing need no step of their own.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from audit_assets.ingest.landing.pull_names import (
    PULL_PREFIX_LENGTH,
    find_pull_number,
    lists_deletions,
)
from audit_assets.project.model.tables import Source
from audit_assets.sql.quoting import literals, quote_all, same_key
from audit_assets.state.ledger import Batch


def relax_columns(source: Source) -> Source:
    """Let a mirror's files lack columns: a list of deletions has only the key, and an old pull
    has none that was declared since. A pull itself insists on them all."""
    if not source.mirror_key:
        return source
    columns = (replace(c, optional=c.name not in source.mirror_key) for c in source.columns)
    return replace(source, columns=tuple(columns))


def select_present(bronze: str, key: Sequence[str], batches: Sequence[Batch]) -> str:
    """Give the present rows. `bronze` must have no row of a batch that is not among `batches`."""
    live = [batch for batch in batches if not batch.retracted and batch.rows]
    hidden = [b for b in batches if b.retracted or lists_deletions(b.file)]
    conditions = [f"not {match_batches(hidden, 'stored')}"] if hidden else []
    first = min((find_pull_number(batch.file) for batch in live), default=0)
    if later := [batch for batch in live if find_pull_number(batch.file) > first]:
        is_later = f"{_write_pull('later', live)} > {_write_pull('stored', live)}"
        retracted = [batch for batch in batches if batch.retracted]
        # The bound spares the first pull, which is most of the table, from being read twice.
        conditions.append(
            f"not exists (select 1 from {bronze} as later "
            f"where later._batch_id >= {min(batch.id for batch in later)} "
            f"and not {match_batches(retracted, 'later')} "
            f"and {same_key(key, 'later', 'stored')} and {is_later})"
        )
    if not conditions:
        return bronze
    return f"(select * from {bronze} as stored where {' and '.join(conditions)})"


def select_replaced(
    bronze: str, key: Sequence[str], batches: Sequence[Batch], last_batch: int
) -> str:
    """Give the rows that were present after `last_batch`, and whose keys were named since."""
    earlier = f"(select * from {bronze} as loaded where _batch_id <= {last_batch})"
    before = select_present(earlier, key, [b for b in batches if b.id <= last_batch])
    named = f"(select {quote_all(key)} from {bronze} as loaded where _batch_id > {last_batch})"
    is_named = f"exists (select 1 from {named} as named where {same_key(key, 'named', 'former')})"
    return f"(select * from {before} as former where {is_named})"


def match_batches(batches: Iterable[Batch], alias: str) -> str:
    ids = literals(batch.id for batch in batches)
    return f"({alias}._batch_id in ({ids}))" if ids else "false"


def _write_pull(alias: str, batches: Sequence[Batch]) -> str:
    """Write a text that sorts as the row's pull does. A file put in by hand comes before all."""
    pull = f"substr({alias}._file, 1, {PULL_PREFIX_LENGTH})"
    if others := [batch for batch in batches if not find_pull_number(batch.file)]:
        return f"case when {match_batches(others, alias)} then '' else {pull} end"
    return pull
