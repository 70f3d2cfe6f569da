"""Verifies the release against its checksums, and records and announces the damage found.

`status` reads no released file, so it learns of changed bytes from the record in the journal.
"""

import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from audit_assets.errors import AuditAssetsError
from audit_assets.monitoring.alerts import notify
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.state.checksums import BLOCK_BYTES, find_damage, verify_blocks
from audit_assets.state.journal import Journal
from audit_assets.state.manifest import Damage, DamagedReleaseError, Release, current_release


def read_verified_manifest(project: Project, data: DataDir) -> Release | None:
    """Read the current manifest for a reader. Damage is announced, and raised."""
    try:
        return current_release(data)
    except DamagedReleaseError as error:
        _announce(project, data, error.damage)
        raise


def verify_tables(project: Project, data: DataDir, release: Release, keys: Iterable[str]) -> None:
    """Verify the files that a reader is about to read. Damage is announced, and raised."""
    if found := find_damage(release, keys):
        _announce(project, data, found[0])
        raise DamagedReleaseError(found[0])


def _announce(project: Project, data: DataDir, damage: Damage) -> None:
    # A reader may have no right to write the journal, and is refused all the same.
    with suppress(AuditAssetsError), Journal.open(data) as journal:
        if _record(journal, damage):
            notify(project, journal, datetime.now(UTC))


def _record(journal: Journal, damage: Damage) -> bool:
    """Record damage, unless a run has replaced that release meanwhile. Tell whether it did."""
    with journal.transaction():
        is_current = damage.path.is_relative_to(journal.data.current_release.resolve())
        if is_recorded := is_current and not damage.is_denied:
            journal.note_damage(str(damage))
    return is_recorded


class Scrubber:
    """Verifies the current release over and over, a limited part on each call."""

    def __init__(self, data: DataDir) -> None:
        self._data = data
        self._folder: Path | None = None
        self._steps: Iterator[Damage | None] = iter(())

    def verify(self, project: Project, journal: Journal, mebibytes: int | None) -> None:
        """Read on from the last call, or with no limit read it all, and record any damage."""
        folder = self._data.current_release.resolve()
        if folder != self._folder or mebibytes is None:
            self._folder, self._steps = folder, self._scan(project, at_once=mebibytes is None)
        blocks = None if mebibytes is None else (mebibytes << 20) // BLOCK_BYTES
        steps = list(islice(self._steps, blocks))
        damage = next(filter(None, steps), None)
        if damage or blocks is None or len(steps) < blocks:
            self._folder = None
        if damage:
            _record(journal, damage)

    def _scan(self, project: Project, at_once: bool) -> Iterator[Damage | None]:
        try:
            release = current_release(self._data)
        except DamagedReleaseError as error:
            yield error.damage
            return
        except AuditAssetsError:  # The assessment reports a manifest that cannot be used.
            return
        if release is None:
            return
        keys = [model.key for model in project.released if model.key in release.tables]
        if at_once:
            yield from find_damage(release, keys)
            return
        for key in keys:
            yield from release.compare_listing(key)
        # In any fixed order, frequent releases or restarts would keep the last files unread.
        files = release.list_checksums(keys)
        for path, sha256 in random.sample(files, len(files)):
            yield from verify_blocks(path, sha256)
