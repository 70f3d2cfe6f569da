"""A user's dbt project: where it is, and what dbt's manifest says of it.

The fields of `Manifest` and its parts are the keys of the stored `dbt_manifest.json`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MANIFEST_FILE = "dbt_manifest.json"


@dataclass(frozen=True, kw_only=True)
class DbtSettings:
    """The key `dbt` of the project file."""

    project_dir: Path
    executable: str = "dbt"
    profiles_dir: Path | None = None
    target: str | None = None
    vars: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class DbtNode:
    """A model, seed or snapshot."""

    id: str
    name: str
    """With its version, if it has one."""
    package: str
    folders: tuple[str, ...]
    file: str
    materialized: str
    other_database: str | None
    schema: str
    alias: str
    parents: tuple[str, ...]
    """The ids of the nodes and sources that it reads."""
    language: str
    code: str
    code_parts: Mapping[str, str]
    """A hash of each file, var and setting that decides its rows."""
    description: str
    columns: Mapping[str, str]
    """The description of each documented column."""
    unique_key: tuple[str, ...]
    full_refresh: bool | None
    tags: tuple[str, ...]
    meta: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class DbtSource:
    id: str
    group: str
    name: str
    file: str
    is_in_database: bool
    """False if it is a file, or in an attached database."""
    schema: str
    identifier: str
    description: str
    loaded_at: str | None
    """Its `loaded_at_field` or `loaded_at_query`."""
    warn_after: int | None
    error_after: int | None
    """In seconds."""

    @property
    def title(self) -> str:
        return f"{self.group}.{self.name}"

    @property
    def has_freshness(self) -> bool:
        return bool(self.loaded_at and (self.warn_after or self.error_after))


@dataclass(frozen=True, kw_only=True)
class DbtTest:
    """A data test or a unit test."""

    id: str
    name: str
    file: str
    kind: str
    """The name of a generic test, or else `singular` or `unit`."""
    description: str
    attached_to: str | None
    parents: tuple[str, ...]
    columns: tuple[str, ...]
    only_warns: bool
    error_if: str | None
    """None if one row fails it."""
    where: str | None


@dataclass(frozen=True, kw_only=True)
class Manifest:
    name: str
    adapter: str
    nodes: tuple[DbtNode, ...]
    sources: tuple[DbtSource, ...]
    tests: tuple[DbtTest, ...]
    disabled_tests: Mapping[str, str]
    """The file of each, by its name."""


@dataclass(frozen=True)
class DbtProject:
    settings: DbtSettings
    manifest: Manifest

    @property
    def is_gated(self) -> bool:
        """Only a DuckDB file can be copied, and so built in private."""
        return self.manifest.adapter == "duckdb"
