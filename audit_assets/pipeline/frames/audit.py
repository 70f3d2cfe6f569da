"""Takes a frame through the gate, and records it as published only once it has been written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from pathlib import Path

from audit_assets.engines.changes import LedgerRecord
from audit_assets.monitoring.alerts import notify
from audit_assets.monitoring.assets import MATERIALIZE, read_assets
from audit_assets.monitoring.freshness import check_freshness
from audit_assets.outcomes import Outcome, RuleKind, RuleResult, Status, Verdict
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.frames import candidate as frames
from audit_assets.pipeline.frames import ledger
from audit_assets.pipeline.frames.staging import find_column_problems, stage_frame
from audit_assets.pipeline.gate import make_outcome, pass_gate
from audit_assets.project.model.assets import Audited, Fault
from audit_assets.project.model.calendars import local_time
from audit_assets.project.model.tables import Model, Project, Retention, Source, Table
from audit_assets.settings import DataDir
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.asset_store import AssetStore
from audit_assets.state.journal import Journal
from audit_assets.state.ledger import Rejection, rejection_record

_LONGEST_WRITE = timedelta(hours=1)


def describe_audited(model: Model, timezone: str) -> Audited:
    return Audited(model.freshness, model.allow_empty, timezone)


@dataclass
class FrameAudit:
    """One materialization of one asset: `audit`, the user's write, and then `commit` or `fail`."""

    model: Model
    timezone: str
    data: DataDir
    run_id: str
    partitions: dict[str, date]
    """The day of each partition key, in order. Empty if the asset has no partitions."""
    _written: list[LedgerRecord] = field(default_factory=list)
    _days: list[date] = field(default_factory=list)

    def audit(self, frame: object, now: datetime) -> Outcome:
        """Audit each partition. If any is rejected, all are, and that is recorded and announced."""
        key, table = self.model.key, frames.choose_table(self.model, bool(self.partitions))
        project = _make_project(table, self.timezone)
        today = now.astimezone(load_zone(self.timezone)).date()
        days = self.partitions or {"": today}
        self._days = [*days.values()]
        with Journal.open(self.data) as journal, journal.transaction(write=False):
            stored = [*ledger.read_records(AssetStore(journal), key, self._days)]
        outcomes, rejections = {}, {}
        with ledger.open_scratch_run(project, self.data, stored, now) as (run, self._written):
            staged = stage_frame(
                run.engine, self.model, frame, self.timezone, run.state(key).columns
            )
            rows = run.engine.count(staged)
            problems = [*find_column_problems(self.model, run.engine.describe(staged))]
            for name, day in days.items():
                outcome = _refuse(run, key, problems) if problems else self._pass(run, staged, day)
                results = tuple(_advise(table, result) for result in outcome.results)
                outcomes[name] = replace(outcome, results=results)
                if not outcome.status.is_good:
                    rejections[name] = run.ledger.rejections.get(key, Rejection(outcome.message))
        every = tuple(result for outcome in outcomes.values() for result in outcome.results)
        if rejections:
            rejected = replace(outcomes[next(iter(rejections))], results=every)
            self._reject(rejected, {name: (outcomes[name], r) for name, r in rejections.items()})
            return rejected
        self._expect_write(now)
        newest = max(filter(None, (o.newest_event for o in outcomes.values())), default=None)
        return replace(outcome, results=every, newest_event=newest, rows_added=rows, rows_removed=0)

    def _pass(self, run: RunContext, staged: str, day: date) -> Outcome:
        table = run.project.tables[self.model.key]
        rows = frames.select_day(table, staged, day, self._days)
        if self.partitions:
            run = replace(
                run, project=_make_project(frames.require_own_day(table, day), self.timezone)
            )
        return pass_gate(run, frames.build_frame_candidate(run, table.key, rows, day))

    def _reject(self, outcome: Outcome, each: dict[str, tuple[Outcome, Rejection]]) -> None:
        with self._recording(outcome.at) as (journal, store):
            for name, (own, rejection) in each.items():
                held = [replace(entry, contents=()) for entry in rejection.held]
                body = rejection_record(own.table, replace(rejection, stored=(), held=held)).body
                store.save_ledger("rejection", own.table, name, body)
                advice = next(result.advice for result in own.results if result.blocks)
                store.save_fault(own.table, Fault("blocked", own.message, own.at, name, "", advice))
            journal.record(self.run_id, outcome)

    def _expect_write(self, now: datetime) -> None:
        message = f"Its write began at {local_time(now, self.timezone)}, and did not finish."
        with Journal.open(self.data) as journal, journal.transaction():
            store = self._declare(journal, now)
            for name in self.partitions or [""]:
                fault = Fault("unfinished", message, now + _LONGEST_WRITE, name)
                store.save_unfinished(self.model.key, fault)

    def commit(self, audited: Outcome, now: datetime) -> Outcome:
        """Add the written frame to the asset's history, and judge how fresh the asset now is."""
        key = self.model.key
        with self._recording(now) as (journal, store):
            last = journal.snapshot().tables.get(key)
            before = last.good if last and last.good else Outcome(key, Status.PUBLISHED, now)
            ledger.save_records(store, self._written, self._days)
            outcome = replace(audited, at=now, version=before.version + 1)
            outcome = replace(outcome, data_at=now if outcome.rows else before.data_at)
            if self.partitions:
                outcome = _sum_partitions(store, outcome, before, self._days)
            project = _make_project(self.model, self.timezone)
            fresh = (
                _advise(self.model, r) for r in check_freshness(project, self.model, outcome, now)
            )
            outcome = replace(outcome, results=(*outcome.results, *fresh))
            for name in self.partitions or [""]:
                store.clear_faults(key, name)
                store.save_ledger("rejection", key, name, None)
            journal.record(self.run_id, outcome)
            store.prune_outcomes(key, min(now, before.at) - Retention().history)
        return outcome

    def fail(self, message: str, now: datetime) -> None:
        """Record that the function, the audit or the write raised an exception."""
        with self._recording(now) as (journal, store):
            for name in self.partitions or [""]:
                store.save_fault(self.model.key, Fault("broke", message, now, name))
            journal.record(self.run_id, Outcome(self.model.key, Status.BROKE, now, message))

    def _declare(self, journal: Journal, now: datetime) -> AssetStore:
        store = AssetStore(journal)
        store.save_audited(self.model.key, describe_audited(self.model, self.timezone))
        journal.watch([self.model.key], now)
        return store

    @contextmanager
    def _recording(self, now: datetime) -> Iterator[tuple[Journal, AssetStore]]:
        """Run the block in one transaction, and then send the alerts that follow from it."""
        with Journal.open(self.data) as journal:
            with journal.transaction():
                yield journal, self._declare(journal, now)
            notify(read_assets(journal), journal, now)


def _make_project(table: Source | Model, timezone: str) -> Project:
    return Project(name=table.layer, root=Path(), tables={table.key: table}, timezone=timezone)


def _refuse(run: RunContext, key: str, problems: Sequence[str]) -> Outcome:
    result = RuleResult("contract", "columns", Verdict.FAILED, " ".join(problems), len(problems))
    outcome = make_outcome(run, key, Status.BLOCKED, f"{result.rule}: {result.safe_message}")
    return replace(outcome, results=(result,))


def _sum_partitions(
    store: AssetStore, outcome: Outcome, before: Outcome, days: Sequence[date]
) -> Outcome:
    """Describe the whole asset. A backfill of old days leaves it as old as its newest day is."""
    batches = store.read_ledger("batch", outcome.table)
    newest = max((day for day, body in batches.items() if body["rows"]), default="")
    is_new = newest in {day.isoformat() for day in days}
    return replace(
        outcome,
        rows=sum(body["rows"] for body in batches.values()),
        data_at=outcome.at if is_new else before.data_at,
        newest_event=max(filter(None, (outcome.newest_event, before.newest_event)), default=None),
    )


def _advise(table: Table, result: RuleResult) -> RuleResult:
    """Replace advice on files and queries. Offending rows are shown, but not stored."""
    kind, advice = result.scope.kind, result.advice
    if result.blocks and kind.can_be_accepted:
        advice = (
            f"{MATERIALIZE} If it is real, first run: audit-assets accept {table.key} --reason "
            "'...' (with --new-normal if it will stay so)."
        )
    elif result.blocks and kind is RuleKind.FUTURE:
        advice = (
            "Correct the value. If the column is a plan, or can be much later than its partition, "
            "set event_time to the other columns that say when something happened, or to []."
        )
    elif result.check == "fresh" and advice:
        advice = "Find out why it gets no new data."
    elif result.blocks or (advice and result.check != "history"):
        advice = f"Fix the function or its input, or change its rules ({table.origin})."
    return replace(result, advice=advice, stored_in=None)
