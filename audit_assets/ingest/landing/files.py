"""Lists the landing files that are ready to be read, with their days and content hashes."""

import difflib
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from threading import Thread
from typing import Literal
from zipfile import ZipInfo

from audit_assets.errors import BrokeError
from audit_assets.ingest.landing.archives import Archive, ArchiveError, is_link
from audit_assets.ingest.landing.hashing import HashCache, Stamp, hash_files, read_stamp
from audit_assets.ingest.landing.writers import find_open_files
from audit_assets.project.model.tables import Project, Source
from audit_assets.settings import DataDir

FileFormat = Literal["delimited", "json", "parquet", "workbook", "zip"]

_KINDS: dict[str, FileFormat] = {
    "csv": "delimited",
    "tsv": "delimited",
    "txt": "delimited",
    "json": "json",
    "jsonl": "json",
    "ndjson": "json",
    "parquet": "parquet",
    "xlsx": "workbook",
    "xlsm": "workbook",
    "xls": "workbook",
    "zip": "zip",
}
_NOT_DATA = re.compile(
    r"(?:\.(?:md|rst|log|png|jpe?g|gif|svg|ico|md5|sha\d*|crc|sig|done|ok|py|sh|bat|ps1|ya?ml)"
    r"|(?:^|/)(?:readme|leia-?me|licen[cs]e|_(?:started|committed)_\d+|_(?:common_)?metadata))$",
    re.IGNORECASE,
)
"""Notes, pictures, checksums, markers and scripts. Any other file may hold rows."""
_TEMPORARY_ENDINGS = (
    *("~", "#", ".tmp", ".temp", ".swp", ".bak", ".lock"),
    *(".part", ".partial", ".filepart", ".crdownload", ".download"),
)
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "_success", "_temporary", "readme.md"}
_DAYS = (
    re.compile(r"(?<!\d)((?:19|20)\d\d)([-_./])(\d\d)\2(\d\d)(?!\d)"),
    re.compile(r"(?<!\d)((?:19|20)\d\d)()(\d\d)(\d\d)(?:\d{4}|\d{6})?(?!\d)"),
    re.compile(r"year=(\d{4})(/)month=(\d\d?)/day=(\d\d?)(?!\d)"),
)
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d)([-_.]?)(\d\d)\2(20\d\d)(?!\d)")
_STILL_WRITTEN = "is still being written, and waits for the next run."
_AHEAD_SECONDS = 5
"""A folder that hangs must do so within the run, where the run's deadline applies."""
_SETTLE_NS = 100_000_000
"""A file younger than this is watched for the rest of that time, to see whether it grows."""


@dataclass(frozen=True)
class LandingFile:
    folder: Path
    name: str
    """The path inside the source's folder. For a member, the archive counts as a folder."""
    sha256: str
    size: int
    day: date | None
    stamp: Stamp | None = None
    """How the file stood when it was hashed."""
    archive: str | None = None
    member: ZipInfo | None = field(default=None, compare=False)
    """With `archive`, where the content is packed."""
    refusal: ArchiveError | None = field(default=None, compare=False)
    """Why this file, an archive, gave no members."""

    @property
    def path(self) -> Path:
        return self.folder / (self.archive or self.name)

    def has_changed(self) -> bool:
        return self.stamp is not None and read_stamp(self.path) != self.stamp


@dataclass(frozen=True)
class Scan:
    files: tuple[LandingFile, ...]
    notices: tuple[str, ...]
    unread: tuple[str, ...] = ()
    """A sentence for each file that may hold rows and that no reader takes."""


@dataclass
class _Remarks:
    """What a scan has to say, by file name."""

    notices: dict[str, str] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)

    def note_unknown_format(self, name: str, size: int) -> None:
        extensions = ", ".join(f".{extension}" for extension in _KINDS)
        remarks = self.unread if size and not _NOT_DATA.search(name) else self.notices
        remarks[name] = f"is not read: save it as one of {extensions}, or move it away."


def find_format(name: str) -> FileFormat | None:
    """The reader for a file of this name, if there is one."""
    lower = name.lower()
    _, dot, extension = lower.removesuffix(".gz").rpartition(".")
    kind = _KINDS.get(extension) if dot else None
    return None if lower.endswith(".gz") and kind not in ("delimited", "json") else kind


def day_of(name: str, order: str | None = None) -> date | None:
    """The first date in a file's name, else the last one in its folders."""
    folders, _, base = name.rpartition("/")
    for text, step in ((base, 1), (folders, -1)):
        for pattern in _DAYS if text else ():
            for year, _, month, day in pattern.findall(text)[::step]:
                try:
                    return date(int(year), int(month), int(day))
                except ValueError:
                    continue
        # Only by a declared order: dating 31-03 but not 01-03 would put them out of sequence.
        for first, _, second, year in _YEAR_LAST.findall(text)[::step]:
            if order in ("dmy", "mdy"):
                day, month = (first, second) if order == "dmy" else (second, first)
                with suppress(ValueError):
                    return date(int(year), int(month), int(day))
    return None


def scan(data: DataDir, source: Source) -> Scan:
    """The source's files that are ready, by name, and a notice for each one that is not."""
    folder = data.landing / source.name
    for path in (data.landing, folder):
        if path.is_symlink() and not path.exists():
            raise BrokeError(
                f"{path} is a link to {path.readlink()}, which does not exist, so new files would "
                "go unseen. Mount that folder, or mend the link."
            )
        if path.exists() and not path.is_dir():
            raise BrokeError(f"{path} is not a folder, so new files would go unseen. Move it away.")
    return scan_folder(folder, source, locate_hashes(data, source))


@contextmanager
def hashing_ahead(data: DataDir, sources: Sequence[Source]) -> Iterator[None]:
    """Fill the caches of hashes on another core, while the block runs.

    A later scan trusts those hashes as it does any that are cached, and meets any error again.
    """

    def scan_all() -> None:
        for source in sources:
            with suppress(Exception):
                scan(data, source)

    thread = Thread(target=scan_all, daemon=True)
    thread.start()
    yield
    thread.join(_AHEAD_SECONDS)


def locate_hashes(data: DataDir, source: Source) -> Path:
    return data.state / "hashes" / f"{source.name}.json"


def scan_folder(folder: Path, source: Source, cache_path: Path) -> Scan:
    """Scan any folder as the source's, and keep its files' hashes at `cache_path`."""
    remarks, order = _Remarks(), source.format.date_order
    stamps, cache = _list_readable(folder, remarks), HashCache(cache_path)
    hashes = _hash_settled(folder, stamps, cache, remarks)
    files = [
        LandingFile(folder, name, digest, stamps[name].size, day_of(name, order), stamps[name])
        for name, digest in hashes.items()
    ]
    files = _open_archives(files, source, cache.of_members, remarks)
    files.sort(key=lambda file: file.name)
    for file in files if order is None else ():
        if file.day is None and (day_of(file.name, "dmy") or day_of(file.name, "mdy")):
            remarks.notices[file.name] = (
                "counts for the day it arrives, as do files named like it: to use the date in its"
                f" name, set format.date_order (dmy or mdy) on source {source.name}."
            )
            break

    def write(texts: dict[str, str]) -> tuple[str, ...]:
        place = f"landing/{source.name}"
        return tuple(f"{place}/{_escape_name(name)} {texts[name]}" for name in sorted(texts))

    return Scan(tuple(files), write(remarks.notices), write(remarks.unread))


def _list_readable(folder: Path, remarks: _Remarks) -> dict[str, Stamp]:
    stamps: dict[str, Stamp] = {}
    for name, stamp in _walk(str(folder)):
        if not _is_utf8(name):
            remarks.unread[name] = "is not read: its name is not valid UTF-8. Rename it."
        elif stamp is None:
            remarks.unread[name] = "is not read: it is a broken link, or not a regular file."
        elif find_format(name) is None:
            remarks.note_unknown_format(name, stamp.size)
        else:
            stamps[name] = stamp
    # People convert an .xls and leave both. The bytes differ, so neither passes for a repeat.
    for name in [name for name in stamps if name.lower().endswith(".xls")]:
        if twins := [twin for end in ("xlsx", "csv") if (twin := name[:-3] + end) in stamps]:
            del stamps[name]
            remarks.unread[name] = (
                f"is not read while {twins[0]} is beside it, which may hold the same rows. Move"
                " one away, or rename one if they differ."
            )
    return stamps


def _hash_settled(
    folder: Path, stamps: dict[str, Stamp], cache: HashCache, remarks: _Remarks
) -> dict[str, str]:
    """Hash the files that nothing is writing."""
    hashes = cache.known(stamps)
    unknown = {name: folder / name for name in stamps if name not in hashes}
    if unknown:
        age = time.time_ns() - max(stamps[name].ctime_ns for name in unknown)
        time.sleep(min(max(_SETTLE_NS - age, 0), _SETTLE_NS) / 1e9)
        started_ns = time.time_ns()
        busy = find_open_files(folder, unknown)
        for name, digest in hash_files(unknown).items():
            if digest is None or name in busy or read_stamp(unknown[name]) != stamps[name]:
                remarks.notices[name] = _STILL_WRITTEN
            else:
                hashes[name] = digest
        cache.save(stamps, hashes, started_ns)
    return hashes


def _open_archives(
    files: list[LandingFile], source: Source, cache: HashCache, remarks: _Remarks
) -> list[LandingFile]:
    """Replace each archive by its members. One that is refused stays, for the loader to report.

    A member is known by its own content, so it is a repeat if it also lands unpacked.
    """
    archives = [file for file in files if find_format(file.name) == "zip"]
    if not archives:
        return files
    found = [file for file in files if find_format(file.name) != "zip"]
    started_ns, known = time.time_ns(), cache.read()
    for file in archives:
        try:
            with closing(Archive(file.path)) as archive:
                members = [
                    replace(member, sha256=_hash_member(archive, member, known))
                    for member in _choose_members(file, archive, source, remarks)
                ]
        except ArchiveError as error:
            members = [replace(file, refusal=error)]
        except FileNotFoundError:
            continue
        if file.has_changed():
            remarks.notices[file.name] = _STILL_WRITTEN
        else:
            found += members
    stamps = {file.name: file.stamp for file in found if file.member and file.stamp}
    hashes = {file.name: file.sha256 for file in found if file.member}
    if {name: (hashes[name], stamp) for name, stamp in stamps.items()} != known:
        cache.save(stamps, hashes, started_ns)
    return found


def _hash_member(archive: Archive, file: LandingFile, known: dict[str, tuple[str, Stamp]]) -> str:
    assert file.member
    digest, stamp = known.get(file.name, ("", None))
    return digest if stamp == file.stamp else archive.hash_member(file.member)


def _choose_members(
    file: LandingFile, archive: Archive, source: Source, remarks: _Remarks
) -> list[LandingFile]:
    """List the members to read, not yet hashed, and remark on the others."""
    chosen, settings, unread = [], source.format, len(remarks.unread)
    for inner, entry in archive.list_members().items():
        name, parts = f"{file.name}/{inner}", inner.split("/")
        if any(map(is_ignored, parts)) or not _is_wanted(inner, settings.members):
            continue
        if is_link(entry) or find_format(inner) == "zip":
            remarks.unread[name] = "is not read: it is a link or an archive. Land its content."
        elif find_format(inner) is None:
            remarks.note_unknown_format(name, entry.file_size)
        else:
            day = day_of(name, settings.date_order)
            member = replace(file, name=name, size=entry.file_size, day=day)
            chosen.append(replace(member, archive=file.name, member=entry))
    if not chosen and len(remarks.unread) == unread:
        wanted = "that matches format.members" if settings.members else "of data"
        remarks.unread[file.name] = f"is not read: it holds no file {wanted}. Move it away."
    if sum(member.size for member in chosen) > (limit := settings.limits.max_unpacked_bytes):
        problem = f"its unpacked size is past the limit of {limit:,}"
        raise ArchiveError(problem, "Fix the file", "max_unpacked_bytes")
    if source.extract == "snapshot" and len({member.day for member in chosen}) < len(chosen):
        problem = "it has several files for one day, and only one of them would be the snapshot"
        raise ArchiveError(problem, "Join them into one file", "members")
    return chosen


def _is_wanted(member: str, pattern: str | None) -> bool:
    names = (member, member.rpartition("/")[2])
    return not pattern or any(fnmatchcase(name.lower(), pattern.lower()) for name in names)


def unread_files(data: DataDir, project: Project) -> tuple[str, ...]:
    """A notice for each file, or folder of files, in landing/ that belongs to no source."""
    sources = [source.name for source in project.sources]
    notices = []
    for entry in sorted(data.landing.iterdir()) if data.landing.is_dir() else ():
        if is_ignored(entry.name) or (entry.is_dir() and entry.name in sources):
            continue
        if entry.is_dir():
            names = sorted(name for name, _ in _walk(str(entry)))
            if not names:
                continue
            more = f" (and {len(names) - 1:,} more in that folder)" if names[1:] else ""
            subject = f"{entry.name}/{names[0]}{more}"
        else:
            subject = entry.name
        stem = re.sub(r"[\W\d_]+", "_", entry.name.partition(".")[0].lower()).strip("_")
        if close := difflib.get_close_matches(stem, sources, n=1):
            advice = f"Did you mean landing/{close[0]}/?"
        else:
            advice = f"A source reads the folder of its own name: {', '.join(sources) or 'none'}."
        notices.append(f"No source reads landing/{_escape_name(subject)}. {advice}")
    return tuple(notices)


def _walk(
    folder: str, prefix: str = "", parents: frozenset[str] = frozenset()
) -> Iterator[tuple[str, Stamp | None]]:
    real = os.path.realpath(folder)
    if real in parents:  # A link back to a folder above.
        return
    try:
        entries = list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    for entry in entries:
        if is_ignored(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", parents | {real})
        else:
            yield prefix + entry.name, read_stamp(entry.path) if entry.is_file() else None


def is_ignored(name: str) -> bool:
    """Whether a file or folder of this name is hidden, temporary or the system's own."""
    lower = name.lower()
    return (
        lower.startswith((".", "~$"))
        or lower.endswith(_TEMPORARY_ENDINGS)
        or lower in _SYSTEM_FILES
    )


def _is_utf8(name: str) -> bool:
    return name.isascii() or _escape_name(name) == name


def _escape_name(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
