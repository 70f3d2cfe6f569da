"""The Dagster resource that takes a run's options and keeps the warehouse open during the run."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from typing import Self

import dagster as dg
from dagster_duckdb import DuckDBResource
from duckdb import DuckDBPyConnection
from pydantic import Field, PrivateAttr

from audit_assets.defs.cancellation import stop_if_ended
from audit_assets.defs.names import NO_PREFIX, Names
from audit_assets.defs.ownership import Owner
from audit_assets.demo.files import refuse_mixture
from audit_assets.engines.opening import open_engine
from audit_assets.errors import UsageError
from audit_assets.monitoring.alerts import notify
from audit_assets.monitoring.outages import find_other_owner, make_ownership_announcer
from audit_assets.outcomes import Outcome
from audit_assets.pipeline.runner import Pipeline, open_pipeline, utc_now
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import Project
from audit_assets.settings import Settings
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.journal import Journal
from audit_assets.state.ownership import require_own_folder

RESOURCE_KEY = "warehouse"


@dataclass(frozen=True, repr=False)
class LoadedProject:
    """A project with its settings. It is not Dagster config, since the UI would show passwords."""

    settings: Settings
    project: Project
    on_progress: Callable[[str], None] | None = None
    on_log: Callable[[str], None] | None = None
    on_outcome: Callable[[Outcome, Exception | None], None] | None = None
    names: Names = NO_PREFIX


def _parse_day(name: str, text: str | None) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise UsageError(f'{name} is "{text}", which is not a day such as 2026-03-01.') from None


class Warehouse(DuckDBResource):
    """The audited warehouse. Runs take turns on it, and it is closed however a run ends."""

    site: dg.ResourceDependency[LoadedProject]  # Dagster's UI shows this name.
    full_refresh: bool = Field(default=False, description="Rebuild incremental models in full.")
    as_of: str | None = Field(default=None, description="The run's logical day. Default: today.")
    from_day: str | None = Field(default=None, description="Rebuild date partitions from this day.")
    to_day: str | None = Field(default=None, description="Rebuild date partitions up to this day.")
    fail_fast: bool = Field(default=False, description="Stop at the first table that fails.")
    store_failures: bool = Field(default=False, description="Keep the rows of warnings too.")
    warn_error: bool = Field(default=False, description="Let warnings block.")
    start_anew: bool = Field(default=False, description="Go on with a new or older warehouse.")
    debug: bool = Field(default=False, description="What templates see as flags.DEBUG.")

    _exit_stack: ExitStack = PrivateAttr(default_factory=ExitStack)
    _pipeline: Pipeline | None = PrivateAttr(default=None)
    _has_news: bool = PrivateAttr(default=False)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        try:
            with self._exit_stack:
                yield self
        finally:
            if self._has_news:
                self._pipeline, self._has_news = None, False
                self._send_alerts()

    def _send_alerts(self) -> None:
        project, data = self.site.project, self.site.settings.data
        with Journal.open(data) as journal:
            refused = find_other_owner(project, journal)
            found = [refused] if refused else notify(project, journal, utc_now()).incidents
        is_all_clear = not any(incident.kind.is_grave for incident in found)
        announcer = make_ownership_announcer(project, data)
        announcer.announce(project.name, refused, utc_now(), is_all_clear)

    def get_pipeline(
        self, instance: dg.DagsterInstance, run_id: str, log: Callable[[str], None]
    ) -> Pipeline:
        """Open the pipeline once per run: opening DuckDB costs more than building a table."""
        if self._pipeline is None:
            project, data, progress = (
                self.site.project,
                self.site.settings.data,
                self.site.on_progress,
            )
            self._has_news = True
            if run := instance.get_run_by_id(run_id):
                Owner(project, data, names=self.site.names).tag_run(instance, run)
            require_own_folder(project, data)  # before anything is written to its journal
            try:
                self._refuse_other_database()
                refuse_mixture(data, project)
                invocation = self._build_invocation(
                    self.site.on_log or log, partial(stop_if_ended, instance, run_id)
                )
            except UsageError as refusal:
                with Journal.open(data) as journal:
                    journal.run_queued(run_id, utc_now(), utc_now() + project.run_deadline)
                    journal.run_ended(run_id, utc_now(), False, str(refusal))
                raise
            opening = open_pipeline(project, data, invocation, run_id, progress=progress or log)
            self._pipeline = self._exit_stack.enter_context(opening)
        return self._pipeline

    def _refuse_other_database(self) -> None:
        if self.database != str(self.site.settings.data.warehouse) or self.connection_config:
            raise UsageError(
                "database and connection_config cannot be changed for one run. Set "
                "AUDIT_ASSETS_DATA_DIR, or memory_limit and threads in audit_project.yml."
            )

    def _build_invocation(
        self, log: Callable[[str], None], stop_if_ended: Callable[[], None]
    ) -> Invocation:
        first, last = _parse_day("from_day", self.from_day), _parse_day("to_day", self.to_day)
        if first and last and first > last:
            raise UsageError(f"from_day ({first}) is after to_day ({last}).")
        today = datetime.now(load_zone(self.site.project.timezone)).date()
        return Invocation(
            _parse_day("as_of", self.as_of) or today,
            first,
            last,
            full_refresh=self.full_refresh,
            fail_fast=self.fail_fast,
            store_failures=self.store_failures,
            warn_error=self.warn_error,
            start_anew=self.start_anew,
            debug=self.debug,
            log=log,
            stop_if_ended=stop_if_ended,
        )

    @contextmanager
    def get_connection(self) -> Iterator[DuckDBPyConnection]:
        """Open a connection for assets of your own. It is closed also after an exception."""
        project = self.site.project
        if project.target.type != "duckdb":
            raise UsageError(
                f"get_connection() is for DuckDB, and the target is {project.target.type}. "
                "Use audit_assets.read(), or connect to the server with its own resource."
            )
        with ExitStack() as stack:
            if self._pipeline is not None:
                engine = self._pipeline.run.engine
            else:
                engine = stack.enter_context(open_engine(self.site.settings.data, project))
            yield stack.enter_context(engine.local.cursor())
