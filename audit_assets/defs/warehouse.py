"""The Dagster resource that takes a run's options and keeps the warehouse open during the run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Self

import dagster as dg
from dagster_duckdb import DuckDBResource
from duckdb import DuckDBPyConnection
from pydantic import Field, PrivateAttr

from audit_assets.defs.cancellation import stop_if_ended
from audit_assets.defs.names import NO_PREFIX, Names
from audit_assets.defs.options import build_launch_schema, check_options, parse_day, refuse_launch
from audit_assets.defs.ownership import Owner
from audit_assets.demo.files import refuse_mixture
from audit_assets.engines.opening import open_engine
from audit_assets.errors import UsageError
from audit_assets.monitoring.alerts import notify
from audit_assets.monitoring.links import record_prefix
from audit_assets.monitoring.outages import find_other_owner, make_ownership_announcer
from audit_assets.outcomes import Outcome
from audit_assets.pipeline.runner import Pipeline, open_pipeline, utc_now
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import Project
from audit_assets.report.page import refresh_report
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

    @property
    def owner(self) -> Owner:
        return Owner(self.project, self.settings.data, names=self.names)


class Warehouse(DuckDBResource):
    """The audited warehouse. Runs take turns on it, and it is closed however a run ends."""

    site: dg.ResourceDependency[LoadedProject]  # Dagster's UI shows this name.
    full_refresh: bool = Field(default=False, description="Rebuild incremental models in full.")
    as_of: str | None = Field(default=None, description="The run's day, if not today: 2026-03-01.")
    from_day: str | None = Field(default=None, description="Rebuild partitions from: 2026-03-01.")
    to_day: str | None = Field(default=None, description="Rebuild partitions up to: 2026-03-07.")
    fail_fast: bool = Field(default=False, description="Stop at the first table that fails.")
    store_failures: bool = Field(default=False, description="Keep the rows of warnings too.")
    warn_error: bool = Field(default=False, description="Let warnings block.")
    start_anew: bool = Field(default=False, description="Go on with a new or older warehouse.")
    debug: bool = Field(default=False, description="What templates see as flags.DEBUG.")

    _exit_stack: ExitStack = PrivateAttr(default_factory=ExitStack)
    _pipeline: Pipeline | None = PrivateAttr(default=None)
    _has_news: bool = PrivateAttr(default=False)
    _log_to_step: Callable[[str], None] = PrivateAttr()

    def get_resource_definition(self) -> Any:
        """Offer only the options that can be set, and check them before a run is created."""
        whole = super().get_resource_definition()

        def check(given: Mapping[str, Any]) -> dict[str, Any]:
            with refuse_launch():
                return check_options(self.site.project, self.site.settings.data, given)

        fields = self.to_config_schema().as_field().config_type.fields  # type: ignore[attr-defined]
        return whole.configured(check, build_launch_schema(fields))

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        try:
            with self._exit_stack:
                yield self
        finally:
            if self._has_news:
                self._pipeline, self._has_news = None, False
                self._send_alerts()
                data, project = self.site.settings.data, self.site.project
                if problem := refresh_report(data, project, utc_now()):
                    (self.site.on_log or dg.get_dagster_logger().warning)(problem)

    def _send_alerts(self) -> None:
        project, data = self.site.project, self.site.settings.data
        with Journal.open(data) as journal:
            refused = find_other_owner(project, journal)
            if self.site.names.prefix and not refused:
                record_prefix(journal, self.site.names.prefix)
            found = [refused] if refused else notify(project, journal, utc_now()).incidents
        is_all_clear = not any(incident.kind.is_grave for incident in found)
        announcer = make_ownership_announcer(project, data)
        announcer.announce(project.name, refused, utc_now(), is_all_clear)

    def get_pipeline(
        self, instance: dg.DagsterInstance, run_id: str, log: Callable[[str], None]
    ) -> Pipeline:
        """Open the pipeline once per run: opening DuckDB costs more than building a table."""
        self._log_to_step = log
        if self._pipeline is None:
            project, data = self.site.project, self.site.settings.data
            self._has_news = True
            if run := instance.get_run_by_id(run_id):
                self.site.owner.tag_run(instance, run)
            require_own_folder(project, data)  # before anything is written to its journal
            try:
                refuse_mixture(data, project)
            except UsageError as refusal:
                with Journal.open(data) as journal:
                    journal.run_queued(run_id, utc_now(), utc_now() + project.run_deadline)
                    journal.run_ended(run_id, utc_now(), False, str(refusal))
                raise
            stop = partial(stop_if_ended, instance, run_id)
            invocation = self._build_invocation(self.site.on_log or self._log, stop)
            progress = self.site.on_progress or self._log
            opening = open_pipeline(project, data, invocation, run_id, progress=progress)
            self._pipeline = self._exit_stack.enter_context(opening)
        return self._pipeline

    def _log(self, message: str) -> None:
        self._log_to_step(message)

    def _build_invocation(
        self, log: Callable[[str], None], stop_if_ended: Callable[[], None]
    ) -> Invocation:
        today = datetime.now(load_zone(self.site.project.timezone)).date()
        return Invocation(
            parse_day("as_of", self.as_of) or today,
            parse_day("from_day", self.from_day),
            parse_day("to_day", self.to_day),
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
