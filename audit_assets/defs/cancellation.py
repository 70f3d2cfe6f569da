"""Stops a run that Dagster has been told to end.

Dagster interrupts a run through the socket of the code server that started it. A web server in
another container may not reach that socket, and a run started from a command has none. The run's
status changes in either case, so the run reads its own.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg

_POLL_SECONDS = 2


def _is_ended(instance: dg.DagsterInstance, run_id: str) -> bool:
    run = instance.get_run_by_id(run_id)
    return run is not None and (run.is_finished or run.status is dg.DagsterRunStatus.CANCELING)


def stop_if_ended(instance: dg.DagsterInstance, run_id: str) -> None:
    if _is_ended(instance, run_id):
        raise dg.DagsterExecutionInterruptedError(f"Run {run_id} was ended in Dagster.")


@contextmanager
def interrupt_when_ended(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Interrupt the block as Ctrl-C would. Python can do so only in the main thread."""
    stop_if_ended(instance, run_id)
    done, builder = threading.Event(), threading.get_ident()

    def poll() -> None:
        while not done.wait(_POLL_SECONDS):
            with suppress(Exception):  # Dagster's storage may answer the next time.
                if _is_ended(instance, run_id) and not done.is_set():
                    signal.pthread_kill(builder, signal.SIGINT)
                    return

    if builder == threading.main_thread().ident:
        threading.Thread(target=poll, daemon=True).start()
    try:
        yield
    finally:
        done.set()
