"""The config keys of sources and models, and how each is read."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from audit_assets.project.model import calendars
from audit_assets.project.model.tables import (
    Ages,
    Calendar,
    Freshness,
    History,
    Restatement,
    Role,
)
from audit_assets.project.parsing import values
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.feeds import read_feed
from audit_assets.project.parsing.formats import read_format
from audit_assets.project.parsing.layouts import read_layouts
from audit_assets.project.parsing.values import Fields, Reader
from audit_assets.project.problems import suggest

MATERIALIZATIONS = ("table", "view", "incremental")
INCREMENTAL_ONLY = ("incremental_strategy", "latest_by", "on_schema_change", "full_refresh")
UNRESERVED = ("restatement", "from", "upstream_assets", "layouts")
"""Built-in keys that a project may have as keys of its own, which then keep its meaning."""
HISTORY_RULES = (
    *("volume", "missing_day", "companions", "null_rate", "scale"),
    *("mix", "repeats", "hours", "shape", "variety", "swap", "parents", "old_rows", "future"),
    "deletions",
)
_EMAIL = r"\b[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}"
DEFAULTS: dict[str, Any] = {
    "materialized": "table",
    "on_schema_change": "fail",
    "release": False,
    "never_shrinks": False,
    "optional": False,
    "extract": "changes",
    "tags": [],
    "meta": {},
}


def source_keys(timezone: str) -> dict[str, Reader[Any]]:
    return _shared_keys(timezone) | {
        "optional": values.flag,
        "extract": values.choice("changes", "snapshot"),
        "expected": partial(read_calendar, timezone=timezone),
        "format": read_format,
        "from": read_feed,
        "layouts": read_layouts,
        "max_rejected": values.row_limit,
        "grain": values.columns,
        "no_grain": values.reason,
    }


def model_keys(timezone: str, materializations: Collection[str] = ()) -> dict[str, Reader[Any]]:
    return _shared_keys(timezone) | {
        "materialized": partial(_read_materialized, known=[*MATERIALIZATIONS, *materializations]),
        "incremental_strategy": values.choice("append", "merge", "delete+insert"),
        "unique_key": values.columns,
        "latest_by": values.columns,
        "partition_by": values.column,
        "on_schema_change": values.choice(
            "fail", "ignore", "append_new_columns", "sync_all_columns"
        ),
        "full_refresh": values.flag,
        "release": values.flag,
        "never_shrinks": values.flag,
        "restatement": _read_restatement,
        "grain": values.columns,
        "no_grain": values.reason,
    }


def _shared_keys(timezone: str) -> dict[str, Reader[Any]]:
    return {
        "description": values.description,
        "allow_empty": values.reason,
        "freshness": _read_freshness,
        "loaded_at_field": values.column,
        "deadline": partial(read_calendar, timezone=timezone),
        "history": _read_history,
        "event_time": values.names,
        "tags": values.names,
        "upstream_assets": values.names,
        "owners": _read_owners,
        "meta": values.mapping,
        "persist_docs": _read_persist_docs,
    }


def read_calendar(node: Node, timezone: str) -> Calendar | None:
    if node.value is None or node.value is False:
        return None
    if not isinstance(node.value, dict):
        return Calendar(_read_cron(node), timezone)
    fields = Fields(node, ("cron", "holidays", "timezone"))
    found = Calendar(
        fields.require("cron", _read_cron, ""),
        fields.get("timezone", values.timezone, timezone),
        fields.get("holidays", read_holidays, None),
    )
    return found if fields.is_valid else None


def read_holidays(node: Node) -> str | None:
    if node.value is None:
        return None
    if problem := calendars.find_holidays_problem(values.text(node)):
        raise node.mistake(problem)
    return values.text(node)


def _read_cron(node: Node) -> str:
    if problem := calendars.find_cron_problem(values.text(node)):
        raise node.mistake(problem)
    return values.text(node)


def _read_materialized(node: Node, known: Collection[str]) -> str:
    if values.text(node) not in known:
        wanted = "table, view, incremental or the name of a file in materializations/"
        raise node.is_not(wanted, suggest(node.text, known))
    return values.text(node)


def _read_freshness(node: Node) -> Freshness:
    limits = ("warn_after", "error_after", "event_warn_after", "event_error_after")
    if not isinstance(node.value, dict):
        raise node.is_not("{warn_after: 26h, error_after: 50h}, or {reason: why there is none}")
    fields = Fields(node, (*limits, "loaded_at_field", "reason"))
    ages = [fields.get(limit, values.duration, None) for limit in limits]
    found = Freshness(
        Ages(*ages[:2]),
        fields.get("loaded_at_field", values.column, None),
        Ages(*ages[2:]),
        fields.get("reason", values.reason, None),
    )
    if not fields.is_valid:
        return found
    for prefix, pair in (("", found.arrival), ("event_", found.event)):
        if pair.warn_after and pair.error_after and pair.warn_after > pair.error_after:
            node.report(f"{prefix}warn_after is later than {prefix}error_after. Swap them.")
    if not (found.arrival.error_after or found.event.error_after or found.reason):
        node.report(
            "freshness has no error_after, so stale data would stay trusted. "
            'Add error_after, or say why not with "reason".'
        )
    return found


def _read_history(node: Node) -> History:
    if node.value is True:
        return History(enabled=True)
    off_needs_reason = "To switch history off, say why: history: {enabled: false, reason: ...}."
    if node.value is False:
        raise node.mistake(off_needs_reason)
    readers: dict[str, Reader[Any]] = {
        "enabled": values.flag,
        "reason": values.reason,
        "group_by": values.column,
        "day_column": values.column,
        "skip": _read_skips,
        "roles": _read_roles,
        "waiver": values.waiver,
    }
    fields = Fields(node, readers)
    found = replace(History(enabled=True), **fields.read(readers))
    if fields.is_valid and not found.enabled and not found.reason:
        raise node.mistake(off_needs_reason)
    if fields.is_valid and found.enabled and found.reason:
        raise node.mistake("history has a reason, but is on. Add enabled: false, or remove reason.")
    return found


def _read_restatement(node: Node) -> Restatement:
    if not isinstance(node.value, dict):
        raise node.is_not('limits such as {warn_if: ">0", error_if: ">5%"}')
    readers = dict.fromkeys(("warn_if", "error_if"), values.threshold)
    return Restatement(**Fields(node, readers).read(readers))


def _read_skips(node: Node) -> dict[str, str]:
    if not isinstance(node.value, dict):
        raise node.is_not("a mapping from a rule or column to the reason for skipping it")
    return Fields(node, node.value).read(dict.fromkeys(node.value, values.reason))


def _read_roles(node: Node) -> dict[str, Role]:
    if not isinstance(node.value, dict):
        raise node.is_not("a mapping from a column to its role")

    def read_role(entry: Node) -> Role:
        if entry.value in (Role.EVENT_TIME, Role.TIME):
            raise entry.mistake("To say which columns are event times, list them in event_time.")
        return Role(values.choice("amount", "id", "code", "calendar", "category", "text")(entry))

    return Fields(node, node.value).read(dict.fromkeys(node.value, read_role))


def _read_owners(node: Node) -> tuple[str, ...]:
    """Read the owners. Dagster would refuse to load an asset with a malformed address."""
    owners = values.names(node)
    for owner in owners:
        if "@" in owner and not re.fullmatch(_EMAIL, owner):
            node.report(f'The owner "{owner}" is not an email address. Give one, or a team name.')
    return owners


def _read_persist_docs(node: Node) -> dict[str, bool]:
    if isinstance(node.value, bool):
        return {"relation": node.value, "columns": node.value}
    readers = dict.fromkeys(["relation", "columns"], values.flag)
    return Fields(node, readers).read(readers)
