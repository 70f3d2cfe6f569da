"""Shortens the start of a command, most of which is importing."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

atexit.register(gc.freeze)  # The system takes the memory back, with no search for garbage.


@contextmanager
def importing() -> Iterator[None]:
    """Modules live as long as the process. Looking through them for garbage, while they load
    and afterwards, takes a fifth of a run that has nothing to do."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
