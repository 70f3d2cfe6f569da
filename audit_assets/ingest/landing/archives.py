"""Lists, hashes and unpacks the members of zip archives."""

import hashlib
import re
import shutil
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

_DAMAGE = (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError)
"""What zipfile raises for damaged bytes."""
_LEAVING = re.compile(r"^/|^[A-Za-z]:|(?:^|/)\.\.(?:/|$)")


class ArchiveError(Exception):
    """No member of the archive can be trusted, or may be unpacked."""

    def __init__(self, problem: str, remedy: str, setting: str | None = None) -> None:
        super().__init__(problem)
        self.problem, self.remedy, self.setting = problem, remedy, setting


class Archive:
    """An open zip archive. A member's name is only ever a label, and never a path on disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _catch_damage():
            self._zip = ZipFile(path)

    def close(self) -> None:
        self._zip.close()

    def list_members(self) -> dict[str, ZipInfo]:
        """List the entries that are not folders, by their paths inside the archive."""
        members: dict[str, ZipInfo] = {}
        for entry in self._zip.infolist():
            path = entry.filename.replace("\\", "/")
            if _LEAVING.search(path):
                raise ArchiveError(
                    f"its member {path!r} has a path that leaves the archive",
                    "Pack it again with relative paths",
                )
            name = "/".join(part for part in path.split("/") if part not in ("", "."))
            if name in members:
                raise ArchiveError(f"it has two members named {name!r}", "Pack it again")
            if entry.file_size or not path.endswith("/"):
                members[name] = entry
        return members

    def hash_member(self, entry: ZipInfo) -> str:
        _require_plain_packing(entry)
        with _catch_damage(), self._zip.open(entry) as packed:
            digest = hashlib.sha256()
            while block := packed.read(2**18):
                digest.update(block)
        return digest.hexdigest()

    def unpack_member(self, entry: ZipInfo, to: Path) -> None:
        with _catch_damage(), self._zip.open(entry) as packed, to.open("wb") as file:
            shutil.copyfileobj(packed, file)


def is_link(entry: ZipInfo) -> bool:
    return stat.S_ISLNK(entry.external_attr >> 16)


def _require_plain_packing(entry: ZipInfo) -> None:
    """Refuse passwords, and the methods that zipfile unpacks with no bound on memory."""
    if entry.flag_bits & 1:
        problem = f"its member {entry.filename!r} needs a password"
        raise ArchiveError(problem, "Unpack it, and land its files")
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        problem = f"its member {entry.filename!r} is packed by another method than Deflate"
        raise ArchiveError(problem, "Unpack it, and land its files")
    if entry.header_offset < 0:
        raise ArchiveError("its start is missing", "Copy it again")


@contextmanager
def _catch_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ArchiveError(f"it is not a whole zip archive ({error})", "Copy it again") from None
