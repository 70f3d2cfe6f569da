"""Pings the outside monitor that notices when the watchdog itself stops."""

import os
import threading
import urllib.request
from urllib.parse import urlsplit

from audit_assets.redaction import HEARTBEAT_URL

PING_SECONDS = 5.0


def ping(is_well: bool) -> str | None:
    """Ping the heartbeat URL as healthchecks.io expects. Return what went wrong, if anything."""
    url = os.environ.get(HEARTBEAT_URL, "").strip()
    if not url:
        return None
    if not url.lower().startswith(("http://", "https://")):
        return f"{HEARTBEAT_URL} must start with http:// or https://."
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
