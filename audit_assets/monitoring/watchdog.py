"""The monitor outside Dagster. It needs the declarations and the journal, and nothing else."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from audit_assets.errors import AuditAssetsError
from audit_assets.monitoring.alerts import Notified, describe, notify
from audit_assets.monitoring.deadlines import RUN_LOOK_INTERVAL, WATCHDOG, tolerance
from audit_assets.monitoring.declarations import Declarations
from audit_assets.monitoring.incidents import Incident
from audit_assets.monitoring.receivers import receivers, send
from audit_assets.project.model.tables import Project
from audit_assets.redaction import HEARTBEAT_URL, redact
from audit_assets.settings import DataDir
from audit_assets.state.alert_store import AlertKind, Notification
from audit_assets.state.journal import Journal

PING_SECONDS = 5.0
_SEES_AGAIN = "the watchdog sees again"
_REMIND_WHEN_BLIND = timedelta(hours=24)


@dataclass(frozen=True)
class Round:
    """What one look came to."""

    incidents: tuple[Incident, ...]
    undelivered: tuple[str, ...]
    """Why messages are still waiting."""
    timezone: str = "UTC"
    error: Exception | None = None
    """What kept it from looking."""
    is_unused: bool = False
    """The journal knows of no table, as in a data folder that was named by mistake."""

    @property
    def is_overdue(self) -> bool:
        return any(incident.kind.is_grave for incident in self.incidents)

    @property
    def is_well(self) -> bool:
        return not self.is_overdue and not self.undelivered


class Watchdog:
    def __init__(self, declarations: Declarations, data: DataDir) -> None:
        self._declarations = declarations
        self._data = data
        self._project: Project | None = None
        # That it cannot see must be remembered outside the journal; also in memory, as the
        # disk may be what failed.
        self._marker = data.state / "watchdog_blind"
        self._told_blind_at: datetime | None = None

    @property
    def interval(self) -> timedelta:
        """How often to ping."""
        return self._project.monitor_interval if self._project else timedelta(seconds=30)

    def look(self, now: datetime, *, beat: bool = True, pause: timedelta = timedelta()) -> Round:
        """Never raises: what keeps it from looking is itself an alert."""
        self._project = self._declarations.current()
        error = self._declarations.error
        notified: Notified | None = None
        try:
            if self._project:
                with Journal.open(self._data) as journal:
                    if beat:
                        journal.beat(WATCHDOG, now, tolerance(RUN_LOOK_INTERVAL))
                    notified = notify(self._project, journal, now, pause)
        except Exception as failure:
            error = failure

        found = notified.incidents if notified else ()
        waiting = [m.error for m in notified.undelivered if m.error] if notified else []
        blind = self._blind(error) if error else None
        waiting += self._tell(blind, now)
        return Round(
            (blind, *found) if blind else found,
            tuple(dict.fromkeys(waiting)),
            self._project.timezone if self._project else "UTC",
            error,
            is_unused=notified is not None and not notified.look.snapshot.tables,
        )

    def _blind(self, error: Exception) -> Incident:
        what = str(error) if isinstance(error, AuditAssetsError) else repr(error)
        return Incident(
            "blind",
            AlertKind.DOWN,
            "the watchdog cannot read the journal or the declarations",
            _SEES_AGAIN,
            redact(what, self._project.target.url if self._project else ""),
            None,
            "the tables as they were last published, and nobody is checking their age.",
            "Remove the cause; `audit-assets status` works again when it is gone.",
        )

    def _tell(self, blind: Incident | None, now: datetime) -> list[str]:
        """Announce that it cannot see, or can again. Gives the errors of delivery."""
        with suppress(OSError, ValueError):
            self._told_blind_at = datetime.fromisoformat(self._marker.read_text())
        told, name = self._told_blind_at, self._project.name if self._project else "audit-assets"
        if blind and (told is None or now - told >= _REMIND_WHEN_BLIND):
            text = Notification(
                AlertKind.DOWN, f"[{name}] down: {blind.title}", describe(blind, "UTC", now)
            )
        elif told and not blind:
            text = Notification(
                AlertKind.RECOVERED, f"[{name}] recovered: {_SEES_AGAIN}", "Nothing to do."
            )
        else:
            return []
        if not receivers():
            return []
        results = send({receiver: [text] for receiver in receivers()}).values()
        if any(sent.count for sent in results):
            self._told_blind_at = now if blind else None
            with suppress(OSError):
                self._marker.unlink(missing_ok=True)
                if blind:
                    self._marker.parent.mkdir(parents=True, exist_ok=True)
                    self._marker.write_text(now.isoformat())
        return [sent.error for sent in results if sent.error]


def ping(is_well: bool) -> str | None:
    """Tell the outside monitor, as healthchecks.io expects. Gives what went wrong, if anything."""
    url = os.environ.get(HEARTBEAT_URL, "").strip()
    if not url:
        return None
    if not url.lower().startswith(("http://", "https://")):
        return f"{HEARTBEAT_URL} must start with http:// or https://."
    import urllib.request

    problem: list[str | None] = [f"{HEARTBEAT_URL} did not answer in time."]

    def request() -> None:
        try:
            parts = urlsplit(url)
            path = parts.path if is_well else f"{parts.path.rstrip('/')}/fail"
            urllib.request.urlopen(parts._replace(path=path).geturl(), timeout=PING_SECONDS).close()
            problem[0] = None
        except Exception as error:  # Its text may quote the URL.
            why = getattr(error, "code", None) or type(error).__name__
            problem[0] = f"{HEARTBEAT_URL} could not be pinged ({why})."

    # A socket's timeout bounds neither a name lookup nor an answer that trickles.
    thread = threading.Thread(target=request, daemon=True)
    thread.start()
    thread.join(PING_SECONDS)
    return problem[0]
