"""Exit 0 if the named process of the deployment is working: webserver, daemon or watchdog."""

import os
import sys
import urllib.request
from datetime import UTC, datetime

from audit_assets.errors import AuditAssetsError
from audit_assets.monitoring.deadlines import DAEMON, WATCHDOG
from audit_assets.settings import Settings
from audit_assets.state.journal import Journal


def _check_web_server() -> str | None:
    port = os.environ.get("DAGSTER_WEBSERVER_PORT", "3000")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(f"http://127.0.0.1:{port}/server_info", timeout=10).close()
    except OSError as error:
        return f"The web server does not answer on port {port}: {error}"
    return None


def _check_heartbeat(name: str) -> str | None:
    """Say so if the heartbeat is missing or old. A process can be alive and do no work."""
    try:
        with Journal.read(Settings.resolve().data) as journal:
            beat = journal.heartbeats().get(name)
    except AuditAssetsError as error:
        return str(error)
    if beat is None:
        return f"The {name} has not been seen."
    if datetime.now(UTC) - beat.at > beat.tolerance:
        return f"The {name} was last seen at {beat.at:%Y-%m-%d %H:%M:%S %Z}."
    return None


def find_problem(arguments: list[str]) -> str | None:
    match arguments:
        case ["webserver"]:
            return _check_web_server()
        case ["daemon"]:
            return _check_heartbeat(DAEMON)
        case ["watchdog"]:
            return _check_heartbeat(WATCHDOG)
    return "Usage: health.py webserver|daemon|watchdog"


if __name__ == "__main__":
    sys.exit(find_problem(sys.argv[1:]))
