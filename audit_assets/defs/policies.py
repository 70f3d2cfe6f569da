"""Dagster freshness policies, from the declarations.

A policy sees only when an asset was last materialized, and alerts nobody. It shows in the UI
whether the pipeline ran; the `fresh` check and the sensors judge whether the data is new.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import cache

import dagster as dg

from audit_assets.project.model.calendars import normalize_cron
from audit_assets.project.model.tables import Project, Table
from audit_assets.project.validation.timing import longest_gap, shortest_gap

_SHORTEST = timedelta(minutes=1)  # Dagster takes no shorter window.


def build_table_policy(project: Project, table: Table) -> dg.FreshnessPolicy | None:
    """Build the table's policy, or None if there is no deadline, age limit or schedule."""
    return _build_policy(project, [table])


def build_release_policy(project: Project) -> dg.FreshnessPolicy | None:
    """Build a policy from the strictest deadline or age limit of the released tables."""
    return _build_policy(project, project.released)


@cache  # Dagster walks the expression each time, which adds up over many tables.
def _build_cron_policy(cron: str, timezone: str) -> dg.FreshnessPolicy:
    return dg.FreshnessPolicy.cron(cron, shortest_gap(cron), timezone)


def _build_policy(project: Project, tables: Sequence[Table]) -> dg.FreshnessPolicy | None:
    deadlines = {table.deadline for table in tables if table.deadline}
    if len(deadlines) == 1 and not (deadline := next(iter(deadlines))).holidays:
        return _build_cron_policy(normalize_cron(deadline.cron), deadline.timezone)

    ages = [age for table in tables for age in (table.freshness.arrival, table.freshness.event)]
    limits = [age.error_after for age in ages if age.error_after]
    limits += [longest_gap(deadline) for deadline in deadlines]
    # A policy knows no days off, so it must allow the longest pause that the schedule has.
    pause = longest_gap(project.schedule) if project.schedule else timedelta()
    if not limits and not pause:
        return None
    fail = min(limits) if limits and min(limits) >= pause else pause + project.run_deadline
    fail = max(fail, _SHORTEST)
    warn = min((age.warn_after for age in ages if age.warn_after), default=None)
    fits = warn is not None and max(pause, _SHORTEST) <= warn < fail
    return dg.FreshnessPolicy.time_window(fail, warn if fits else None)
