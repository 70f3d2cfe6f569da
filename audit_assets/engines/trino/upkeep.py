"""Compacts small files and expires snapshots, without touching what a kept release names."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pyiceberg.table import Table

from audit_assets.engines.trino.client import Client
from audit_assets.engines.trino.drafts import Drafts, on_trino
from audit_assets.engines.trino.lake import Lake
from audit_assets.engines.trino.metastore import Metastore, Place

SMALL_FILE_MB = 32
MOST_SMALL_FILES = 16
NEWEST_KEPT = 2
"""A query that began before the last publish can still finish."""
EXPIRED_AT_ONCE = 5
"""Finding unused files means listing a table's folder, which is not worth doing for each one."""


def is_fragmented(table: Table) -> bool:
    snapshot = table.current_snapshot()
    totals = snapshot.summary.additional_properties if snapshot and snapshot.summary else {}
    files = int(totals.get("total-data-files", 0)) + int(totals.get("total-delete-files", 0))
    needed = int(totals.get("total-files-size", 0)) // (SMALL_FILE_MB * 2**20)
    return files - needed > MOST_SMALL_FILES


@dataclass(frozen=True)
class Upkeep:
    client: Client
    metastore: Metastore
    lake: Lake
    drafts: Drafts
    releases: Path

    def tidy(self, place: Place, pinned: Collection[int]) -> None:
        entry = self.metastore.entry(place)
        if entry is None:
            return
        table = self._tag_snapshots(place, self.lake.at(entry.location), pinned)
        if is_fragmented(table):
            draft = self.drafts.begin(place)
            self.client.execute(
                f"alter table {draft.sql} execute "
                f"optimize(file_size_threshold => '{SMALL_FILE_MB}MB')"
            )
            self.drafts.commit([draft], [], [])
            table = self.lake.at(self.metastore.location(place))
        kept = {entry.snapshot_id, *(ref.snapshot_id for ref in table.refs().values())}
        history = sorted(table.snapshots(), key=lambda snapshot: snapshot.sequence_number or 0)
        old = [s.snapshot_id for s in history[:-NEWEST_KEPT] if s.snapshot_id not in kept]
        if len(old) >= EXPIRED_AT_ONCE:
            self._expire(place, old)

    def _tag_snapshots(self, place: Place, table: Table, pinned: Collection[int]) -> Table:
        """Tag pinned snapshots, which keeps other programs and data folders from expiring them."""
        ours = f"release-{hashlib.sha256(bytes(self.releases)).hexdigest()[:8]}-"
        wanted = {f"{ours}{number}": number for number in pinned if table.snapshot_by_id(number)}
        present = {name for name in table.refs() if name.startswith(ours)}
        if present == set(wanted):
            return table
        with self.lake.editing(place) as table:
            with table.manage_snapshots() as snapshots:
                for name in present - set(wanted):
                    snapshots.remove_tag(name)
                for name in set(wanted) - present:
                    snapshots.create_tag(wanted[name], name)
            return table

    def _expire(self, place: Place, snapshots: list[int]) -> None:
        # Trino expires by age alone, which would keep everything since the oldest release.
        with self.lake.editing(place) as table:
            with table.transaction() as edit:
                edit.set_properties({"write.metadata.previous-versions-max": 10})
            table.maintenance.expire_snapshots().by_ids(snapshots).commit()
        # Asking proves that the lock is still ours, and so that no other run has a draft here.
        if self.metastore.entry(place):
            self.client.execute(
                f"alter table {on_trino(place)} execute "
                "remove_orphan_files(retention_threshold => '0s')"
            )
