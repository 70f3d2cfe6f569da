"""Finds the landing files that the ledger does not know yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from audit_assets.ingest.landing.files import LandingFile
from audit_assets.project.model.tables import Source
from audit_assets.state.ledger import Batch


@dataclass(frozen=True)
class NewFile:
    file: LandingFile
    batch: Batch
    notice: str = ""


def find_new_files(
    source: Source,
    files: Sequence[LandingFile],
    known: Sequence[Batch],
    *,
    first_id: int,
    now: datetime,
    today: date,
) -> list[NewFile]:
    """Give a batch to each file that is new under its name. A copy of a loaded file is a repeat."""
    last_under_name = {batch.file: batch for batch in known}
    originals = {b.sha256: b for b in known if b.repeat_of is None and not b.reload}
    found: list[NewFile] = []
    # By day, so that of two copies the earlier is the original, whatever they are called.
    for file in sorted(files, key=lambda file: (file.day or today, file.name)):
        before = last_under_name.get(file.name)
        is_same = before is not None and before.sha256 == file.sha256
        original = originals.get(file.sha256)
        if before is not None and is_same and not before.reload:
            continue
        if original is not None and original.retracted and original.rows:
            continue
        batch = Batch(
            id=first_id + len(found),
            table=source.key,
            file=file.name,
            sha256=file.sha256,
            day=before.day if before is not None and is_same else file.day or today,
            is_dated=file.day is not None,
            loaded_at=now,
            repeat_of=original.id if original and not original.retracted else None,
        )
        notice = ""
        if original is not None and batch.repeat_of:
            notice = f"{file.name} has the same content as {original.file}: no rows were added."
        else:
            originals[file.sha256] = batch
            if before is not None and not is_same and not before.retracted:
                notice = f"{file.name} changed since it was loaded, and is a new batch."
                if source.extract == "changes":
                    notice += (
                        f" Its earlier rows stay, unless you `audit-assets retract {before.id}`."
                    )
        found.append(NewFile(file, batch, notice))
    return found
