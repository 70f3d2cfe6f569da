"""The stored format of a release's manifest, and the quick test of its files against it."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, ValidationError

from audit_assets.errors import BrokeError, UsageError
from audit_assets.settings import DataDir

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_OWN_CHECKSUM = "manifest_sha256"

Timestamp = Annotated[
    datetime,
    AfterValidator(lambda moment: moment.astimezone(UTC).replace(microsecond=0)),
    PlainSerializer(datetime.isoformat),
]
Split = Literal["day", "month"]


@dataclass(frozen=True)
class Damage:
    """One way in which a release differs from what was published."""

    path: Path
    problem: str
    is_denied: bool = False
    """This process may not read the file, which says nothing about its bytes."""

    @classmethod
    def from_error(cls, path: Path, error: OSError) -> Self:
        return cls(path, f"cannot be read: {error.strerror}", isinstance(error, PermissionError))

    def __str__(self) -> str:
        return f"{self.path} {self.problem}."


class DamagedReleaseError(BrokeError):
    """A released file or the manifest is not as it was published."""

    def __init__(self, damage: Damage) -> None:
        super().__init__(damage)
        self.damage = damage

    def __str__(self) -> str:
        return (
            f"{self.damage} `audit-assets run` writes the release again, if it is the current one."
        )


class ReleasedCheck(BaseModel, frozen=True):
    check: str
    rule: str
    verdict: str
    failures: int


class ReleasedTable(BaseModel, frozen=True):
    name: str
    rows: int
    version: int
    epoch: str
    snapshot: Mapping[str, str | int] | None
    """Where the engine keeps the table, if it is read in place and not from files."""
    columns: Mapping[str, str]
    data_at: Timestamp | None
    valid_until: Timestamp | None
    checks: tuple[ReleasedCheck, ...]
    split: Split | None = None
    """What each file holds. None means that one file holds the whole table."""
    files: Mapping[str, int]
    """The size of each file, by its name."""
    sha256: Mapping[str, str] = {}
    """The checksum of each file, by its name. Early releases of format 1 have none."""
    code_version: str | None = None
    """None in early releases, as is `grain`."""
    grain: tuple[str, ...] | None = None


class Provenance(BaseModel, frozen=True):
    """What a released table, or one upstream of it, had been built from."""

    code_version: str
    inputs: tuple[str, ...]
    as_of: date | None
    """None if its rows do not depend on the run's day."""
    is_behind: bool
    """It had read its inputs only for some days."""
    last_batch: int | None
    """A source's last batch that changed its rows, which was loaded at `loaded_at`."""
    loaded_at: Timestamp | None
    retracted: tuple[int, ...]
    digest: str | None = Field(default=None, exclude_if=lambda digest: digest is None)
    """Of a watched table's rows."""


def read_release_time(name: str) -> datetime:
    return datetime.strptime(name.partition("-")[0], "%Y%m%dT%H%M%S.%f%z")


class ReleasedBatch(BaseModel, frozen=True):
    id: int
    table: str
    file: str
    rows: int


class Release(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    project: str
    release: str
    """The release's name, which is also that of its folder."""
    published_at: Timestamp
    valid_until: Timestamp | None
    tables: Mapping[str, ReleasedTable]
    previous: str | None = None
    """The release that readers had before it."""
    git_commit: str | None = None
    git_dirty: bool | None = None
    batches: tuple[ReleasedBatch, ...] | None = None
    """Those that are new in it. None in early releases, as is `lineage`."""
    lineage: Mapping[str, Provenance] | None = None
    folder: Path = Field(exclude=True)

    @property
    def made_at(self) -> datetime:
        """The time in its name, which is finer than the whole seconds of `published_at`."""
        return read_release_time(self.release)

    def paths(self, key: str) -> list[Path]:
        table = self.tables[key]
        return [self.folder / table.name / name for name in table.files]

    def list_checksums(self, keys: Iterable[str]) -> list[tuple[Path, str]]:
        tables = [self.tables[key] for key in keys]
        return [(self.folder / t.name / name, t.sha256[name]) for t in tables for name in t.sha256]

    def compare_listing(self, key: str) -> Iterator[Damage]:
        """Compare the names and sizes in a table's folder with the manifest. It reads no file.

        A stray file is damage too, since a reader's `*.parquet` would take it in.
        """
        table = self.tables[key]
        if table.snapshot:
            return
        folder = self.folder / table.name
        try:
            found = measure_files(folder)
        except OSError as error:
            yield Damage.from_error(folder, error)
            return
        for name in sorted({*table.files, *found}):
            if name not in found:
                yield Damage(folder / name, "is missing")
            elif name not in table.files:
                yield Damage(folder / name, "was not published, and is not audited")
            elif found[name] != table.files[name]:
                yield Damage(folder / name, "has changed since it was published")
        if not found and not table.files:
            yield Damage(folder, "has no file")

    def to_manifest(self) -> str:
        stored = self.model_dump(mode="json")
        stored[_OWN_CHECKSUM] = _hash_manifest(stored)
        return json.dumps(stored, indent=2, ensure_ascii=False) + "\n"


def _hash_manifest(stored: Mapping[str, Any]) -> str:
    """Hash a manifest's keys and values, whatever their order and spacing in the file."""
    text = json.dumps(stored, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def measure_files(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in sorted(folder.glob("*.parquet"))}


def current_release(data: DataDir) -> Release | None:
    return read_release(data.current_release.resolve())


def read_release(folder: Path) -> Release | None:
    """Read the manifest in a release's folder. None means that there is no manifest."""
    path = folder / MANIFEST
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored["format_version"]) > FORMAT_VERSION:
            raise UsageError(
                f"Release {folder.name} has format {version}, and this version of audit-assets "
                f"knows formats up to {FORMAT_VERSION}. Upgrade audit-assets."
            )
        release = Release.model_validate({**stored, "folder": folder})
        # Either kind of checksum calls for the other, so one damaged key cannot hide both.
        has_checksums = any("sha256" in table for table in stored["tables"].values())
        written = stored.pop(_OWN_CHECKSUM, None)
        if (has_checksums or written) and written != _hash_manifest(stored):
            raise DamagedReleaseError(Damage(path, "is damaged (its checksum differs)"))
        return release
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BrokeError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError) as error:
        why = repr(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            why = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise DamagedReleaseError(Damage(path, f"is damaged ({why})")) from error
