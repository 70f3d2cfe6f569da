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
    is_reread: bool = False


def drop_retracted(
    source: Source, files: Sequence[LandingFile], every: Sequence[Batch]
) -> tuple[list[LandingFile], list[str]]:
    """Leave out the files whose content another source retracted, with a notice for each."""
    own = {batch.sha256 for batch in every if batch.table == source.key}
    retracted = {
        batch.sha256: batch
        for batch in every
        if batch.retracted and batch.rows and not batch.reload and batch.sha256 not in own
    }
    notices = [
        f"{file.name} is not loaded: its content was retracted from {batch.table}. To take it in, "
        f"remove any copy from landing/{batch.table.partition('.')[2]}/, and run: "
        f"audit-assets retract {batch.id} --reload --reason '...'"
        for file in files
        if (batch := retracted.get(file.sha256))
    ]
    return [file for file in files if file.sha256 not in retracted], notices


def find_new_files(
    source: Source,
    files: Sequence[LandingFile],
    known: Sequence[Batch],
    *,
    first_id: int,
    now: datetime,
    today: date,
    reading: str,
    rereading: Sequence[Batch],
) -> list[NewFile]:
    """Give a batch to each file that is new under its name. A copy of a loaded file is a repeat.

    A file of `rereading` keeps its time and its order of arrival, so that old data neither passes
    for fresh nor wins over what came after it.
    """
    last_under_name = {batch.file: batch for batch in known}
    originals = {b.sha256: b for b in known if b.repeat_of is None and not b.reload}
    found: list[NewFile] = []
    arrived = {(batch.file, batch.sha256): batch for batch in rereading}
    first_arrived = {batch.sha256: batch for batch in rereading if batch.repeat_of is None}

    def find_day(file: LandingFile) -> date:
        before = last_under_name.get(file.name)
        return file.day or (before.day if before and before.sha256 == file.sha256 else today)

    def find_place(file: LandingFile) -> tuple[int, date, str]:
        earlier = arrived.get((file.name, file.sha256))
        if earlier and source.extract == "changes":
            earlier = first_arrived.get(file.sha256, earlier)
        return earlier.id if earlier else first_id, find_day(file), file.name

    # By day, so that of two copies the earlier is the original, whatever they are called.
    for file in sorted(files, key=find_place):
        before = last_under_name.get(file.name)
        is_same = before is not None and before.sha256 == file.sha256
        original = originals.get(file.sha256)
        if before is not None and is_same and not before.reload:
            continue
        if original is not None and original.retracted and original.rows:
            continue
        earlier, day = arrived.get((file.name, file.sha256)), find_day(file)
        if earlier and original is None and source.extract == "changes":
            earlier = first_arrived.get(file.sha256, earlier)  # only a copy may be left of it
            day = file.day or earlier.day
        batch = Batch(
            id=first_id + len(found),
            table=source.key,
            file=file.name,
            sha256=file.sha256,
            day=day,
            is_dated=file.day is not None,
            loaded_at=earlier.loaded_at if earlier else now,
            misdated=earlier.misdated if earlier else "",
            reading=reading,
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
        found.append(NewFile(file, batch, notice, is_reread=earlier is not None))
    return found
