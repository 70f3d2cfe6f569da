"""The monitor outside Dagster. It needs only the declarations and the journal.

Where it sees the release, it also verifies its files.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from audit_assets.errors import AuditAssetsError
from audit_assets.monitoring.alerts import NotifyResult, notify
from audit_assets.monitoring.assets import has_only_assets, read_assets
from audit_assets.monitoring.deadlines import (
    DAEMON_EXPECTED,
    DAEMON_START,
    RUN_POLL_INTERVAL,
    WATCHDOG,
    compute_tolerance,
)
from audit_assets.monitoring.declarations import Declarations
from audit_assets.monitoring.incidents import Incident
from audit_assets.monitoring.outages import Announcer, find_other_owner, make_ownership_announcer
from audit_assets.monitoring.verification import Scrubber
from audit_assets.project.model.tables import Project
from audit_assets.redaction import redact
from audit_assets.settings import DataDir
from audit_assets.state.alert_store import AlertKind
from audit_assets.state.journal import Journal

_OUTAGE_OVER = "the watchdog sees again"
_MEBIBYTES_PER_CHECK = 32


@dataclass(frozen=True)
class WatchdogResult:
    """The result of one check by the watchdog."""

    incidents: tuple[Incident, ...]
    undelivered: tuple[str, ...]
    """Why messages are still waiting."""
    timezone: str = "UTC"
    error: Exception | None = None
    """What kept it from reading the journal or the declarations."""
    is_unused: bool = False
    """The journal knows of no table, as in a data folder that was named by mistake."""

    has_given_up: bool = False
    """An undelivered message will not be tried again."""

    @property
    def is_overdue(self) -> bool:
        return any(incident.kind.is_grave for incident in self.incidents)

    @property
    def is_well(self) -> bool:
        return not self.is_overdue and not self.undelivered


class Watchdog:
    def __init__(
        self, declarations: Declarations, data: DataDir, expects_daemon: bool = False
    ) -> None:
        self._expects_daemon = expects_daemon
        self._declarations = declarations
        self._data = data
        self._scrubber = Scrubber(data)
        self._project: Project | None = None
        self._blindness = Announcer(data.state / "watchdog_blind", _OUTAGE_OVER)
        self._ownership: dict[str, Announcer] = {}
        """By the project's name, which an edit can change."""

    @property
    def interval(self) -> timedelta:
        """How often to ping."""
        return self._project.monitor_interval if self._project else timedelta(seconds=30)

    def check(
        self,
        now: datetime,
        *,
        beat: bool = True,
        pause: timedelta = timedelta(),
        verify_all: bool = False,
    ) -> WatchdogResult:
        """Assess the project and send alerts. An error is not raised but sent as an alert.

        Each check verifies a further part of the release, or with `verify_all` the whole of it.
        """
        error: Exception | None = None
        notified: NotifyResult | None = None
        on_assets: NotifyResult | None = None
        refused: Incident | None = None
        is_alone = False
        try:
            on_assets, is_alone = self._check_assets(now, beat, pause)
        except Exception as failure:
            error = failure
        self._project = None if is_alone else self._declarations.current()
        error = error if is_alone else self._declarations.error or error
        try:
            if self._project:
                with Journal.open(self._data) as journal:
                    if not (refused := find_other_owner(self._project, journal)):
                        if beat:
                            self._beat(journal, now)
                        limit = None if verify_all else _MEBIBYTES_PER_CHECK
                        self._scrubber.verify(self._project, journal, limit)
                        notified = notify(self._project, journal, now, pause)
        except Exception as failure:
            error = failure

        outage = self._describe_outage(error) if error else None
        results = [*filter(None, (on_assets, notified))]
        incidents = (incident for result in reversed(results) for incident in result.incidents)
        found = (*filter(None, (outage, refused)), *incidents)
        waiting = [m.error for last in results[-1:] for m in last.undelivered if m.error]
        zones = [
            project.timezone
            for project in (self._project, on_assets and on_assets.assessment.project)
            if project
        ]
        name = self._project.name if self._project else "audit-assets"
        is_all_clear = not any(incident.kind.is_grave for incident in found)
        if not refused:  # The marker of an outage is then the owner's.
            waiting += self._blindness.announce(name, outage, now, is_all_clear)
        if self._project and (refused or notified):
            announcer = make_ownership_announcer(self._project, self._data)
            announcer = self._ownership.setdefault(name, announcer)
            waiting += announcer.announce(name, refused, now, is_all_clear)
        return WatchdogResult(
            found,
            tuple(dict.fromkeys(waiting)),
            zones[0] if zones else "UTC",
            error,
            has_given_up=any(last.has_given_up for last in results[-1:]),
            is_unused=notified is not None and not notified.assessment.snapshot.tables,
        )

    def _check_assets(
        self, now: datetime, beat: bool, pause: timedelta
    ) -> tuple[NotifyResult | None, bool]:
        """Assess the user's own Dagster assets, if any, and tell whether there is nothing else."""
        with Journal.read(self._data) as journal:
            assets = read_assets(journal)
            is_alone = has_only_assets(self._declarations.settings, journal, assets)
        if not assets.tables:
            return None, False
        with Journal.open(self._data) as journal:
            if beat:
                journal.beat(WATCHDOG, now, compute_tolerance(RUN_POLL_INTERVAL))
            return notify(assets, journal, now, pause), is_alone

    def _beat(self, journal: Journal, now: datetime) -> None:
        journal.beat(WATCHDOG, now, compute_tolerance(RUN_POLL_INTERVAL))
        if self._expects_daemon and DAEMON_EXPECTED not in journal.heartbeats():
            journal.beat(DAEMON_EXPECTED, now, DAEMON_START)

    def _describe_outage(self, error: Exception) -> Incident:
        what = str(error) if isinstance(error, AuditAssetsError) else repr(error)
        return Incident(
            "blind",
            AlertKind.DOWN,
            "the watchdog cannot read the journal or the declarations",
            _OUTAGE_OVER,
            redact(what, self._project.target.url if self._project else ""),
            None,
            "the tables as they were last published, and nobody is checking their age.",
            "Remove the cause; `audit-assets status` works again when it is gone.",
        )
