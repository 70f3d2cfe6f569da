"""Records what a release was made of, and tells from two such records what made a change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from audit_assets.monitoring.incidents import join_names
from audit_assets.plain_text import printable
from audit_assets.project.model.tables import Project, Source
from audit_assets.state.ledger import Batch, Ledger
from audit_assets.state.manifest import Provenance, Release, ReleasedBatch


class CauseKind(StrEnum):
    CODE = "code"
    DATA = "data"
    AS_OF = "as_of"
    REBUILD = "rebuild"  # none of the above changed
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Cause:
    kind: CauseKind
    message: str


def has_effect(project: Project, batch: Batch) -> bool:
    """A batch without rows changes nothing, unless it is a snapshot."""
    source = project.tables.get(batch.table)
    return bool(batch.rows) or (isinstance(source, Source) and source.extract == "snapshot")


def record_lineage(project: Project, ledger: Ledger) -> dict[str, Provenance]:
    """Describe each released table, and each table that its rows come from, as it was built."""
    wanted = {model.key for model in project.released}
    for table in reversed(list(project.tables.values())):
        if table.key in wanted:
            wanted.update(table.inputs)
    lineage = {}
    for key in filter(wanted.__contains__, project.tables):
        table, state = project.tables[key], ledger.state(key)
        batches = [batch for batch in ledger.batches(key) if has_effect(project, batch)]
        lineage[key] = Provenance(
            code_version=table.code_version if isinstance(table, Source) else state.code_version,
            inputs=tuple(state.consumed),
            as_of=state.as_of,
            is_behind=any(ledger.state(k).mark != mark for k, mark in state.consumed.items()),
            last_batch=batches[-1].id if batches else None,
            loaded_at=batches[-1].loaded_at if batches else None,
            retracted=tuple(batch.id for batch in batches if batch.retracted),
            digest=state.digest or None,
        )
    return lineage


def list_new_batches(
    ledger: Ledger, lineage: Mapping[str, Provenance], previous: Release | None
) -> tuple[ReleasedBatch, ...]:
    """List the batches that the previous release did not have."""

    def is_new(batch: Batch) -> bool:
        if previous is None:
            return True
        if previous.lineage is None:
            return batch.loaded_at > previous.made_at
        before = previous.lineage.get(batch.table)
        if before is None or before.last_batch is None or before.loaded_at is None:
            return True
        # A warehouse that was started anew counts its batches from the start.
        is_later = batch.loaded_at.replace(microsecond=0) > before.loaded_at
        return batch.id > before.last_batch or is_later

    return tuple(
        ReleasedBatch(id=batch.id, table=batch.table, file=printable(batch.file), rows=batch.rows)
        for batch in ledger.batches()
        if batch.table in lineage
        and batch.id <= (lineage[batch.table].last_batch or 0)
        and not (batch.retracted or (batch.repeat_of and not batch.rows))
        and is_new(batch)
    )


def list_causes(
    key: str, old: Release, new: Release, batches: Sequence[ReleasedBatch]
) -> list[Cause]:
    """List all that differs, in or upstream of a table that differs. `batches` has files' names."""
    if (key in old.tables) != (key in new.tables):
        which = "later" if key in new.tables else "earlier"
        return [Cause(CauseKind.CODE, f"Only the {which} release has it.")]
    if old.lineage is None or new.lineage is None:
        name = old.release if old.lineage is None else new.release
        return [Cause(CauseKind.UNKNOWN, f"Release {name} does not record what it was made of.")]
    # A table that only one of them read follows from a change of code in its reader.
    shared = _trace(key, old.lineage) & _trace(key, new.lineage)
    pairs = {k: (old.lineage[k], new.lineage[k]) for k in new.lineage if k in shared}
    causes = []
    if edited := [k for k, (a, b) in pairs.items() if a.code_version != b.code_version]:
        causes.append(Cause(CauseKind.CODE, f"The code or config of {join_names(edited)} changed."))
    for other, (before, after) in pairs.items():
        messages = _describe_data(other, before, after, batches)
        causes += [Cause(CauseKind.DATA, message) for message in messages]
    days = [(a.as_of, b.as_of) for a, b in pairs.values() if a.as_of and b.as_of]
    causes += [
        Cause(CauseKind.AS_OF, f"as_of went from {first} to {last}.")
        for first, last in dict.fromkeys(days)
        if first != last
    ]
    rebuilt = (
        "Code, batches and as_of are the same. A full refresh, the clock, chance or something "
        "outside the project gave other rows."
    )
    return causes or [Cause(CauseKind.REBUILD, rebuilt)]


def _trace(key: str, lineage: Mapping[str, Provenance]) -> set[str]:
    found: set[str] = set()
    waiting = [key]
    while waiting:
        if (other := waiting.pop()) in lineage and other not in found:
            found.add(other)
            waiting += lineage[other].inputs
    return found


def _describe_data(
    key: str, old: Provenance, new: Provenance, batches: Sequence[ReleasedBatch]
) -> Iterable[str]:
    if (old.last_batch, old.loaded_at) != (new.last_batch, new.loaded_at):
        low, high = sorted((old.last_batch or 0, new.last_batch or 0))
        files = {b.id: b.file for b in batches if b.table == key and low < b.id <= high}
        what = "new" if high == new.last_batch else "fewer"
        names = f", such as {join_names(list(files.values()), 3)}" if files else ""
        yield f"{key} has {what} batches{names}."
    if old.digest != new.digest and old.code_version == new.code_version:
        yield f"Others wrote to {key}."
    if retracted := sorted({*old.retracted} ^ {*new.retracted}):
        which = "Batch" if len(retracted) == 1 else "Batches"
        verb = "was" if len(retracted) == 1 else "were"
        yield f"{which} {join_names([*map(str, retracted)])} of {key} {verb} retracted."
    if old.is_behind != new.is_behind:
        yield f"In one of the releases, {key} had read its inputs only between --from and --to."
