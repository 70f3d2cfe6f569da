"""Waits for an origin no longer than its timeout, whatever its driver does."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import timedelta
from queue import SimpleQueue
from types import TracebackType
from typing import Any, Self, TypeVar

from audit_assets.errors import BrokeError
from audit_assets.project.model.tables import Source

T = TypeVar("T")


class TimedCaller:
    """Makes calls in order on one thread of their own, which is abandoned if one of them hangs.

    Drivers differ in what their own timeouts cover, and a `ThreadPoolExecutor` would keep the
    process alive until a hung call ends.
    """

    def __init__(self, source: Source, timeout: timedelta) -> None:
        self._source, self._seconds = source, timeout.total_seconds()
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self.is_hung = False
        threading.Thread(target=self._serve, name=f"pull {source.name}", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._calls.put(None)

    def call(self, function: Callable[[], T]) -> T:
        return self.finish(self.start(function))

    def start(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put((function, future))
        return future

    def finish(self, future: Future[T]) -> T:
        if not wait([future], self._seconds).done:
            self.is_hung = True
            raise BrokeError(
                f"The origin of source {self._source.name} gave no answer for {self._seconds:g} "
                "seconds, so nothing was loaded. If it is only slow, raise from.timeout."
            )
        return future.result()

    def _serve(self) -> None:
        for function, future in iter(self._calls.get, None):
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)
