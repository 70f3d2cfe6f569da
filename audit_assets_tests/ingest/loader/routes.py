"""Loads the same file by its quick route and by Python alone, and compares all that comes out."""

import re
from contextlib import closing
from typing import NamedTuple

import pytest

from audit_assets.errors import FileRefusedError
from audit_assets.ingest.formats import sheet_blocks
from audit_assets.ingest.loader import chunks, json_chunks, record_chunks, sifting
from audit_assets.ingest.loader.file_load import FileLoad
from audit_assets.ingest.loader.worker import Worker


class Outcome(NamedTuple):
    loaded: object
    """All that was loaded and reported, or the refusal's message."""
    taken: int
    """The records that Python typed."""


def observe(read, *arguments, **settings):
    taken, take = [], FileLoad.take
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FileLoad, "take", lambda load, record: taken.append(1) or take(load, record))
        try:
            result = read(*arguments, **settings)
        except FileRefusedError as error:
            return Outcome(str(error), len(taken))
    extras = [extra and list(extra.items()) for extra in result.extras]
    rows = list(zip(result.lines, map(repr, result.rows), extras, strict=True))
    return Outcome((rows, result.set_aside, result.loaded.batches), len(taken))


def load_in_python(worker, load):
    with closing(load.reader.records()) as records:
        worker._load_in_python(load, records)


def compare_with_python(read, *arguments, chunk_bytes=2**24, **settings):
    """Return the outcome of the route of chunks, which even a small file takes here."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Worker, "_route", load_in_python)
        patch.setattr(sheet_blocks, "_HEAD", re.compile(b"(?!)"))  # No sheet starts as usual.
        careful = observe(read, *arguments, **settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sifting, "_FIRST_ROWS", 5)
        patch.setattr(sifting, "_ROWS_WORTH_AN_IMPORT", 0)
        patch.setattr(chunks, "_FEWEST_ROWS", 10)
        patch.setattr(json_chunks, "_CHUNK_BYTES", chunk_bytes)
        patch.setattr(record_chunks, "_CHUNK_BYTES", chunk_bytes)
        quick = observe(read, *arguments, **settings)
    assert quick.loaded == careful.loaded
    return quick
