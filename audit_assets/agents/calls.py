"""Runs each call in a process of its own.

So a call sees the present declarations, leaves no lock or connection behind, and can be stopped
whatever it is doing.
"""

import os
import sys
from contextlib import suppress
from tempfile import TemporaryDirectory

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from audit_assets.agents.messages import GRACE_SECONDS, Call, Event
from audit_assets.agents.warehouse import POLL_SECONDS, RUN_GOES_FIRST
from audit_assets.engines.duckdb.lock import WriterLock

_START_SECONDS = 60
_DIED = "The call's process ended without an answer, perhaps for lack of memory. Ask for less."


async def run_call(call: Call) -> Event:
    """Give the call's answer or its error. By then its process is gone."""
    # -P keeps the working folder's files from standing in for modules.
    command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
    with TemporaryDirectory(prefix="audit-assets-") as scratch:  # A killed process cannot tidy.
        process = await anyio.open_process(
            command, stderr=None, env={**os.environ, "TMPDIR": scratch}
        )
        try:
            return await _follow(process, call)
        except (anyio.IncompleteRead, anyio.BrokenResourceError, ConnectionError):
            return Event(kind="error", text=_DIED)
        finally:
            with anyio.CancelScope(shield=True):
                await _stop(process)


async def _follow(process: Process, call: Call) -> Event:
    assert process.stdin and process.stdout
    lines, lock = BufferedByteReceiveStream(process.stdout), WriterLock(call.settings.data)
    has_warehouse = False
    with anyio.move_on_after(_START_SECONDS) as limit:
        await process.stdin.send(f"{call.model_dump_json()}\n".encode())
        while not (has_warehouse and lock.is_held()):
            with anyio.move_on_after(POLL_SECONDS):
                event = Event.model_validate_json(await lines.receive_until(b"\n", sys.maxsize))
                if event.kind == "started":
                    limit.deadline = anyio.current_time() + call.limits.seconds
                elif event.kind == "reads_warehouse":
                    has_warehouse = True
                else:
                    return event
        _kill(process)  # It has nothing to cancel on a server, and the run is waiting.
        return Event(kind="error", text=f"The query was stopped. {RUN_GOES_FIRST}")
    advice = " Filter earlier, or join less." * (call.tool == "query")
    return Event(
        kind="error",
        text=f"The call was stopped at its limit of {call.limits.seconds} s, and has no result."
        f"{advice} Whoever starts the server can raise the limit with --timeout.",
    )


async def _stop(process: Process) -> None:
    assert process.stdin
    with anyio.move_on_after(GRACE_SECONDS):
        with suppress(anyio.BrokenResourceError, ConnectionError):
            await process.stdin.aclose()
        await process.wait()
    _kill(process)
    await process.aclose()


def _kill(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.kill()
