"""Opens the warehouse for one run, builds tables on request, and records each in the journal."""

import time
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import NoReturn

from audit_assets.engines.opening import open_engine
from audit_assets.errors import AuditAssetsError, BlockedError, BrokeError, DeclarationError
from audit_assets.monitoring.freshness import check_freshness
from audit_assets.monitoring.unevaluated import hash_declarations
from audit_assets.outcomes import RELEASE, Outcome, RuleScope, Status
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.continuity import require_bytes, require_continuity
from audit_assets.pipeline.dbt.publishing import build_dbt_tables
from audit_assets.pipeline.gate import build_table, escalate_warning, make_outcome
from audit_assets.pipeline.models.changelog import store_unread
from audit_assets.pipeline.plan.scratch import clear_abandoned
from audit_assets.pipeline.release import publish_release, withdraw_unreleased
from audit_assets.pipeline.restatement.basis import list_unrecorded_bases
from audit_assets.pipeline.sources.readings import list_unrecorded_readings
from audit_assets.plain_text import join_lines
from audit_assets.project.model.dbt import DbtModel, list_dbt_inputs, list_dbt_models
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import Project
from audit_assets.release.writing import list_kept_snapshots
from audit_assets.settings import DELIVERY_AUDIT, DataDir
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.journal import Journal
from audit_assets.state.ledger import Ledger, Rejection, project_record, rejection_record
from audit_assets.state.ownership import (
    record_owner,
    require_own_folder,
    require_own_journal,
    require_owner,
)

_INIT_HINT = (
    "To change a setting of the Delivery Audit, make your own copy with `audit-assets init DIR`; "
    "it carries on with the same data folder."
)


def utc_now() -> datetime:
    return datetime.now(UTC)


def _raise(error: Exception) -> NoReturn:
    raise error


class Pipeline:
    """The warehouse is opened at the first build, and held until the pipeline ends."""

    def __init__(
        self,
        open_run: Callable[[], RunContext],
        journal: Journal,
        run_id: str,
        clock: Callable[[], datetime],
    ) -> None:
        self._open_run, self._journal, self._run_id, self._clock = open_run, journal, run_id, clock
        self._run: RunContext | None = None
        self._cannot_open: Outcome | None = None
        self._of_dbt: dict[str, Outcome | Exception] = {}
        """What the last dbt build gave for the tables that were not asked for since."""
        self.outcomes: dict[str, Outcome] = {}
        self.errors: dict[str, Exception] = {}
        """What was raised, for the tables whose last attempt ended in an exception."""
        self.is_building = False
        """Still true at the end if a build was interrupted."""

    @property
    def run(self) -> RunContext:
        if self._run is None:
            self._run = self._open_run()
        return self._run

    def try_open(self) -> bool:
        """Open the warehouse before the first build. If that fails, each build fails with it."""
        try:
            return self.run is not None
        except Exception as error:
            self._open_run = partial(_raise, error)
            return False

    def build(self, key: str) -> Outcome:
        """Build one table, or the release. Whatever goes wrong comes back as its outcome."""
        started, self.is_building = time.monotonic(), True
        self.errors.pop(key, None)
        try:
            outcome = self._attempt(key)
        except Exception as error:
            outcome = self._record_failure(key, error)
        finally:
            if self._run is not None:
                with suppress(BrokeError):  # the next run to open the warehouse clears it
                    self._run.engine.clear_stage()
        self.outcomes[key] = outcome = replace(outcome, seconds=time.monotonic() - started)
        self._journal.record(self._run_id, outcome)
        self.is_building = False
        return outcome

    def maintain_storage(self) -> None:
        if self._run and any(o.status is Status.PUBLISHED for o in self.outcomes.values()):
            kept = list_kept_snapshots(self._run.data)
            if kept is not None:
                self._run.engine.maintain(kept)

    def _attempt(self, key: str) -> Outcome:
        # Every table would wait for the same lock or server. A retry of the first one does try.
        if self._run is None and self._cannot_open and self._cannot_open.table != key:
            is_blocked = self._cannot_open.status is Status.BLOCKED
            raise (BlockedError if is_blocked else BrokeError)(self._cannot_open.message)
        run = self.run
        failed = [
            o.table for o in self.outcomes.values() if not o.status.is_good and o.table != key
        ]
        if failed and run.invocation.fail_fast and key not in self._of_dbt:
            return make_outcome(
                run, key, Status.HELD, f"Not attempted: --fail-fast, and {failed[0]} failed."
            )
        if key == RELEASE:
            return publish_release(run, self._describe_published(run))
        table = run.project.tables[key]
        is_dbt = isinstance(table, DbtModel)
        outcome = self._take_from_dbt(run, key) if is_dbt else build_table(run, table)
        if outcome.status.is_good:
            fresh = check_freshness(run.project, table, outcome, run.clock())
            outcome = replace(
                outcome,
                results=(*outcome.results, *(escalate_warning(run, r) for r in fresh)),
                declared=hash_declarations(table),
            )
        elif run.project.root == DELIVERY_AUDIT.resolve() and outcome.status is Status.BLOCKED:
            outcome = replace(outcome, notices=(*outcome.notices, _INIT_HINT))
        return outcome

    def _take_from_dbt(self, run: RunContext, key: str) -> Outcome:
        """One build gives all of dbt's tables. Asking for a table again starts the next."""
        if key not in self._of_dbt:
            try:
                self._of_dbt = dict(build_dbt_tables(run))
            except Exception as error:
                self._of_dbt = {model.key: error for model in list_dbt_models(run.project)}
        found = self._of_dbt.pop(key)
        return _raise(found) if isinstance(found, Exception) else found

    def _describe_published(self, run: RunContext) -> dict[str, Outcome]:
        """Describe each table as the ledger has it, with the results of its latest audit."""
        audited = self.outcomes
        if set(run.project.tables) - set(audited):
            audited = self._journal.latest() | audited
        return {
            key: replace(
                make_outcome(
                    run, key, Status.UNCHANGED if state.is_connected else Status.NOT_CONNECTED
                ),
                results=audited[key].results if key in audited else (),
            )
            for key, state in run.ledger.states.items()
        }

    def _record_failure(self, key: str, error: Exception) -> Outcome:
        status = Status.BLOCKED if isinstance(error, BlockedError) else Status.BROKE
        is_explained = isinstance(error, AuditAssetsError | OSError)
        message = str(error) if is_explained else f"{type(error).__name__}: {error}"
        if not isinstance(error, DeclarationError):  # An engine's error may quote a value.
            message = join_lines(message)
        self.errors[key] = error
        if self._run is None:
            last = self._journal.latest().get(key, Outcome(key, status, self._clock()))
            self._cannot_open = Outcome(key, status, self._clock(), message)
            return replace(
                last,
                status=status,
                at=self._clock(),
                message=message,
                results=(),
                notices=(),
                rows_added=0,
                rows_removed=0,
            )
        if key != RELEASE:
            stored = self._run.ledger.rejections.get(key, Rejection("")).stored
            rejection = Rejection(message, stored, first_failure=RuleScope())
            with suppress(BrokeError):  # the warehouse itself may be what broke
                self._run.ledger.commit([], [rejection_record(key, rejection)])
        return make_outcome(self._run, key, status, message)


@contextmanager
def open_run(
    project: Project,
    data: DataDir,
    invocation: Invocation | None = None,
    *,
    clock: Callable[[], datetime] = utc_now,
    progress: Callable[[str], None] = lambda message: None,
) -> Iterator[RunContext]:
    """Open the project's own warehouse and read its ledger, under the writer's lock."""
    require_own_folder(project, data)
    invocation = invocation or Invocation(clock().astimezone(load_zone(project.timezone)).date())
    with open_engine(data, project, progress) as engine:
        clear_abandoned(data)
        ledger = Ledger(engine)
        require_owner(project, ledger.owner, "The warehouse")
        claim = [] if ledger.project == project.name else [project_record(project.name)]
        ledger.commit([], [*claim, *list_unrecorded_readings(project, ledger)])
        if invocation.checks_restatement:
            ledger.commit([], list_unrecorded_bases(ledger))
        run = RunContext(project, data, engine, ledger, invocation, clock, progress)
        yield run
        if not data.is_plan:
            with suppress(BrokeError):  # it only saves the next run time
                store_unread(run)


@contextmanager
def open_pipeline(
    project: Project,
    data: DataDir,
    invocation: Invocation,
    run_id: str,
    *,
    clock: Callable[[], datetime] = utc_now,
    progress: Callable[[str], None] = lambda message: None,
) -> Iterator[Pipeline]:
    """On a plan's `data`, the warehouse is an overlay and the journal is a copy in memory."""
    with Journal.open(data) as journal, ExitStack() as warehouse:
        require_own_journal(project, journal)
        journal.run_started(run_id, clock(), clock() + project.run_deadline)

        def opened() -> RunContext:
            if project.target.type == "duckdb":
                require_bytes(data, invocation.start_anew)
            with ExitStack() as opening:
                run = open_run(project, data, invocation, clock=clock, progress=progress)
                held = opening.enter_context(run)
                if data.is_plan:  # A run may have ended while it waited for the lock.
                    journal.copy_table_records()
                record_owner(journal, project.name)
                # The warehouse may be new, or restored, and so behind what the journal remembers.
                journal.note_warehouse({k: s.mark.version for k, s in held.ledger.states.items()})
                require_continuity(held, journal)
                warehouse.enter_context(opening.pop_all())
            withdraw_unreleased(held)
            return held

        pipeline = Pipeline(opened, journal, run_id, clock)
        problem = "The run was interrupted."
        try:
            yield pipeline
            failures = [o for o in pipeline.outcomes.values() if not o.status.is_good]
            if not pipeline.is_building:
                problem = f"{failures[0].table}: {failures[0].message}" if failures else ""
            if not problem and not data.is_plan:
                pipeline.maintain_storage()
        finally:
            journal.run_ended(run_id, clock(), not problem, problem)
            # Counted from the run before too, so that one wrong clock deletes no history.
            ages_from = min([clock(), *(run.started_at for run in journal.runs(2))])
            journal.prune(ages_from - project.retention.history)


def build_in_order(pipeline: Pipeline, project: Project) -> dict[str, Outcome]:
    """Build every table and the release without Dagster. Drills do this, to record no run."""
    return build_selected(pipeline.build, project, [*project.tables, *_list_release(project)])


def list_steps(project: Project) -> list[str]:
    """List the tables and the release in the order in which Dagster and `plan` take them."""
    sources = sorted(source.key for source in project.sources)
    return [*sources, *(model.key for model in project.models), *_list_release(project)]


def _list_release(project: Project) -> list[str]:
    return [RELEASE] if project.released else []


def build_selected(
    build: Callable[[str], Outcome], project: Project, keys: Sequence[str]
) -> dict[str, Outcome]:
    """Build these in order. As Dagster does, skip what directly follows a failure or a skip."""
    outcomes: dict[str, Outcome] = {}
    failed: set[str] = set()
    for key in keys:
        if failed.isdisjoint(_list_needed(project, key)):
            outcomes[key] = build(key)
        if key not in outcomes or not outcomes[key].status.is_good:
            failed.add(key)
    return outcomes


def find_skipped(project: Project, keys: Sequence[str], failed: Set[str]) -> dict[str, list[str]]:
    """Give each of these steps that Dagster skips, with the failed ones that it follows."""
    causes = {key: [key] for key in failed}
    for key in keys:
        found = [cause for other in _list_needed(project, key) for cause in causes.get(other, ())]
        if found and key not in failed:
            causes[key] = [*dict.fromkeys(found)]
    return {key: found for key, found in causes.items() if key not in failed}


def _list_needed(project: Project, key: str) -> Sequence[str]:
    if key == RELEASE:
        return [model.key for model in project.released]
    table = project.tables[key]
    # dbt's tables are one step.
    return list_dbt_inputs(project) if isinstance(table, DbtModel) else table.upstream
