"""Finds the files that a source's failed attempt left waiting. The ledger has no batch of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from audit_assets.checks.history.acceptances import read_held_days
from audit_assets.ingest.landing.files import day_of, locate_hashes
from audit_assets.ingest.landing.hashing import HashCache, read_stamp
from audit_assets.outcomes import Outcome
from audit_assets.pipeline.sources.staging import Stage
from audit_assets.project.model.tables import Project, Source
from audit_assets.settings import DataDir
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.ledger import Ledger


@dataclass(frozen=True, order=True)
class HeldFile:
    day: date
    name: str


def find_held_files(
    data: DataDir, project: Project, source: Source, ledger: Ledger, rejected: Outcome
) -> list[HeldFile]:
    """List the files that the attempt `rejected` saw and did not load.

    It goes by the hashes that the run stored, and reads no file. Without those, only the files of
    the offending rows are known.
    """
    batches = ledger.batches(source.key)
    loaded = {(batch.file, batch.sha256) for batch in batches if not batch.reload}
    withdrawn = {b.sha256 for b in ledger.batches() if b.retracted and b.rows and not b.reload}
    stage = Stage(data, source)
    seen = [
        *_list_seen(data.landing / source.name, HashCache(locate_hashes(data, source))),
        *_list_seen(stage.folder, HashCache(stage.hashes)),
    ]
    waiting = {
        name: digest
        for name, digest, changed_at in seen
        if changed_at <= rejected.at.timestamp()
        and (name, digest) not in loaded
        and digest not in withdrawn
    }
    offending = {row.get("_file") for r in rejected.results if r.blocks for row in r.sample}
    unseen = offending - {batch.file for batch in batches} - waiting.keys()
    waiting |= {name: "" for name in unseen if name}
    pinned = read_held_days(ledger, source.key)
    today = rejected.at.astimezone(load_zone(project.timezone)).date()
    return sorted(
        HeldFile(day_of(name, source.format.date_order) or pinned.get(digest, today), name)
        for name, digest in waiting.items()
    )


def _list_seen(folder: Path, cache: HashCache) -> Iterator[tuple[str, str, float]]:
    """Yield the name, hash and time of change of each hashed file that is still as it was."""
    members = cache.of_members.read()
    for name, (digest, stamp) in cache.read().items():
        if read_stamp(folder / name) == stamp:
            packed = {
                member: inner
                for member, (inner, of_archive) in members.items()
                if of_archive == stamp and member.startswith(f"{name}/")
            }
            for file, content in (packed or {name: digest}).items():
                yield file, content, stamp.ctime_ns / 1e9
