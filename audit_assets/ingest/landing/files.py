"""Lists the landing files that are ready to be read, with their days and content hashes."""

import difflib
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from audit_assets.errors import BrokeError
from audit_assets.ingest.landing.hashing import HashCache, Stamp, hash_files, read_stamp
from audit_assets.ingest.landing.writers import find_open_files
from audit_assets.project.model.tables import Project, Source
from audit_assets.settings import DataDir

FileFormat = Literal["delimited", "json", "parquet", "xlsx"]

_KINDS: dict[str, FileFormat] = {
    "csv": "delimited",
    "tsv": "delimited",
    "txt": "delimited",
    "json": "json",
    "jsonl": "json",
    "ndjson": "json",
    "parquet": "parquet",
    "xlsx": "xlsx",
    "xlsm": "xlsx",
}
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
_SETTLE_NS = 100_000_000
"""A file younger than this is watched for the rest of that time, to see whether it grows."""


@dataclass(frozen=True)
class LandingFile:
    folder: Path
    name: str
    """The path inside the source's folder."""
    sha256: str
    size: int
    day: date | None
    stamp: Stamp | None = None
    """How the file stood when it was hashed."""

    @property
    def path(self) -> Path:
        return self.folder / self.name

    def has_changed(self) -> bool:
        return self.stamp is not None and read_stamp(self.path) != self.stamp


@dataclass(frozen=True)
class Scan:
    files: tuple[LandingFile, ...]
    notices: tuple[str, ...]


def find_format(name: str) -> FileFormat | None:
    """The reader for a file of this name, if there is one."""
    lower = name.lower()
    _, dot, extension = lower.removesuffix(".gz").rpartition(".")
    kind = _KINDS.get(extension) if dot else None
    return None if lower.endswith(".gz") and kind in ("parquet", "xlsx") else kind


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
    place = f"landing/{source.name}"
    for path in (data.landing, folder):
        if path.is_symlink() and not path.exists():
            raise BrokeError(
                f"{path} is a link to {path.readlink()}, which does not exist, so new files would "
                "go unseen. Mount that folder, or mend the link."
            )
        if path.exists() and not path.is_dir():
            raise BrokeError(f"{path} is not a folder, so new files would go unseen. Move it away.")
    notices: dict[str, str] = {}
    stamps: dict[str, Stamp] = {}
    for name, stamp in _walk(str(folder)):
        if not _is_utf8(name):
            notices[name] = "is not read: its name is not valid UTF-8. Rename it."
        elif stamp is None:
            notices[name] = "is not read: it is a broken link, or not a regular file."
        elif find_format(name) is None:
            extensions = ", ".join(f".{extension}" for extension in _KINDS)
            notices[name] = f"is not read: save it as one of {extensions}, or move it away."
        else:
            stamps[name] = stamp

    cache = HashCache(data.state / "hashes" / f"{source.name}.json")
    hashes = cache.known(stamps)
    unknown = {name: folder / name for name in stamps if name not in hashes}
    if unknown:
        age = time.time_ns() - max(stamps[name].ctime_ns for name in unknown)
        time.sleep(min(max(_SETTLE_NS - age, 0), _SETTLE_NS) / 1e9)
        started_ns = time.time_ns()
        busy = find_open_files(folder, unknown)
        for name, digest in hash_files(unknown).items():
            if digest is None or name in busy or read_stamp(unknown[name]) != stamps[name]:
                notices[name] = "is still being written, and waits for the next run."
            else:
                hashes[name] = digest
        cache.save(stamps, hashes, started_ns)

    order = source.format.date_order
    days = {name: day_of(name, order) for name in sorted(hashes)}
    for name, day in days.items() if order is None else ():
        if day is None and (day_of(name, "dmy") or day_of(name, "mdy")):
            notices[name] = (
                "counts for the day it arrives, as do files named like it: to use the date in its"
                f" name, set format.date_order (dmy or mdy) on source {source.name}."
            )
            break

    return Scan(
        tuple(
            LandingFile(folder, name, digest, stamps[name].size, days[name], stamps[name])
            for name, digest in sorted(hashes.items())
        ),
        tuple(f"{place}/{_escape_name(name)} {notice}" for name, notice in sorted(notices.items())),
    )


def unread_files(data: DataDir, project: Project) -> tuple[str, ...]:
    """A notice for each file, or folder of files, in landing/ that belongs to no source."""
    sources = [source.name for source in project.sources]
    notices = []
    for entry in sorted(data.landing.iterdir()) if data.landing.is_dir() else ():
        if _is_ignored(entry.name) or (entry.is_dir() and entry.name in sources):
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
        if _is_ignored(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", parents | {real})
        else:
            yield prefix + entry.name, read_stamp(entry.path) if entry.is_file() else None


def _is_ignored(name: str) -> bool:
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
