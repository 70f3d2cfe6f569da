"""Checks how old each table's data is, in the same way during a run and between runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from audit_assets.outcomes import Outcome, RuleResult, Status, Verdict
from audit_assets.project.model.calendars import (
    add_counted_time,
    feeding_calendars,
    local_time,
    span,
)
from audit_assets.project.model.tables import Ages, Project, Source, Table, WatchedTable
from audit_assets.state.clock import EVENT_LEAD, find_horizon

CHECK = "fresh"
ARRIVAL = "fresh_arrival"
EVENT = "fresh_event"
FUTURE_LOAD = "future_load"
_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class AgeResult:
    """The result of one freshness limit, and the times at which it warns and fails."""

    result: RuleResult
    warns_at: datetime | None = None
    fails_at: datetime | None = None


def check_freshness(
    project: Project, table: Table, outcome: Outcome, now: datetime
) -> tuple[RuleResult, ...]:
    """Check the table's freshness. There is at least one result, with its figures in hours."""
    return tuple(age.result for age in check_ages(project, table, outcome, now))


def find_valid_until(
    project: Project, key: str, outcomes: Mapping[str, Outcome]
) -> datetime | None:
    """Find the first time at which the table, or anything upstream, passes an `error_after`."""
    moments = [
        age.fails_at
        for other in (*project.ancestors(key), key)
        if (outcome := outcomes.get(other))
        for age in check_ages(project, project.tables[other], outcome, outcome.at)
    ]
    return min(filter(None, moments), default=None)


def check_ages(project: Project, table: Table, outcome: Outcome, now: datetime) -> list[AgeResult]:
    rule = table.freshness
    has_event_rule = rule.loaded_at_field is not None and rule.event != Ages()
    if outcome.status is Status.NOT_CONNECTED:
        return [_exempt("Not connected: no file has come yet.")]
    if rule.arrival == Ages() and not has_event_rule:
        return [
            _exempt(f"No freshness rule: {rule.reason}" if rule.reason else "No freshness rule.")
        ]
    is_built = outcome.status.is_good or outcome.version > 0
    if outcome.rows == 0 and not (table.allow_empty and is_built):
        message = "It is empty, and an empty table is not fresh."
        result = RuleResult(CHECK, ARRIVAL, Verdict.FAILED, message, 1, _advise(table))
        return [AgeResult(result, fails_at=outcome.at)]

    found = []
    # A model that no source feeds is as new as its last build.
    data_at = outcome.data_at or (None if isinstance(table, Source | WatchedTable) else outcome.at)
    if rule.arrival != Ages() and (data_at or outcome.rows):
        what = "last change" if isinstance(table, WatchedTable) else "last batch with rows"
        found.append(_check_age(project, table, ARRIVAL, what, data_at, rule.arrival, outcome, now))
    if has_event_rule and outcome.rows:
        what = f"newest {rule.loaded_at_field}"
        found.append(
            _check_age(project, table, EVENT, what, outcome.newest_event, rule.event, outcome, now)
        )
    return found or [_exempt(f"It may be empty: {table.allow_empty}")]


def report_future_load(project: Project, at: datetime) -> RuleResult:
    message = (
        f"A run's clock said {local_time(at, project.timezone)}, which was in the future. "
        "What it loaded does not count as new data."
    )
    advice = "Set the clock of the host that runs the pipeline, then run `audit-assets run`."
    return RuleResult(CHECK, FUTURE_LOAD, Verdict.WARNED, message, 1, advice)


def _exempt(message: str) -> AgeResult:
    return AgeResult(RuleResult(CHECK, ARRIVAL, Verdict.EXEMPT, message))


def _check_age(
    project: Project,
    table: Table,
    rule: str,
    what: str,
    newest: datetime | None,
    limits: Ages,
    outcome: Outcome,
    now: datetime,
) -> AgeResult:
    if newest and not newest.tzinfo:
        newest = newest.replace(tzinfo=UTC)
    if newest is None or newest > find_horizon(now) + EVENT_LEAD * (rule == EVENT):
        message = f"It has no {what}{', other than in the future' if newest else ''}."
        verdict = Verdict.FAILED if limits.error_after else Verdict.WARNED
        result = RuleResult(CHECK, rule, verdict, message, 1, _advise(table))
        return AgeResult(result, outcome.at, outcome.at if limits.error_after else None)

    # Within one time zone Python subtracts wall clocks, which is an hour off twice a year.
    newest = newest.astimezone(UTC)
    calendars = feeding_calendars(project, table)
    warns_at, fails_at = (
        None if limit is None else add_counted_time(calendars, newest, limit)
        for limit in (limits.warn_after, limits.error_after)
    )
    if fails_at and now > fails_at:
        verdict, name, limit = Verdict.FAILED, "past error_after", limits.error_after
    elif warns_at and now > warns_at:
        verdict, name, limit = Verdict.WARNED, "past warn_after", limits.warn_after
    else:
        verdict, name, limit = Verdict.PASSED, "within", limits.warn_after or limits.error_after
    is_late = verdict is not Verdict.PASSED
    result = RuleResult(
        CHECK,
        rule,
        verdict,
        f"Its {what} is from {local_time(newest, project.timezone)}, {span(now - newest)} ago: "
        f"{name} {span(limit or timedelta())}{' of expected days' if calendars else ''}.",
        failures=int(is_late),
        advice=_advise(table) if is_late else "",
        observed=round((now - newest) / _HOUR, 3),
        high=round(((fails_at or warns_at or newest) - newest) / _HOUR, 3),
    )
    return AgeResult(result, warns_at, fails_at)


def _advise(table: Table) -> str:
    if isinstance(table, Source | WatchedTable):
        return f"Find out why no new data reaches {table.provider}, then run `audit-assets run`."
    return "See that its sources get new data, then run `audit-assets run`."
