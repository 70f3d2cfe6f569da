"""The writer's lock on a DuckDB warehouse, and the sign that someone is waiting for it."""

import fcntl
import time
from collections.abc import Callable
from contextlib import suppress

from filelock import FileLock, Timeout

from audit_assets.errors import BrokeError
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir


class WriterLock:
    def __init__(self, data: DataDir) -> None:
        self._folder = data.shared_state
        self._lock = FileLock(self._folder / "run.lock", thread_local=False)
        self._waiting = self._folder / "waiting.lock"

    def try_acquire(self) -> bool:
        self._folder.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            self._lock.acquire(timeout=0)
        return self._lock.is_locked

    def acquire(self, project: Project, progress: Callable[[str], None]) -> None:
        if self.try_acquire():
            return
        progress("Waiting for another run to finish")
        give_up = time.monotonic() + project.run_deadline.total_seconds()
        try:
            with FileLock(self._waiting, timeout=project.run_deadline.total_seconds()):
                self._lock.acquire(timeout=max(give_up - time.monotonic(), 0))
        except Timeout:
            raise BrokeError(
                f"Another run has held the warehouse for longer than run_deadline "
                f"({project.run_deadline}). End it, then run again."
            ) from None

    def is_held(self) -> bool:
        """Tell whether a writer has it. Asking creates nothing, and needs no right to write."""
        try:
            with (self._folder / "run.lock").open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def is_awaited(self) -> bool:
        if not self._waiting.exists():
            return False
        try:
            # Another plan may be asking too, and lets go at once.
            with FileLock(self._waiting, timeout=0.1):
                return False
        except Timeout:
            return True

    def release(self) -> None:
        self._lock.release()
