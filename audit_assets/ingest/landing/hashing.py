"""Hashes files, and caches the hashes so that a run need not read its whole history again."""

import contextlib
import hashlib
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from audit_assets.state.caches import read_cache, write_cache

_FINE_TICK_NS = 50_000_000
_COARSE_TICK_NS = 2_000_000_000
_WORTH_A_THREAD = 2**20
_BLOCK = 2**23
"""After each block a thread waits for its turn, for milliseconds if another is importing."""


class Stamp(NamedTuple):
    """What the file system says of a file. Any write changes it, once the clock has ticked."""

    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int

    def is_older_than(self, moment_ns: int) -> bool:
        """Whether a write at that moment would have had another time."""
        tick = _FINE_TICK_NS if self.ctime_ns % 10_000_000 else _COARSE_TICK_NS
        return self.ctime_ns + tick < moment_ns


def read_stamp(path: Path | str) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path costs more than the call)
    except FileNotFoundError:
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def hash_files(paths: Mapping[str, Path]) -> dict[str, str | None]:
    """Each file's SHA-256, or None if it has gone."""
    large = {
        name: path
        for name, path in paths.items()
        if (stamp := read_stamp(path)) and stamp.size >= _WORTH_A_THREAD
    }
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        digests = pool.map(_hash, large.values())
        small = {name: _hash(path) for name, path in paths.items() if name not in large}
        return small | dict(zip(large, digests, strict=True))


def _hash(path: Path) -> str | None:
    with contextlib.suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
        digest = hashlib.sha256()
        while block := file.read(_BLOCK):
            digest.update(block)
        return digest.hexdigest()
    return None


class HashCache:
    """Stores hashes by file name and stamp."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @property
    def of_members(self) -> "HashCache":
        """The cache beside this one, for the members of archives."""
        return HashCache(self._path.with_suffix(".zip.json"))

    def known(self, stamps: Mapping[str, Stamp]) -> dict[str, str]:
        """The hashes of the files that stand as they did when they were hashed."""
        stored = self.read().items()
        return {name: digest for name, (digest, stamp) in stored if stamps.get(name) == stamp}

    def read(self) -> dict[str, tuple[str, Stamp]]:
        """Every stored hash, with its file's stamp."""
        stored = read_cache(self._path).items()
        return {name: (digest, Stamp(*stamp)) for name, (digest, *stamp) in stored}

    def save(self, stamps: Mapping[str, Stamp], hashes: Mapping[str, str], read_at_ns: int) -> None:
        entries = {
            name: [digest, *stamps[name]]
            for name, digest in hashes.items()
            if stamps[name].is_older_than(read_at_ns)
        }
        write_cache(self._path, entries)
