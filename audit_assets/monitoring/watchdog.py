"""The monitor outside Dagster. It needs only the declarations and the journal.

Where it sees the release, it also verifies its files.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from audit_assets.errors import AuditAssetsError
from audit_assets.monitoring.alerts import NotifyResult, describe, notify
from audit_assets.monitoring.backoff import compute_pause
from audit_assets.monitoring.deadlines import (
    DAEMON_EXPECTED,
    DAEMON_START,
    RUN_POLL_INTERVAL,
    WATCHDOG,
    compute_tolerance,
)
from audit_assets.monitoring.declarations import Declarations
from audit_assets.monitoring.incidents import Incident
from audit_assets.monitoring.receivers import SendStatus, read_receivers, send_to_all
from audit_assets.monitoring.verification import Scrubber
from audit_assets.project.model.tables import Project
from audit_assets.redaction import redact
from audit_assets.settings import DataDir
from audit_assets.state.alert_store import AlertKind, Notification
from audit_assets.state.journal import Journal
from audit_assets.state.ownership import require_own_journal

_OUTAGE_OVER = "the watchdog sees again"
_OUTAGE_REMINDER = timedelta(hours=24)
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


@dataclass(frozen=True)
class _Refusal:
    """The failed attempts to announce an outage or its end."""

    since: datetime
    retry_at: datetime
    errors: list[str]


class Watchdog:
    def __init__(
        self, declarations: Declarations, data: DataDir, expects_daemon: bool = False
    ) -> None:
        self._expects_daemon = expects_daemon
        self._declarations = declarations
        self._data = data
        self._scrubber = Scrubber(data)
        self._project: Project | None = None
        # An outage is remembered outside the journal, and in memory in case the disk failed.
        self._marker = data.state / "watchdog_blind"
        self._outage_sent_at: datetime | None = None
        self._refusal: _Refusal | None = None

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
        self._project = self._declarations.current()
        error = self._declarations.error
        notified: NotifyResult | None = None
        try:
            if self._project:
                with Journal.open(self._data) as journal:
                    require_own_journal(self._project, journal)
                    if beat:
                        journal.beat(WATCHDOG, now, compute_tolerance(RUN_POLL_INTERVAL))
                        if self._expects_daemon and DAEMON_EXPECTED not in journal.heartbeats():
                            journal.beat(DAEMON_EXPECTED, now, DAEMON_START)
                    limit = None if verify_all else _MEBIBYTES_PER_CHECK
                    self._scrubber.verify(self._project, journal, limit)
                    notified = notify(self._project, journal, now, pause)
        except Exception as failure:
            error = failure

        found = notified.incidents if notified else ()
        waiting = [m.error for m in notified.undelivered if m.error] if notified else []
        outage = self._describe_outage(error) if error else None
        waiting += self._announce_outage(outage, now)
        return WatchdogResult(
            (outage, *found) if outage else found,
            tuple(dict.fromkeys(waiting)),
            self._project.timezone if self._project else "UTC",
            error,
            has_given_up=notified is not None and notified.has_given_up,
            is_unused=notified is not None and not notified.assessment.snapshot.tables,
        )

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

    def _announce_outage(self, outage: Incident | None, now: datetime) -> list[str]:
        """Announce that the watchdog cannot work, or works again. Return the errors of delivery."""
        with suppress(OSError, ValueError):
            self._outage_sent_at = datetime.fromisoformat(self._marker.read_text())
        sent_at, name = (
            self._outage_sent_at,
            self._project.name if self._project else "audit-assets",
        )
        if outage and (sent_at is None or now - sent_at >= _OUTAGE_REMINDER):
            text = Notification(
                AlertKind.DOWN, f"[{name}] down: {outage.title}", describe(outage, "UTC", now)
            )
        elif sent_at and not outage:
            text = Notification(
                AlertKind.RECOVERED, f"[{name}] recovered: {_OUTAGE_OVER}", "Nothing to do."
            )
        else:
            self._refusal = None
            return []
        if not read_receivers():
            return []
        if self._refusal and now < self._refusal.retry_at:
            return self._refusal.errors
        results = send_to_all(text)
        errors = [sent.error for sent in results if sent.error]
        since = self._refusal.since if self._refusal else now
        self._refusal = _Refusal(since, now + compute_pause(now - since), errors)
        if not errors or any(sent.status is SendStatus.SENT or sent.targets for sent in results):
            self._refusal = None
            self._outage_sent_at = now if outage else None
            with suppress(OSError):
                self._marker.unlink(missing_ok=True)
                if outage:
                    self._marker.parent.mkdir(parents=True, exist_ok=True)
                    self._marker.write_text(now.isoformat())
        return errors
