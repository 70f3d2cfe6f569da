"""The stored format of a release's manifest, and the test of a release's files against it."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, ValidationError

from audit_assets.errors import BrokeError, UsageError
from audit_assets.settings import DataDir

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

Timestamp = Annotated[
    datetime,
    AfterValidator(lambda moment: moment.astimezone(UTC).replace(microsecond=0)),
    PlainSerializer(datetime.isoformat),
]
Split = Literal["day", "month"]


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


class Release(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    project: str
    release: str
    """The release's name, which is also that of its folder."""
    published_at: Timestamp
    valid_until: Timestamp | None
    tables: Mapping[str, ReleasedTable]
    folder: Path = Field(exclude=True)

    def paths(self, key: str) -> list[Path]:
        table = self.tables[key]
        return [self.folder / table.name / name for name in table.files]

    def find_damage(self, key: str) -> str | None:
        """Say how a table's folder differs from what was published, if it does.

        A stray file is damage too, since a reader's `*.parquet` would take it in.
        """
        table = self.tables[key]
        if table.snapshot:
            return None
        folder = self.folder / table.name
        try:
            found = measure_files(folder)
        except OSError as error:
            return f"{folder} cannot be read: {error.strerror}."
        for name in sorted({*table.files, *found}):
            if name not in found:
                return f"{folder / name} is missing."
            if name not in table.files:
                return f"{folder / name} was not published, and is not audited."
            if found[name] != table.files[name]:
                return f"{folder / name} has changed since it was published."
        return None if found else f"{folder} has no file."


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
                f"The current release has format {version}, and this version of audit-assets knows "
                f"formats up to {FORMAT_VERSION}. Upgrade audit-assets."
            )
        return Release.model_validate({**stored, "folder": folder})
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BrokeError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError) as error:
        why = repr(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            why = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise BrokeError(
            f"{path} is damaged ({why}). `audit-assets run` writes the release again."
        ) from error
