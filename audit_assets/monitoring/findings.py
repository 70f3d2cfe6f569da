"""Finds what is wrong with each table itself. Trust, alerts and sensors all start from this."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from enum import Enum, auto

from audit_assets.monitoring import freshness
from audit_assets.monitoring.deadlines import Due, find_next_due
from audit_assets.monitoring.future_times import read_believable
from audit_assets.monitoring.missing_data import find_missing_data, has_data_folder
from audit_assets.monitoring.rollback import LIFT, advise_on_rollback, describe_rollback
from audit_assets.monitoring.unevaluated import describe_unevaluated
from audit_assets.outcomes import OTHER_DAYS_WAIT, RELEASE, RESTATEMENT, Outcome, Status, Verdict
from audit_assets.plain_text import join_lines
from audit_assets.project.model.assets import is_asset_key
from audit_assets.project.model.calendars import DAY, local_time, span
from audit_assets.project.model.tables import Model, Project, Table
from audit_assets.redaction import JOURNAL_URL, redact
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.journal import Journal
from audit_assets.state.journal_records import RunRecord, Snapshot, TableRecord
from audit_assets.state.manifest import MANIFEST
from audit_assets.state.ownership import require_own_journal
from audit_assets.state.rollback import RestoredRelease, read_restored

WAIVER_NOTICE = timedelta(days=7)
IGNORED_AFTER = timedelta(days=14)
RUN_AGAIN = "Run `audit-assets run`."
DAMAGED = "damaged"
"""The `rule` of a finding that the release's files are not as they were published."""


class FindingKind(Enum):
    BROKE = auto()
    BLOCKED = auto()
    HELD = auto()
    NEVER_BUILT = auto()
    GONE = auto()  # built, says the journal, but no longer on disk
    STALE = auto()
    UNRELEASED = auto()  # the release lacks the version that the warehouse has
    ROLLED_BACK = auto()  # readers have the version that a rollback put back
    RETRACTED = auto()  # it may still hold rows of a retracted batch
    BEHIND = auto()  # an input has changed since it was built
    UNEVALUATED = auto()  # a declaration has changed since it was built
    MISSED = auto()
    AGING = auto()
    WARNED = auto()
    IGNORED = auto()
    WAIVER = auto()


_OF_THE_RELEASED_VERSION = (FindingKind.STALE, FindingKind.AGING, FindingKind.UNRELEASED)


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    message: str
    since: datetime | None
    advice: str = ""
    rule: str = ""
    is_warning: bool = False
    """It leaves the table trusted."""

    def __post_init__(self) -> None:
        # Only a failed attempt has several lines, each of which was made safe when it was written.
        if self.kind not in (FindingKind.BROKE, FindingKind.BLOCKED, FindingKind.HELD):
            object.__setattr__(self, "message", join_lines(self.message))


@dataclass(frozen=True)
class Assessment:
    """The findings on the whole project at one time."""

    project: Project
    now: datetime
    snapshot: Snapshot
    findings: Mapping[str, tuple[Finding, ...]]
    """For every table, and for the release if there is one."""
    due: Mapping[str, Due]
    has_data_folder: bool
    """False for a watchdog on another host, which has only the journal."""
    restored: RestoredRelease | None = None
    """The release that readers have, if a rollback put it back."""

    def is_restored(self, key: str) -> bool:
        """Whether readers get this table from a release that a rollback put back."""
        return self.restored is not None and _is_released(self.project.tables.get(key))

    def is_held(self, key: str) -> bool:
        """Whether what runs do to this table is kept from its readers."""
        return bool(self.is_restored(key) and self.restored and self.restored.rollback.holds)

    def find(self, key: str, *kinds: FindingKind) -> list[Finding]:
        return [finding for finding in self.findings.get(key, ()) if finding.kind in kinds]

    def has_any(self, keys: Iterable[str], *kinds: FindingKind) -> bool:
        return any(self.find(key, *kinds) for key in keys)

    def find_first(self, kind: FindingKind) -> dict[str, Finding]:
        """Find the first finding of this kind on each table that has one."""
        return {key: found[0] for key in self.findings if (found := self.find(key, kind))}

    @property
    def running(self) -> list[RunRecord]:
        """The runs that are queued or at work, and within their deadline."""
        return [run for run in self.snapshot.runs if not run.ended_at and self.now <= run.deadline]

    @property
    def is_mid_run(self) -> bool:
        """A run has built some tables and not yet the rest, so their state is not announced."""
        return any(run.outcomes for run in self.running)

    def get_readable(self, key: str) -> Outcome | None:
        """Return the version that readers have: for a released table, the one in the release."""
        if self.restored and self.is_restored(key):
            return _get_restored(self.restored, key)
        return _get_readable(self.project.tables.get(key), self.snapshot.tables.get(key))


def assess(
    project: Project, journal: Journal, now: datetime, damage: str | None = None
) -> Assessment:
    """`damage` is what the caller found in the release, and perhaps could not record."""
    require_own_journal(project, journal)
    snapshot, in_the_future = read_believable(journal, now)
    own_tables = {
        k: s for k, s in snapshot.tables.items() if k in project.tables or not is_asset_key(k)
    }
    snapshot = replace(snapshot, tables=own_tables)
    due = find_next_due(project, snapshot)
    found = {
        key: list(_check_table(project, table, snapshot, due.get(key), now))
        for key, table in project.tables.items()
    }
    if restored := _find_restored(journal, snapshot):
        for model in project.released:
            kept = [f for f in found[model.key] if f.kind not in _OF_THE_RELEASED_VERSION]
            found[model.key] = [*kept, *_check_restored(project, model, restored, now)]
    # One wrong run stamps every table, so it is reported where the data comes in.
    for key in found.keys() & in_the_future.keys():
        if not in_the_future.keys() & set(project.ancestors(key)):
            result = freshness.report_future_load(project, in_the_future[key])
            found[key].append(
                Finding(FindingKind.WARNED, result.message, None, result.advice, result.rule, True)
            )
    if not snapshot.tables and (journal.data.current_release / MANIFEST).is_file():
        found = {key: [_report_lost_journal(journal)] for key in found}
    is_held = restored is not None and restored.rollback.holds
    mend = f"Roll back to another release, or run {LIFT} and then a run." if is_held else RUN_AGAIN
    if project.released:
        state = snapshot.tables.get(RELEASE)
        found[RELEASE] = (
            [*_check_last_attempt(project, state, snapshot), *_check_retraction(state)]
            if state
            else []
        )
        if damage := damage or (state.damage if state else None):
            found[RELEASE].append(Finding(FindingKind.GONE, damage, None, mend, DAMAGED))
    for key, message in find_missing_data(project, journal, snapshot):
        advice = mend if key == RELEASE else RUN_AGAIN
        found[key].append(Finding(FindingKind.GONE, message, None, advice))
    findings = {
        key: tuple(replace(f, message=redact(f.message, project.target.url)) for f in own)
        for key, own in found.items()
    }
    return Assessment(project, now, snapshot, findings, due, has_data_folder(journal), restored)


def _find_restored(journal: Journal, snapshot: Snapshot) -> RestoredRelease | None:
    if has_data_folder(journal):
        return read_restored(journal.data)
    return snapshot.tables[RELEASE].restored if RELEASE in snapshot.tables else None


def _get_restored(restored: RestoredRelease, key: str) -> Outcome | None:
    if (table := restored.tables.get(key)) is None:
        return None
    at, rows, version = restored.published_at, table.rows, table.version
    return Outcome(key, Status.PUBLISHED, at, rows=rows, version=version, data_at=table.data_at)


def _check_restored(
    project: Project, model: Model, restored: RestoredRelease, now: datetime
) -> Iterator[Finding]:
    """Judge the version that a rollback put back. Its `valid_until` covers the tables upstream."""
    rollback, advice = restored.rollback, advise_on_rollback(restored.rollback)
    message = describe_rollback(rollback, project.timezone)
    version = _get_restored(restored, model.key)
    if version is None:
        message = f"It is not in release {rollback.release}, which a rollback put back."
    yield Finding(FindingKind.ROLLED_BACK, message, rollback.at, advice, "", version is not None)
    if version is None:
        return
    until = restored.tables[model.key].valid_until
    if until and now > until:
        message = (
            f"The release that was put back went stale at {local_time(until, project.timezone)}."
        )
        yield Finding(FindingKind.STALE, message, until, advice, freshness.ARRIVAL)
    elif version.rows:  # A manifest does not have the newest event, so only arrival is checked.
        ages = check_age(project, model, version, now)
        yield from (replace(f, advice=advice) for f in ages if f.rule == freshness.ARRIVAL)


def _report_lost_journal(journal: Journal) -> Finding:
    return Finding(
        FindingKind.GONE,
        f"There is a release in {journal.data.published}, but the journal knows of no table: "
        f"it was lost, or {JOURNAL_URL} is not what the runs have.",
        None,
        f"Set {JOURNAL_URL} as the runs do. If the journal was lost, run `audit-assets run`.",
    )


def _is_released(table: Table | None) -> bool:
    return isinstance(table, Model) and table.release


def _get_readable(table: Table | None, state: TableRecord | None) -> Outcome | None:
    if state is None:
        return None
    return state.released if _is_released(table) and state.unreleased_since else state.good


def _check_table(
    project: Project, table: Table, snapshot: Snapshot, due: Due | None, now: datetime
) -> Iterator[Finding]:
    state = snapshot.tables.get(table.key)
    if state:
        yield from _check_last_attempt(project, state, snapshot)
    if state is None or state.good is None:
        since, message = snapshot.watched_since.get(table.key), "It has never been built."
        if state and state.retracted_at:
            since, message = state.retracted_at, "All that it was made of has been retracted."
        yield Finding(FindingKind.NEVER_BUILT, message, since, RUN_AGAIN)
    elif state.good.status is Status.NOT_CONNECTED:
        return
    else:
        yield from check_age(project, table, _get_readable(table, state), now)
        yield from check_warnings(state, now)
        yield from _check_retraction(state)
        for message in (
            describe_unevaluated(table, state.latest) if state.latest.status.is_good else ()
        ):
            yield Finding(FindingKind.UNEVALUATED, message, None, RUN_AGAIN, is_warning=True)
        yield from _check_inputs(project, table, snapshot, now)
        if _is_released(table) and state.unreleased_since:
            yield _report_unreleased(project, state, state.unreleased_since, snapshot, now)
    if due and now > due.at:
        yield _report_missed(project, table, state, due)
    yield from _check_waivers(project, table, now)


def list_upstream(project: Project, key: str) -> Sequence[str]:
    if key != RELEASE:
        return project.ancestors(key)
    released = [model.key for model in project.released]
    return [*project.ancestors(*released), *released]


def _is_fixed_upstream(project: Project, held: Outcome, snapshot: Snapshot) -> bool:
    """Tell whether a table upstream has passed since the hold, and none there still fails."""
    above = [*filter(None, map(snapshot.tables.get, list_upstream(project, held.table)))]
    fails = any(state.latest.status.is_at_fault for state in above)
    return not fails and any(s.latest.status.is_good and s.since > held.at for s in above)


def _check_last_attempt(
    project: Project, state: TableRecord, snapshot: Snapshot
) -> Iterator[Finding]:
    outcome = state.latest
    if outcome.status.is_good:
        return
    if outcome.status is Status.HELD and _is_fixed_upstream(project, outcome, snapshot):
        message = "It was held back by a table upstream that has since passed, and awaits a run."
        yield Finding(FindingKind.HELD, message, state.since, RUN_AGAIN)
        return
    kinds = {Status.BROKE: FindingKind.BROKE, Status.HELD: FindingKind.HELD}
    failed = [result for result in outcome.results if result.blocks]
    lines = [outcome.message] if outcome.message else []
    lines += [
        f"{join_lines(r.rule)}: {r.safe_message}"
        for r in failed[:5]
        if r.safe_message not in outcome.message
    ]
    lines += [f"{len(failed) - 5} more checks failed."] * (len(failed) > 5)
    advice = " ".join(dict.fromkeys(result.advice for result in failed[:5] if result.advice))
    yield Finding(
        kinds.get(outcome.status, FindingKind.BLOCKED),
        "\n".join(lines) or f"Its last attempt ended as {outcome.status}.",
        state.since,
        advice or "Remove the cause, then run `audit-assets run`.",
    )


def _check_retraction(state: TableRecord) -> Iterator[Finding]:
    if state.retracted_at:
        message = "A batch was retracted, and it has not been rebuilt without those rows."
        yield Finding(FindingKind.RETRACTED, message, state.retracted_at, RUN_AGAIN)


def _check_inputs(
    project: Project, table: Table, snapshot: Snapshot, now: datetime
) -> Iterator[Finding]:
    """Warn if an input changed after the table was built. Its freshness rule sets the limit."""
    own = snapshot.tables[table.key].latest
    if OTHER_DAYS_WAIT in own.notices:
        yield Finding(FindingKind.BEHIND, OTHER_DAYS_WAIT, own.at, RUN_AGAIN, is_warning=True)
    under_way = {run.run_id for run in snapshot.runs if not run.ended_at and now <= run.deadline}
    for key in table.inputs if own.status.is_good else ():
        state = snapshot.tables.get(key)
        changed = state.changed_at if state and state.run_id not in under_way else None
        if changed and changed > own.at:
            when = local_time(changed, project.timezone)
            message = f"It was built before the last change to {key}, {when}."
            yield Finding(FindingKind.BEHIND, message, changed, RUN_AGAIN, is_warning=True)


def check_age(
    project: Project, table: Table, outcome: Outcome | None, now: datetime
) -> Iterator[Finding]:
    for age in freshness.check_ages(project, table, outcome, now) if outcome else ():
        result, is_warning = age.result, age.result.verdict is Verdict.WARNED
        if is_warning or result.verdict is Verdict.FAILED:
            kind = FindingKind.AGING if is_warning else FindingKind.STALE
            since = age.warns_at if is_warning else age.fails_at
            yield Finding(kind, result.message, since, result.advice, result.rule, is_warning)


def check_warnings(state: TableRecord, now: datetime) -> Iterator[Finding]:
    for warning in state.warnings:
        result, since = warning.result, warning.since
        if result.check != freshness.CHECK or result.rule == freshness.FUTURE_LOAD:
            message = f"{result.rule}: {result.message}"
            advice = result.advice or "Look at the rows, and fix the data or the check."
            # Each restatement is announced, also one that follows another.
            rule = f"{result.rule} {result.subject}" if result.check == RESTATEMENT else result.rule
            yield Finding(FindingKind.WARNED, message, since, advice, rule.strip(), True)
        # A waiver has an owner and an end, so it is not ignored.
        if result.verdict is Verdict.WARNED and now - since >= IGNORED_AFTER:
            message = f"{result.rule} has warned for {span(now - since)} running."
            advice = "Fix the data, or change the check: a warning that is always on tells nothing."
            yield Finding(FindingKind.IGNORED, message, since, advice, result.rule, True)


def _report_unreleased(
    project: Project, state: TableRecord, since: datetime, snapshot: Snapshot, now: datetime
) -> Finding:
    if state.released is None:
        return Finding(
            FindingKind.UNRELEASED, "It is built, but not in the release.", since, RUN_AGAIN
        )
    run_failed = any(run.run_id == state.run_id and run.ended_at for run in snapshot.runs)
    return Finding(
        FindingKind.UNRELEASED,
        "The release holds an older version than the warehouse, built "
        f"{local_time(state.released.at, project.timezone)}.",
        since,
        RUN_AGAIN,
        is_warning=not run_failed and now - since <= project.run_deadline,
    )


def _report_missed(project: Project, table: Table, state: TableRecord | None, due: Due) -> Finding:
    zone, rule = project.timezone, table.freshness
    built = (
        f"last built {local_time(state.good.at, zone)}" if state and state.good else "never built"
    )
    # Trust follows the data's age. Where that has no limit, the deadline is the only promise.
    has_limit = rule.arrival.error_after or rule.event.error_after
    return Finding(
        FindingKind.MISSED,
        f"Not materialized by {due.by}, {local_time(due.at, zone)}; {built}.",
        due.at,
        "See that the daemon runs and the schedule is on, or run `audit-assets run`."
        if project.schedule
        else "The project has no schedule. See that whatever starts `audit-assets run` works.",
        is_warning=bool(has_limit) or not due.is_declared,
    )


def _check_waivers(project: Project, table: Table, now: datetime) -> Iterator[Finding]:
    waivers = [(rule.name, rule.waiver) for rule in table.rules]
    for name, waiver in [*waivers, ("history", table.history.waiver)]:
        if waiver is None:
            continue
        ends = datetime.combine(waiver.until + DAY, time(), load_zone(project.timezone))
        if now < ends - WAIVER_NOTICE:
            continue
        has_ended = now >= ends
        tense = f"ended on {waiver.until}, so the check blocks again"
        tense = tense if has_ended else f"ends on {waiver.until}, and then the check blocks again"
        yield Finding(
            FindingKind.WAIVER,
            f"The waiver of {name} {tense}. Owner: {waiver.owner}. Reason: {waiver.reason}",
            ends if has_ended else ends - WAIVER_NOTICE,
            "Fix the data and remove the waiver, or renew it.",
            f"{name} ended" if has_ended else name,
            is_warning=True,
        )
