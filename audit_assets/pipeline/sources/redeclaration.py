"""Blocks a change of declarations that would give a source's old and new rows two meanings."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from audit_assets.errors import BlockedError
from audit_assets.outcomes import RuleKind, RuleScope
from audit_assets.pipeline.context import RunContext, latest_snapshot
from audit_assets.pipeline.sources.differences import Difference, list_differences
from audit_assets.pipeline.sources.readings import make_reading
from audit_assets.project.model.tables import Source
from audit_assets.sql.quoting import relation
from audit_assets.state.ledger import Batch, HistoryFailure

RULE = RuleKind.READ_AS_DECLARED
_FILES_NAMED = 3


class RedeclaredError(BlockedError):
    """Loaded rows were read under declarations that meant something else."""

    def __init__(self, message: str, held: Sequence[HistoryFailure]) -> None:
        super().__init__(message)
        self.held = held


@dataclass(frozen=True)
class Misreading:
    batch: Batch
    differences: tuple[Difference, ...]


def require_same_meaning(run: RunContext, source: Source, new: Sequence[Batch]) -> str:
    """Check the rows that stay live beside the `new` batches. Gives the state's `checked_under`."""
    known, reading = run.ledger.batches(source.key), make_reading(run.project, source)
    checked = f"{reading.id} {_name_live_rows(source, [*known, *new])}"
    if checked == run.state(source.key).checked_under:
        return checked
    found = find_misreadings(run, source, new)
    if not found:
        return checked
    batches = [entry.batch for entry in found]
    differences = [difference for entry in found for difference in entry.differences]
    what = "; ".join(dict.fromkeys(difference.what for difference in differences))
    message = f"{what}. That changes the meaning of {name_files(batches)}, loaded before."
    others = (s for s in run.project.sources if s is source or find_misreadings(run, s))
    advice = f" Undo the change, or read the old files again: `{write_reload(*others)}`."
    held = []
    if all(difference.can_be_accepted for difference in differences):
        advice += (
            " If the old rows are right as they are, keep them: "
            f"`audit-assets accept {shlex.quote(source.key)} --reason '...'`."
        )
        contents = (reading.id, str(known[-1].id))
        held.append(HistoryFailure(RULE, "", message, contents, RuleScope(RULE)))
    if gone := list_archived(run, source, batches):
        advice += f" To read them again, first put {name_files(gone)} back in the landing folder."
    raise RedeclaredError(message + advice, held)


def has_unchecked_change(run: RunContext, key: str) -> bool:
    """Whether this is a source that would be blocked, were it not left out of the run."""
    source = run.project.tables[key]
    return (
        isinstance(source, Source)
        and not run.state(key).checked_under.startswith(make_reading(run.project, source).id)
        and bool(find_misreadings(run, source))
    )


def write_reload(*sources: Source) -> str:
    keys = shlex.join(source.key for source in sources)
    return f"audit-assets retract {keys} --reload --reason 'The declarations changed'"


def name_files(batches: Sequence[Batch]) -> str:
    files = ", ".join(f"{batch.file} (batch {batch.id})" for batch in batches[:_FILES_NAMED])
    return files + (f" and {len(batches) - _FILES_NAMED:,} more" if batches[_FILES_NAMED:] else "")


def _name_live_rows(source: Source, batches: Sequence[Batch]) -> int:
    """Give the live snapshot, or 0 if every batch is live. An old snapshot can come back."""
    return latest_snapshot(batches) if source.extract == "snapshot" else 0


def list_live(source: Source, batches: Sequence[Batch]) -> list[Batch]:
    """List the batches whose rows consumers see."""
    snapshot = _name_live_rows(source, batches)
    return [b for b in batches if not (b.retracted or b.repeat_of) and snapshot in (0, b.id)]


def find_misreadings(
    run: RunContext, source: Source, new: Sequence[Batch] = ()
) -> list[Misreading]:
    """List the live batches that today's declarations might read differently."""
    key, today = source.key, make_reading(run.project, source)
    known, readings = run.ledger.batches(key), run.ledger.readings(key)
    accepted = [e.held.contents for e in run.ledger.acceptances(key) if e.held.rule == RULE]
    last_live = int(run.state(key).checked_under.partition(" ")[2] or 0)
    live = {batch.id for batch in list_live(source, [*known, *new])}
    groups: dict[tuple[bool, tuple[str, ...]], list[Batch]] = defaultdict(list)
    for batch in known:
        if batch.id in live and (batch.rows or batch.rows_set_aside):
            ids = (batch.reading, *(id_ for id_, last in accepted if batch.id <= int(last)))
            groups[last_live in (0, batch.id), ids].append(batch)

    matches: dict[str, set[int]] = {}

    def has_row(batch: Batch, where: str) -> bool:
        if where not in matches:
            select = f"select distinct _batch_id from {relation(key)} as bronze where {where}"
            matches[where] = {row[0] for row in run.engine.rows(select)}
        return batch.id in matches[where]

    found = []
    for (was_live, ids), batches in groups.items():
        # A batch passes if it agrees with how it was read, or with any reading accepted for it.
        compared = [
            list(list_differences(source, readings[id_], today, was_live=was_live)) for id_ in ids
        ]
        for batch in batches:
            each = [
                [d for d in own if d.concerns(batch) and (not d.where or has_row(batch, d.where))]
                for own in compared
            ]
            if all(each):
                found.append(Misreading(batch, tuple(each[-1])))
    return sorted(found, key=lambda entry: entry.batch.id)


def list_archived(run: RunContext, source: Source, originals: Sequence[Batch]) -> list[Batch]:
    """List those of the batches that could not be read again as they came."""
    landed = {(file.name, file.sha256) for file in run.landing(source).files}
    live = [batch for batch in run.ledger.batches(source.key) if not batch.retracted]
    if source.extract == "snapshot":
        # The last copy of a snapshot decides its place among the others.
        live = list({b.repeat_of or b.id: b for b in sorted(live, key=lambda b: b.order)}.values())
    else:  # A copy has another day and another place in the order, which decide merges.
        live = [batch for batch in live if not batch.repeat_of]
    there = {b.repeat_of or b.id for b in live if (b.file, b.sha256) in landed}
    return [batch for batch in originals if batch.id not in there]
