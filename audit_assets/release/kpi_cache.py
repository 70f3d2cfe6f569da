"""Remembers what the KPIs' queries gave on a release, whose rows never change.

A run shows its KPIs in Dagster, in the report and in its summary, each beside those of the release
before. Without this, each of those would read both releases.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

import duckdb

from audit_assets.engines.base import Row
from audit_assets.settings import DataDir
from audit_assets.sql.analysis import analyze
from audit_assets.state.caches import read_cache, write_cache
from audit_assets.state.manifest import Release

_PARSERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "str": str,
    "date": date.fromisoformat,
    "NoneType": lambda _: None,
}
"""By the name of a value's type. An answer with a value of any other type is not remembered."""


class KpiCache:
    def __init__(self, data: DataDir, release: Release, timezone: str) -> None:
        self._data, self._release, self._timezone = data, release, timezone
        self._path = data.state / "kpis" / release.folder.name
        self._answers = read_cache(self._path)
        self._has_news = False

    def ask(self, key: str, select: str, compute: Callable[[], list[Row]]) -> list[Row]:
        """Give the rows of `select`, which names the released table `key` by that key."""
        table = self._release.tables[key]
        content = sorted((table.snapshot or table.sha256).items())
        basis = [select, content, self._timezone, duckdb.__version__]
        question = hashlib.sha256(json.dumps(basis).encode()).hexdigest()
        if (answer := self._answers.get(question)) is not None:
            return [tuple(_PARSERS[kind](text) for kind, text in row) for row in answer]
        rows, analysis = compute(), analyze(select)
        answer = [[(type(value).__name__, str(value)) for value in row] for row in rows]
        if (
            table.sha256.keys() == table.files.keys()
            and all(kind in _PARSERS for row in answer for kind, _ in row)
            and not (analysis.find_outside_read([key]) or analysis.find_volatility())
        ):
            self._answers[question], self._has_news = answer, True
        return rows

    def save(self) -> None:
        """Store the new answers, and forget the releases that are no longer kept."""
        if self._has_news:
            write_cache(self._path, self._answers)
            with suppress(OSError):
                for path in self._path.parent.glob("[0-9]*"):
                    if not (self._data.releases / path.name).exists():
                        path.unlink()
