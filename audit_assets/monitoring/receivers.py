"""Sends notifications to the apprise URLs in the environment. A URL is secret, and never shown."""

import hashlib
import logging
import re
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from audit_assets.redaction import ALERT_URLS, alert_urls
from audit_assets.state.alert_store import AlertKind, Notification

SEND_SECONDS = 8.0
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


@dataclass
class SendResult:
    """How many notifications one receiver took, and why it took no more."""

    count: int = 0
    error: str = ""


def read_receivers() -> list[Receiver]:
    return [Receiver(url, position) for position, url in enumerate(alert_urls(), start=1)]


def check_receivers() -> list[str]:
    """List what is wrong with the receivers' URLs, for `validate`. Nothing is sent."""
    if not read_receivers():
        return [NO_RECEIVER]
    _silence_logs()
    import apprise

    return [_describe_unknown(r) for r in read_receivers() if not apprise.Apprise().add(r.url)]


def send(
    texts: Mapping[Receiver, Sequence[Notification]], seconds: float = SEND_SECONDS
) -> dict[Receiver, SendResult]:
    """Send each receiver its texts in order, until one fails. A slow one holds up no other."""
    _silence_logs()
    import apprise

    progress = {receiver: SendResult() for receiver in texts}

    def accepts(client: apprise.Apprise, text: Notification, body: str) -> bool:
        level = "failure" if text.kind.is_grave else "warning"
        kind = apprise.NotifyType("success" if text.kind is AlertKind.RECOVERED else level)
        try:
            return bool(client.notify(body, text.title, kind, apprise.NotifyFormat.TEXT))
        except Exception:  # Its text may quote the URL.
            return False

    def work(receiver: Receiver, client: apprise.Apprise, give_up: float) -> None:
        sent = progress[receiver]
        for text in texts[receiver]:
            if time.monotonic() > give_up:
                return
            # Chat services refuse a long message for good, and all later ones would wait behind it.
            is_long = len(text.body) > _SHORT_BODY + len(_CUT)
            bodies = [text.body, text.body[:_SHORT_BODY] + _CUT] if is_long else [text.body]
            if not any(accepts(client, text, body) for body in bodies):
                sent.error = f"{receiver} is down or refused the message."
                return
            sent.count += 1

    # Loading the plugins is slow, and no part of the time that a receiver is given.
    clients = {receiver: apprise.Apprise(receiver.url) for receiver in texts}
    start, threads = time.monotonic(), []
    for receiver, client in clients.items():
        if not len(client):
            progress[receiver].error = _describe_unknown(receiver)
            continue
        # No send starts in the second half, so few are still under way when the waiting ends.
        arguments = (receiver, client, start + seconds / 2)
        threads.append(threading.Thread(target=work, args=arguments, daemon=True))
        threads[-1].start()
    for thread in threads:
        thread.join(max(0.0, start + seconds - time.monotonic()))
    return {
        receiver: SendResult(sent.count, sent.error or f"{receiver} did not answer in time.")
        if sent.count < len(texts[receiver])
        else SendResult(sent.count)
        for receiver, sent in progress.items()
    }


def _describe_unknown(receiver: Receiver) -> str:
    return f"{receiver} in {ALERT_URLS} is not a URL that apprise knows."


def _silence_logs() -> None:
    """Turn off the loggers of the libraries that quote URLs."""
    for name in ("apprise", "urllib3.connectionpool", "urllib3.connection"):
        logging.getLogger(name).disabled = True
