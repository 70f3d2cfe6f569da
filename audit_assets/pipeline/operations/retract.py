"""Withdraws loaded batches, and says what the run that must follow is to do."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from audit_assets.outcomes import Outcome, Status
from audit_assets.pipeline import recovery
from audit_assets.pipeline.runner import open_run
from audit_assets.pipeline.sources.redeclaration import name_files
from audit_assets.plain_text import printable
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir


@dataclass(frozen=True)
class Retracted:
    retraction: recovery.Retraction
    lines: tuple[str, ...]
    options: dict[str, object]
    """For the run: under the last run's logical day, the retraction is all that changes."""

    def explain_emptiness(self, outcomes: Collection[Outcome]) -> str | None:
        """Say so if all that stopped the run is a source that the retraction left empty."""
        emptied = self.retraction.emptied
        blocking = {
            (o.table, result.rule) for o in outcomes for result in o.results if result.blocks
        }
        if not blocking or any(outcome.status is Status.BROKE for outcome in outcomes):
            return None
        if not blocking <= {(key, "non_empty") for key in emptied}:
            return None
        what = "the release is" if self.retraction.withdrew_release else "the tables made of it are"
        sources = " and ".join(emptied)
        return f"No row is left in {sources}, so {what} withdrawn until a new file is loaded."

    @property
    def caveat(self) -> str:
        """What to know if the run fails."""
        if self.retraction.withdrew_release:
            return ""
        return "The retraction is recorded. Readers may see its rows until a run passes."


def retract_batches(
    project: Project, data: DataDir, batches: Sequence[str], reason: str, reload: bool
) -> Retracted:
    recovery.require_warehouse(project, data)
    with open_run(project, data) as run:
        retraction = recovery.retract(run, batches, reason, reload=reload)
        as_of = max(filter(None, (s.as_of for s in run.ledger.states.values())), default=None)
    whole = [s.key for s in project.sources if s.key in batches or s.name in batches]
    options: dict[str, object] = {"as_of": as_of.isoformat()} if as_of else {}
    return Retracted(retraction, tuple(_describe(retraction, whole)), options)


def _describe(retraction: recovery.Retraction, whole: Sequence[str]) -> Iterator[str]:
    """`whole` has the sources that were named in place of their files."""
    gone = {batch.id for batch in retraction.batches}
    for key in whole:
        count = sum(batch.table == key for batch in retraction.batches)
        yield f"Reading {count:,} {'file' if count == 1 else 'files'} of {key} again."
    if retraction.archived:
        files = name_files(retraction.archived)
        yield printable(f"Kept as loaded, since the landing folder lacks them: {files}.")
    for batch in retraction.elsewhere:
        yield f"The same content stays in {batch.table}, unless you retract {batch.id}."
    for batch in (batch for batch in retraction.batches if batch.table not in whole):
        line = f"Retracted batch {batch.id}, {batch.file}, from {batch.table}."
        if batch.repeat_of and batch.repeat_of not in gone:
            line += f" It was only a copy: its rows stay, unless you retract {batch.repeat_of}."
        yield printable(line)
    for key in retraction.unrebuilt:
        yield (
            f"{key} keeps its own past, so it may still hold rows made of what was retracted. "
            "It is blocked, with all that follows it, until you accept it or build it anew."
        )
