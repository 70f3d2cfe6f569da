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

STARTED_BY_TAG = "audit_assets/started_by"
"""Names the run in whose process this one runs, and with which it ends."""
_POLL_SECONDS = 2


def find_starter(instance: dg.DagsterInstance, run: dg.DagsterRun) -> dg.DagsterRun | None:
    starter = run.tags.get(STARTED_BY_TAG)
    return instance.get_run_by_id(starter) if starter else None


def _is_ended(instance: dg.DagsterInstance, run_id: str) -> bool:
    run = instance.get_run_by_id(run_id)
    if run is None:
        return False
    if run.is_finished or run.status is dg.DagsterRunStatus.CANCELING:
        return True
    starter = find_starter(instance, run)
    if is_ended := starter is not None and _is_ended(instance, starter.run_id):
        instance.report_run_canceling(run)  # Dagster would take the interrupt for a failure.
    return is_ended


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
    except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
        _is_ended(instance, run_id)
        raise
    finally:
        done.set()
