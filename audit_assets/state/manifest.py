"""The current release as its manifest describes it, and whether its files are still those."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from audit_assets.errors import BrokeError, UsageError
from audit_assets.settings import DataDir

if TYPE_CHECKING:
    from audit_assets.engines.base import Pin

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


def refuse_newer(version: int) -> None:
    if version > FORMAT_VERSION:
        raise UsageError(
            f"The current release has format {version}, and this version of audit-assets knows "
            f"formats up to {FORMAT_VERSION}. Upgrade audit-assets."
        )


def file_sizes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in sorted(folder.glob("*.parquet"))}


@dataclass(frozen=True)
class ReleasedTable:
    version: int
    folder: Path
    sizes: Mapping[str, int]
    """Of each file, by its name."""
    pin: "Pin | None"
    """Where the engine keeps it, if it is read in place and not from files."""

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in self.sizes]

    def damage(self) -> str | None:
        """How its folder differs from what was audited. A reader's `*.parquet` takes strays too."""
        if self.pin:
            return None
        try:
            found = file_sizes(self.folder)
        except OSError as error:
            return f"{self.folder} cannot be read: {error.strerror}."
        for name in sorted({*self.sizes, *found}):
            if name not in found:
                return f"{self.folder / name} is missing."
            if name not in self.sizes:
                return f"{self.folder / name} was not published, and is not audited."
            if found[name] != self.sizes[name]:
                return f"{self.folder / name} has changed since it was published."
        return None if found else f"{self.folder} has no file."


@dataclass(frozen=True)
class Release:
    name: str
    published_at: datetime
    valid_until: datetime | None
    tables: Mapping[str, ReleasedTable]


def current_release(data: DataDir) -> Release | None:
    folder = data.current_release.resolve()
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        refuse_newer(manifest["format_version"])
        until = manifest["valid_until"]
        return Release(
            manifest["release"],
            datetime.fromisoformat(manifest["published_at"]),
            datetime.fromisoformat(until) if until else None,
            {
                key: ReleasedTable(
                    int(table["version"]),
                    folder / table["name"],
                    dict(table["files"]),
                    table.get("snapshot"),
                )
                for key, table in manifest["tables"].items()
            },
        )
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BrokeError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BrokeError(
            f"{path} is damaged ({error!r}). `audit-assets run` writes the release again."
        ) from error
