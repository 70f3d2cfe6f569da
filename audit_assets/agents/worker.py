"""The process that answers one call. It reads the call from stdin, and stops when stdin closes."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from audit_assets.agents.catalog import answer_status, answer_tables
from audit_assets.agents.messages import GRACE_SECONDS, Answer, Call, Event
from audit_assets.agents.query import answer_query
from audit_assets.errors import AuditAssetsError
from audit_assets.redaction import redact

_LONGEST_ERROR = 8000


def answer_call(call: Call, send: Callable[[Event], None]) -> Event:
    url = call.settings.target or ""
    try:
        document = _run_tool(call, send).model_dump(mode="json")
    except Exception as error:
        is_worded = isinstance(error, AuditAssetsError | OSError)
        text = redact(str(error) if is_worded else f"{type(error).__name__}: {error}", url)
        if len(text) > _LONGEST_ERROR:  # Its end says what to do.
            text = f"{text[: _LONGEST_ERROR // 2]}\n[cut]\n{text[-_LONGEST_ERROR // 2 :]}"
        return Event(kind="error", text=text.encode(errors="replace").decode())
    # A query's result is the user's own data, and must arrive unchanged.
    hidden = {k: v if k in ("columns", "rows") else _hide(v, url) for k, v in document.items()}
    return Event(kind="answer", text=json.dumps(hidden, ensure_ascii=False, separators=(",", ":")))


def _run_tool(call: Call, send: Callable[[Event], None]) -> Answer:
    if call.tool == "status":
        return answer_status(call.settings)
    if call.tool == "tables":
        return answer_tables(call.settings, call.limits, call.arguments.get("name"))
    return answer_query(
        call.settings,
        call.limits,
        call.arguments["sql"],
        lambda: send(Event(kind="reads_warehouse")),
    )


def _hide(value: Any, url: str) -> Any:
    if isinstance(value, dict):
        return {key: _hide(item, url) for key, item in value.items()}
    if isinstance(value, list):
        return [_hide(item, url) for item in value]
    return redact(value, url) if isinstance(value, str) else value


def _stop_when_closed(descriptor: int) -> None:
    """Interrupt the call, upon which each driver cancels its query. The server may be dead."""
    os.read(descriptor, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def main() -> None:
    call = Call.model_validate_json(sys.stdin.buffer.readline())
    # Loading a project runs the user's Python, which may print, read or start programs.
    from_server, to_server = os.dup(0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(event: Event) -> None:
        to_server.write(f"{event.model_dump_json()}\n".encode())
        to_server.flush()

    with suppress(KeyboardInterrupt, BrokenPipeError):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=_stop_when_closed, args=[from_server], daemon=True).start()
        send(Event(kind="started"))
        outcome = answer_call(call, send)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        send(outcome)
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
