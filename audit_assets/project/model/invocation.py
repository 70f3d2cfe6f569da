"""The options of a run and the bindings of a build, as templates receive them."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from audit_assets.sql import quoting


@dataclass(frozen=True)
class Invocation:
    """The options of a run."""

    as_of: date
    first_day: date | None = None
    last_day: date | None = None
    full_refresh: bool = False
    fail_fast: bool = False
    store_failures: bool = False
    warn_error: bool = False
    debug: bool = False
    which: str = "run"
    log: Callable[[str], None] = logging.getLogger("audit_assets").info
    stop_if_ended: Callable[[], None] = lambda: None
    """Raises if the run has been told to end. It is called just before anything is published."""
    start_anew: bool = False
    checks_restatement: bool = True
    """False in a drill, whose faults in models are there to test the checks on data."""
    pulls: bool = True
    """False in a drill, which replays what was pulled and must not reach any origin."""
    env_vars: Mapping[str, str] = field(default_factory=dict)
    """What a unit test puts in place of environment variables."""
    macro_values: Mapping[str, Any] = field(default_factory=dict)
    """What a unit test has macros return."""


def _every_row(expressions: Sequence[str]) -> str:
    return "true"


@dataclass(frozen=True)
class Bindings:
    """What the names in a template stand for. The defaults describe a full build.

    Each callable takes a `layer.name` and gives SQL that can follow `from` and take an alias.
    """

    is_incremental: bool = False
    relation: Callable[[str], str] = quoting.relation
    """For `ref()`, `source()` and `this`."""
    changes: Callable[[str], str] | None = None
    """For `changes()`; None means the whole relation."""
    touched: Callable[[str], str] | None = None
    """For `touched()`; None means the whole relation."""
    is_affected: Callable[[Sequence[str]], str] = _every_row
    """For `is_affected(*expressions)`: a condition that holds for the keys being rebuilt."""


def _digest(key: str) -> str:
    """Give a short name that holds no layer's name, so that it cannot pass for a table's own."""
    return hashlib.sha256(key.encode()).hexdigest()[:16]


def name_whole(key: str) -> str:
    """Name the placeholder for all of a table's rows."""
    return f"__whole_{_digest(key)}"


def name_changes(key: str) -> str:
    """Name the placeholder for a table's `changes()` or `touched()`."""
    return f"__new_{_digest(key)}"


def bind_placeholders(*, is_incremental: bool) -> Bindings:
    """Bind each table to a placeholder, so that the SQL shows how the template reads it."""

    def changes(key: str) -> str:
        return quoting.quote(name_changes(key))

    return Bindings(is_incremental, lambda key: quoting.quote(name_whole(key)), changes, changes)
