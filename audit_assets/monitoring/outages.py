"""Announces what cannot go through the journal: that it is unreadable, or another project's."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from audit_assets.errors import UsageError
from audit_assets.monitoring.alerts import describe
from audit_assets.monitoring.backoff import compute_pause
from audit_assets.monitoring.incidents import Incident
from audit_assets.monitoring.receivers import SendStatus, read_receivers, send_to_all
from audit_assets.project.model.tables import Project
from audit_assets.redaction import redact
from audit_assets.settings import DataDir
from audit_assets.state.alert_store import AlertKind, Notification
from audit_assets.state.journal import Journal
from audit_assets.state.ownership import require_own_journal

_REMINDER = timedelta(hours=24)
_ACCEPTED = "the data folder is this project's again"


@dataclass(frozen=True)
class _Refusal:
    """The failed attempts to announce an outage or its end."""

    since: datetime
    retry_at: datetime
    errors: list[str]


class Announcer:
    """Announces one kind of outage once a day, and its end once."""

    def __init__(self, marker: Path, when_over: str) -> None:
        self._marker, self._when_over = marker, when_over
        # An outage is remembered in the marker, and in memory in case the disk failed.
        self._sent_at: datetime | None = None
        self._is_marked = False
        self._refusal: _Refusal | None = None

    def announce(
        self, name: str, outage: Incident | None, now: datetime, is_all_clear: bool
    ) -> list[str]:
        """Announce the outage, or with None its end. Return the errors of delivery."""
        self._read_marker()
        if outage and (self._sent_at is None or now - self._sent_at >= _REMINDER):
            text = Notification(
                outage.kind, f"[{name}] {outage.kind}: {outage.title}", describe(outage, "UTC", now)
            )
        elif self._sent_at and not outage:
            text = Notification(
                AlertKind.RECOVERED, f"[{name}] recovered: {self._when_over}", "Nothing to do."
            )
        else:
            self._refusal = None
            return []
        if not read_receivers():
            return []
        if self._refusal and now < self._refusal.retry_at:
            return self._refusal.errors
        results = send_to_all(text, is_all_clear)
        errors = [sent.error for sent in results if sent.error]
        since = self._refusal.since if self._refusal else now
        self._refusal = _Refusal(since, now + compute_pause(now - since), errors)
        if not errors or any(sent.status is SendStatus.SENT or sent.targets for sent in results):
            self._refusal, self._is_marked = None, False
            self._sent_at = now if outage else None
            with suppress(OSError):
                self._marker.unlink(missing_ok=True)
                if outage:
                    self._marker.parent.mkdir(parents=True, exist_ok=True)
                    self._marker.write_text(now.isoformat())
                    self._is_marked = True
        return errors

    def _read_marker(self) -> None:
        with suppress(OSError, ValueError):
            if self._marker.exists():
                self._sent_at = datetime.fromisoformat(self._marker.read_text())
                self._is_marked = True
            elif self._is_marked and self._marker.parent.is_dir():
                self._sent_at = None  # Another process has announced the end.


def make_ownership_announcer(project: Project, data: DataDir) -> Announcer:
    """The marker is for this project alone, or the folder's owner would announce a recovery."""
    name = hashlib.sha256(project.name.encode()).hexdigest()[:12]
    return Announcer(data.state / f"refused_{name}", _ACCEPTED)


def find_other_owner(project: Project, journal: Journal) -> Incident | None:
    """Report that the journal or the release belongs to another project."""
    try:
        require_own_journal(project, journal)
    except UsageError as refusal:
        return Incident(
            "refused",
            AlertKind.DOWN,
            "the data folder belongs to another project",
            _ACCEPTED,
            redact(str(refusal), project.target.url),
            None,
            "nothing of this project: it is neither built nor watched.",
            "Remove the cause, then run `audit-assets run`.",
        )
    return None
