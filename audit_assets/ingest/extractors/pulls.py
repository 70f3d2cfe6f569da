"""Defines what an extractor is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

from audit_assets.engines.base import Engine
from audit_assets.project.model.tables import Project, Source
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.ledger import Batch


@dataclass(frozen=True)
class PullRequest:
    project: Project
    source: Source
    state: Mapping[str, Any]
    """What the last published pull left. It is empty before the first."""
    folder: Path
    """An empty folder. The files written there join landing, under the same relative names, only
    if the gate publishes them."""
    scratch: Path
    number: int
    """For the names of its files."""
    now: datetime
    engine: Engine
    batches: Sequence[Batch]
    """Those that Bronze has."""
    progress: Callable[[str], None]

    @property
    def today(self) -> date:
        return self.now.astimezone(load_zone(self.project.timezone)).date()

    def find_zone(self, name: str | None) -> str:
        """Give the zone of this column's times that have no offset."""
        column = next(column for column in self.source.columns if column.name == name)
        return self.source.format.override(column.format).timezone or self.project.timezone


@dataclass(frozen=True)
class Totals:
    """What the origin held in the snapshot from which a pull read."""

    at: datetime
    rows: int
    sums: Mapping[str, str]
    """By column, as exact text."""
    withheld: int = 0
    """The origin's changes that were not pulled again, since a person had retracted them."""


@dataclass(frozen=True)
class Pull:
    state: Mapping[str, Any]
    """For the next pull, as values that JSON holds. It commits with the pull's batches."""
    notices: tuple[str, ...] = ()
    totals: Totals | None = None
    agreed_at: datetime | None = None
    """For a pull that took no totals, when the last were taken."""
