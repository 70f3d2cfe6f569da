"""Stores a cache as JSON with its checksum. A lost, damaged or outdated one costs only time."""

import hashlib
import json
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

_VERSION = 1


def read_cache(path: Path) -> dict[str, Any]:
    try:
        head, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return {}
    return dict(json.loads(body)) if head == _make_header(body) else {}


def write_cache(path: Path, entries: dict[str, Any]) -> None:
    body = json.dumps(entries).encode()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            draft.write_bytes(_make_header(body) + b"\n" + body)
            draft.replace(path)


def _make_header(body: bytes) -> bytes:
    return json.dumps({"version": _VERSION, "sha256": hashlib.sha256(body).hexdigest()}).encode()
