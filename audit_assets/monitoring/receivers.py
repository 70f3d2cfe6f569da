"""Sends notifications to the apprise URLs in the environment. A URL is secret, and never shown."""

import hashlib
import logging
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any

from audit_assets.redaction import ALERT_URLS, alert_urls
from audit_assets.state.alert_store import AlertKind, Notification

ANSWER_SECONDS = 12.0
"""How long a receiver may take over one message. Apprise by itself would wait 4 s."""
_INCIDENT_SERVICES = frozenset(
    {
        *("betterstack", "firehydrant", "goalert", "ilert", "incidentio", "jira", "opsgenie"),
        *("opsimate", "pagerduty", "pagertree", "signl4", "spike", "splunk", "squadcast"),
        "xmatters",
    }
)
"""The apprise plugins where a recovery opens an incident or closes none, unless a key is set."""
_INCIDENT_KEYS = ("dedup", "entity_id", "external_id", "thirdparty")
"""Their names for the key of the one incident that all of a URL's messages go to."""
_LOADING = threading.Lock()
_SHORT_BODY = 700
_CUT = "... Cut short; see `audit-assets status`."
NO_RECEIVER = f"No alert receiver is set, so nobody is told of a failure. Set {ALERT_URLS}."


@dataclass(frozen=True)
class Receiver:
    url: str = field(repr=False)
    position: int

    @property
    def id(self) -> str:
        return hashlib.sha256(self.url.encode()).hexdigest()[:12]

    def __str__(self) -> str:
        scheme = re.match(r"\w+://", self.url)
        return f"receiver {self.position}" + (f" ({scheme[0]})" if scheme else "")


class SendStatus(Enum):
    SENT = auto()
    NOT_SENT = auto()  # the receiver gets no message of this kind
    FAILED = auto()
    UNANSWERED = auto()  # it may have arrived


@dataclass(frozen=True)
class SendResult:
    status: SendStatus
    error: str = ""
    targets: frozenset[str] = frozenset()
    """The ids of the targets within the URL that have the message."""


def read_receivers() -> list[Receiver]:
    urls = alert_urls()
    return [Receiver(url, urls.index(url) + 1) for url in dict.fromkeys(urls)]


def check_receivers() -> list[str]:
    """List what is wrong with the receivers' URLs, for `validate`. Nothing is sent."""
    if not read_receivers():
        return [NO_RECEIVER]
    _silence_logs()
    import apprise

    return [_describe_unknown(r) for r in read_receivers() if not apprise.Apprise().add(r.url)]


class Sender:
    """Sends to one receiver through apprise, one message at a time."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        _silence_logs()
        with _LOADING:
            import apprise

            self._client = apprise.Apprise(receiver.url)

    def send(
        self, text: Notification, is_all_clear: bool, reached: frozenset[str] = frozenset()
    ) -> SendResult:
        """Send to the targets that are not among `reached`. It waits `ANSWER_SECONDS` at most.

        `is_all_clear` says that no grave alert is open.
        """
        receiver = self._receiver
        if not len(self._client):
            return SendResult(SendStatus.FAILED, _describe_unknown(receiver))
        plugin = self._client[0]
        if text.kind is AlertKind.RECOVERED and not _takes_recovery(plugin, is_all_clear):
            return SendResult(SendStatus.NOT_SENT)
        # The plugin outwaits this thread, so that silence is not taken for a refusal.
        plugin.socket_read_timeout = ANSWER_SECONDS + 1
        targets, answers = _Targets(receiver, plugin, reached), list[bool]()
        thread = threading.Thread(
            target=lambda: answers.append(self._notify(text, targets)), daemon=True
        )
        thread.start()
        thread.join(ANSWER_SECONDS)
        if not answers:
            targets.is_abandoned = True
            error = f"{receiver} did not answer in time."
            return SendResult(SendStatus.UNANSWERED, error, targets.reached)
        if answers[0]:
            return SendResult(SendStatus.SENT, "", targets.reached)
        why = (
            "took the message for only some of its targets."
            if targets.reached
            else "is down or refused the message."
        )
        return SendResult(SendStatus.FAILED, f"{receiver} {why}", targets.reached)

    def _notify(self, text: Notification, targets: "_Targets") -> bool:
        import apprise

        level = "failure" if text.kind.is_grave else "warning"
        kind = apprise.NotifyType("success" if text.kind is AlertKind.RECOVERED else level)
        # Chat services refuse a long message for good.
        is_long = len(text.body) > _SHORT_BODY + len(_CUT)
        for body in [text.body, text.body[:_SHORT_BODY] + _CUT] if is_long else [text.body]:
            targets.piece = 0
            with suppress(Exception):  # Its text may quote the URL.
                if self._client.notify(body, text.title, kind, apprise.NotifyFormat.TEXT):
                    return True
        return False


class _Targets:
    """Notes which of a URL's targets take a message, and has the plugin skip those that have it.

    Apprise reports only that some target failed. But its plugins ask `is_delivered` before each
    target and call `mark_delivered` after it, so this takes the place of both.
    """

    def __init__(self, receiver: Receiver, plugin: Any, reached: frozenset[str]) -> None:
        self._url, self.reached = receiver.url, reached
        self.piece = 0
        """Which piece is being sent, of a message that the plugin splits."""
        self.is_abandoned = False
        self._send = partial(type(plugin).send, plugin)
        plugin.send = self._send_piece
        plugin.is_delivered, plugin.mark_delivered = self._is_delivered, self._mark_delivered

    def _send_piece(self, *arguments: Any, **keywords: Any) -> Any:
        self.piece += 1
        return self._send(*arguments, **keywords)

    def _is_delivered(self, key: Any, per_message: bool = False) -> bool:
        return self.is_abandoned or self._make_id(key, per_message) in self.reached

    def _mark_delivered(self, key: Any, per_message: bool = False) -> None:
        if type(key) is not object:  # Apprise marks a whole piece with a bare object.
            self.reached |= {self._make_id(key, per_message)}

    def _make_id(self, key: Any, per_message: bool) -> str:
        """Hash the target together with the URL, as a target can be a secret too."""
        place = (self._url, 0 if per_message else self.piece, key)
        return hashlib.sha256(repr(place).encode()).hexdigest()[:12]


def _takes_recovery(plugin: Any, is_all_clear: bool) -> bool:
    """An incident service takes one only where it closes the incident of all our open alerts."""
    if type(plugin).__module__.rpartition(".")[2] not in _INCIDENT_SERVICES:
        return True
    has_key = any(getattr(plugin, name, None) for name in _INCIDENT_KEYS)
    return is_all_clear and has_key and plugin.action == "map"


def send_to_all(text: Notification, is_all_clear: bool) -> list[SendResult]:
    """Send every receiver one message, side by side and without the journal."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda to: Sender(to).send(text, is_all_clear), read_receivers()))


def _describe_unknown(receiver: Receiver) -> str:
    return f"{receiver} in {ALERT_URLS} is not a URL that apprise knows."


def _silence_logs() -> None:
    """Turn off the loggers of the libraries that quote URLs."""
    for name in ("apprise", "urllib3.connectionpool", "urllib3.connection"):
        logging.getLogger(name).disabled = True
