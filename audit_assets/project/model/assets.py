"""A user's own Dagster assets, as monitoring sees them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from audit_assets.project.model.tables import Calendar, Freshness

LAYER = "dagster"
"""The asset `raw/orders` is the table `dagster.raw.orders`."""


def to_table_key(path: Iterable[str]) -> str:
    return ".".join([LAYER, *path])


def is_asset_key(key: str) -> bool:
    return key.startswith(f"{LAYER}.")


@dataclass(frozen=True)
class Fault:
    """A failure that stands until the asset, or that partition of it, passes."""

    kind: Literal["broke", "unfinished", "blocked", "held", "failed_check", "warned"]
    message: str
    since: datetime
    """`unfinished` is stored in advance, and is a failure only if it still stands at this time."""
    partition: str = ""
    check: str = ""
    advice: str = ""


@dataclass(frozen=True)
class Deadline:
    """When an asset must be materialized: by a calendar, or within a window of the last time."""

    calendar: Calendar | None = None
    lead: timedelta | None = None
    """How long before a moment of the calendar a materialization counts toward it."""
    window: timedelta | None = None
    warn_window: timedelta | None = None
    is_policy: bool = False


@dataclass(frozen=True)
class Audited:
    """What monitoring must know of an asset that has the gate."""

    freshness: Freshness
    allow_empty: str | None
    timezone: str


@dataclass(frozen=True)
class Watched:
    """One asset as the sensor last found it in Dagster."""

    inputs: tuple[str, ...] = ()
    deadline: Deadline | None = None
    is_external: bool = False
    """Something other than Dagster writes it."""
    built_at: datetime | None = None
    has_time_partitions: bool = False
    awaited: tuple[str, datetime] | None = None
    """Its first missing partition, and since when that could have been materialized."""
    faults: tuple[Fault, ...] = ()


@dataclass(frozen=True)
class OpenRun:
    run_id: str
    since: datetime
    deadline: datetime
    assets: tuple[str, ...]


@dataclass(frozen=True)
class Watch:
    """What the sensor of `watch_assets` saw when it last looked."""

    looked_at: datetime
    settled_at: datetime
    """Every run created before this had ended."""
    location: str | None = None
    timezone: str = "UTC"
    assets: Mapping[str, Watched] = field(default_factory=dict)
    """By table key, each after its inputs."""
    runs: tuple[OpenRun, ...] = ()
