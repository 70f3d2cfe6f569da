"""Computes the checksums of released files, and finds the files that differ from the manifest."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from audit_assets.state.manifest import Damage, Release

BLOCK_BYTES = 128 << 10


def hash_files(paths: Iterable[Path]) -> dict[str, str]:
    """Compute each file's SHA-256, by its name."""
    with ThreadPoolExecutor() as pool:
        return dict(pool.map(lambda path: (path.name, _hash_file(path)), paths))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def find_damage(release: Release, keys: Iterable[str]) -> list[Damage]:
    """Check the names and sizes of these tables' files, and every byte that has a checksum.

    No result is remembered, because a file can change and keep its size and time.
    """
    keys = list(keys)
    found = {damage.path: damage for key in keys for damage in release.compare_listing(key)}
    rest = [entry for entry in release.list_checksums(keys) if entry[0] not in found]
    with ThreadPoolExecutor() as pool:
        changed = pool.map(lambda entry: next(filter(None, verify_blocks(*entry)), None), rest)
        return [*found.values(), *filter(None, changed)]


def verify_blocks(path: Path, sha256: str) -> Iterator[Damage | None]:
    """Yield None after each block read, so that a caller can pause, and then any damage."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                digest.update(block)
                yield None
    except OSError as error:
        yield Damage.from_error(path, error)
        return
    if digest.hexdigest() != sha256:
        yield Damage(path, "has changed since it was published: its checksum differs")
