"""Runs a project's `extract(state)`, and writes all that it yields as one file of JSON lines."""

import copy
import hashlib
import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from audit_assets.errors import BrokeError
from audit_assets.ingest.extractors.pulls import Pull, PullRequest
from audit_assets.ingest.extractors.secrets import hide_secrets
from audit_assets.ingest.extractors.timeouts import TimedCaller
from audit_assets.ingest.landing.pull_names import name_pull_file
from audit_assets.project.model.feeds import FromPython
from audit_assets.project.templating.scripts import parse_python, run_module

_FRAME_ROWS = 10_000


def pull_python(request: PullRequest, feed: FromPython) -> Pull:
    source, state = request.source, copy.deepcopy(dict(request.state.get("own", {})))
    code = (request.project.root / feed.path).read_text(encoding="utf-8-sig")
    path = request.folder / name_pull_file(request.number, request.today, "jsonl")
    lines = _run_script(code, feed.path, source.key, state)
    try:
        with TimedCaller(source, feed.timeout) as caller, path.open("wb") as file:
            while (chunk := caller.call(partial(next, lines, None))) is not None:
                file.write(chunk)
    except BrokeError as error:
        raise BrokeError(f"{hide_secrets(str(error), code)} Nothing was loaded.") from None
    _require_json(state, feed)
    digest = request.state.get("digest")
    with path.open("rb") as written:  # A sum does not depend on the order of the rows.
        found = f"{sum(int.from_bytes(hashlib.sha256(line).digest()[:16]) for line in written):x}"
    is_snapshot = source.extract == "snapshot"
    if found == digest or not (is_snapshot or path.stat().st_size):
        path.unlink()
        return Pull({"own": state, "digest": digest})
    if not is_snapshot:
        _set_apart(path, {batch.sha256 for batch in request.batches if not batch.retracted})
    return Pull({"own": state, "digest": found})


def _set_apart(path: Path, loaded: Collection[str]) -> None:
    """Rows that return to an earlier state are a change, so their file must not pass for a copy."""
    with path.open("r+b") as file:
        digest = hashlib.file_digest(file, "sha256")
        while digest.hexdigest() in loaded:
            file.write(b"\n")
            digest.update(b"\n")


def _run_script(code: str, file: str, table: str, state: dict[str, Any]) -> Iterator[bytes]:
    """Yield a piece of the file for each thing that the script yields."""
    with run_module(parse_python(code, file), file, table) as module:
        given = module.extract(state)
        if given is None:
            raise TypeError("extract(state) gave None. It must yield rows, or return a list.")
        is_one = isinstance(given, Mapping) or _is_frame(given)
        for item in [given] if is_one else given:
            for rows in _split_rows(item):
                yield "".join(f"{_write_json(row)}\n" for row in rows).encode()


def _is_frame(item: object) -> bool:
    return hasattr(item, "__arrow_c_stream__")


def _split_rows(item: Any) -> Iterator[Iterable[Mapping[str, Any]]]:
    if isinstance(item, Mapping):
        yield [item]
    elif isinstance(item, list | tuple) and all(isinstance(row, Mapping) for row in item):
        yield item
    elif _is_frame(item):
        import pyarrow as pa

        for batch in pa.table(item).to_batches(_FRAME_ROWS):
            # pandas adds its row numbers as such a column.
            yield batch.drop_columns(
                [n for n in batch.column_names if n.startswith("__index_level_")]
            ).to_pylist()
    else:
        raise TypeError(
            f"extract(state) yielded a {type(item).__name__}. It may yield dicts, lists of dicts, "
            "DataFrames and Arrow tables."
        )


def _write_json(value: Any) -> str:
    """Write a value as `json` does, but a decimal with every digit, and a time in ISO form."""
    match value:
        case Mapping():
            pairs = (f"{json.dumps(str(k))}:{_write_json(v)}" for k, v in value.items())
            return f"{{{','.join(pairs)}}}"
        case list() | tuple():
            return f"[{','.join(map(_write_json, value))}]"
        case Decimal() if value.is_finite():
            return f"{value:f}"
        case float() | Decimal() if not math.isfinite(value):
            return "null" if math.isnan(value) else f'"{value}"'
        case date() | time():
            # pandas' NaT is the one time that differs from itself.
            return f'"{value.isoformat()}"' if value == value else "null"
        case UUID():
            return f'"{value}"'
    return json.dumps(value.item() if hasattr(value, "item") else value)


def _require_json(state: Mapping[str, Any], feed: FromPython) -> None:
    try:
        is_kept = json.loads(json.dumps(state, allow_nan=False)) == state
    except (TypeError, ValueError):
        is_kept = False
    if not is_kept:
        raise BrokeError(
            f"{feed.path}: state is stored as JSON, so it may hold only texts, numbers, booleans, "
            "None, lists, and dicts whose keys are texts. Nothing was loaded."
        )
