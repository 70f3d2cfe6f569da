"""Where a source's rows come from, as its `from` declares.

A URL is kept as it is written. Its `env_var()` calls are resolved only by a pull, so that no
secret is in a loaded project, and readers need none.
"""

from dataclasses import dataclass, field
from datetime import timedelta


@dataclass(frozen=True, kw_only=True)
class Pulled:
    """A feed from which an extractor takes batches."""

    timeout: timedelta = timedelta(seconds=60)
    """How long the origin may stay silent."""


@dataclass(frozen=True, kw_only=True)
class FromFiles(Pulled):
    url: str = field(repr=False)
    settle: timedelta | None = None
    """How old a file must be before it is taken for whole."""
    known_hosts: str | None = None
    """For SFTP, the file of host keys."""
    private_key: str | None = None


@dataclass(frozen=True, kw_only=True)
class FromDatabase(Pulled):
    url: str = field(repr=False)
    table: str | None = None
    query: str | None = None
    cursor: str | None = None
    """Without it, each pull is a snapshot."""
    key: tuple[str, ...] = ()
    lookback: timedelta | int | None = None
    """How far behind the cursor each pull starts. A number is for a cursor that is a number."""
    reconcile: tuple[str, ...] = ()
    full_check_every: timedelta | None = None
    """None compares with the origin in every pull."""


@dataclass(frozen=True, kw_only=True)
class FromPython(Pulled):
    path: str
    """Relative to the project's folder."""


@dataclass(frozen=True, kw_only=True)
class FromTable:
    """A table in the target that something else writes."""

    table: str
    key: tuple[str, ...] = ()


Feed = FromFiles | FromDatabase | FromPython | FromTable
