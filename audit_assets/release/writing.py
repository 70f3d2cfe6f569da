"""Writes a release in a hidden folder, switches `current` to it, and prunes old releases."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

from audit_assets.engines.base import Pin
from audit_assets.errors import AuditAssetsError
from audit_assets.settings import DataDir
from audit_assets.state.manifest import MANIFEST, Release, read_release, read_release_time
from audit_assets.state.rollback import ROLLBACK_FILE, Rollback


@contextmanager
def open_draft(data: DataDir, now: datetime) -> Iterator[tuple[str, Path]]:
    """Give a new release's name and its hidden folder, which is removed unless it is published."""
    # Names keep the order of the releases, even after one was made with a wrong clock.
    for folder in data.releases.glob("*Z-*"):
        with suppress(ValueError):
            now = max(now, read_release_time(folder.name) + timedelta(microseconds=1))
    name = f"{now.astimezone(UTC):%Y%m%dT%H%M%S.%f}Z-{uuid4().hex[:4]}"
    draft = data.releases / f".{name}"
    draft.mkdir(parents=True)
    try:
        yield name, draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_manifest(draft: Release) -> None:
    """Complete a draft with its manifest, and flush all of it to the disk."""
    (draft.folder / MANIFEST).write_text(draft.to_manifest(), encoding="utf-8")
    for path in (*draft.folder.rglob("*"), draft.folder):
        if path.is_dir() or path.stat().st_nlink == 1:
            flush(path)


def switch_current(data: DataDir, draft: Release) -> None:
    """Make a complete draft the current release. Readers see the old one or the new one."""
    draft.folder.rename(data.releases / draft.release)
    flush(data.releases)
    point_current_at(data, draft.release)


def point_current_at(data: DataDir, name: str) -> None:
    """Switch `current`, in one step, to a folder in `releases`."""
    link, current = data.published / ".next", data.current_release
    link.unlink(missing_ok=True)
    link.symlink_to(Path(data.releases.name) / name, target_is_directory=True)
    _move_copy_away(data)
    link.replace(current)
    flush(data.published)


def write_rollback(folder: Path, rollback: Rollback) -> None:
    write_record(folder / ROLLBACK_FILE, rollback.to_json())


def write_record(path: Path, content: object) -> None:
    """Put a JSON file in a finished release's folder, whole or not at all."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    flush(draft)
    draft.replace(path)
    flush(path.parent)


def withdraw_release(data: DataDir) -> None:
    _move_copy_away(data)
    if data.current_release.is_symlink():
        data.current_release.unlink()
        flush(data.published)


def _move_copy_away(data: DataDir) -> None:
    """A copy or a restore that follows links leaves a real folder in the place of `current`."""
    if data.current_release.is_dir() and not data.current_release.is_symlink():
        data.releases.mkdir(exist_ok=True)
        data.current_release.rename(data.releases / f"0-copied-{uuid4().hex[:4]}")


def flush(path: Path) -> None:
    """A power cut must not leave a link or a record that names what never reached the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def list_kept_snapshots(data: DataDir) -> list[Pin] | None:
    """List the engine's table versions that kept releases name, and that must not be expired.

    None means that a manifest cannot be read, so that any version may be among them.
    """
    try:
        releases = [*filter(None, map(read_release, data.releases.glob("*/")))]
    except AuditAssetsError:
        return None
    return [t.snapshot for release in releases for t in release.tables.values() if t.snapshot]


def prune_releases(data: DataDir, keep: int, previous: str | None = None) -> None:
    """Keep the newest releases, for readers in mid-query, and clear what a killed run left.

    After a rollback the current release, or the `previous` one, may be older, and stays too.
    """
    folders = sorted(data.releases.iterdir(), reverse=True) if data.releases.is_dir() else []
    finished = [folder for folder in folders if not folder.name.startswith(".")]
    spared = {data.current_release.resolve().name, previous if keep > 1 else None}
    for folder in (f for f in set(folders) - {*finished[:keep]} if f.name not in spared):
        shutil.rmtree(folder, ignore_errors=True)
