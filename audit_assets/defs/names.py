"""The names that a project's definitions have in Dagster."""

import re
from dataclasses import dataclass

import dagster as dg

from audit_assets.errors import UsageError


@dataclass(frozen=True)
class Names:
    """With a prefix, several projects can share a code location."""

    prefix: str | None = None

    def __post_init__(self) -> None:
        if self.prefix is not None and not re.fullmatch(r"[A-Za-z]\w*", str(self.prefix), re.ASCII):
            raise UsageError(
                f'prefix is "{self.prefix}". Dagster takes only a letter followed by letters, '
                'digits and underscores, such as "shop".'
            )

    def to_asset_key(self, table: str) -> dg.AssetKey:
        return dg.AssetKey([*filter(None, [self.prefix]), *table.split(".", 1)])

    def qualify(self, name: str) -> str:
        """Name a job, a sensor, a group or a resource."""
        return f"{self.prefix}_{name}" if self.prefix else name


NO_PREFIX = Names()
