"""Lands files in a scratch data folder and loads them with a real engine."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime

from audit_assets.errors import Origin
from audit_assets.ingest.loader.batches import Loaded, Pending
from audit_assets.ingest.loader.loading import load
from audit_assets.project.model.formats import Format
from audit_assets.project.model.tables import Column, DataType, Source

LOADED_AT = datetime(2026, 3, 2, 6, tzinfo=UTC)


def source_of(columns, max_rejected=None, aliases=None, formats=None, **settings):
    """`columns` reads as `id text, amount decimal(12,2), note text?`; `?` marks an optional one."""
    declared = []
    for name, kind, precision, scale, optional in re.findall(
        r"(\w+) (\w+)(?:\((\d+),(\d+)\))?(\?)?", columns
    ):
        data_type = DataType(kind, int(precision or 0), int(scale or 0))
        own = Format(**formats[name]) if name in (formats or {}) else None
        names = (aliases or {}).get(name, ())
        declared.append(Column(name, data_type, "", names, bool(optional), own))
    return Source(
        layer="bronze",
        name="orders",
        origin=Origin("sources.yml"),
        columns=tuple(declared),
        format=Format(**settings),
        max_rejected=max_rejected,
    )


@dataclass
class Result:
    loaded: Loaded
    rows: list
    lines: list
    files: list
    extras: list
    set_aside: list

    @property
    def report(self):
        [report] = self.loaded.batches
        return report

    @property
    def values(self):
        return [value for (value,) in self.rows]


def pending_of(files):
    return [Pending(f, n, f.day or date(2026, 3, 1)) for n, f in enumerate(files, start=1)]


def load_pending(con, source, pending, scratch, timezone="UTC", progress=lambda message: None):
    con.execute("drop table if exists t; drop table if exists aside")
    loaded = load(
        con,
        source,
        pending,
        into='"main"."t"',
        set_aside_into='"main"."aside"',
        timezone=timezone,
        loaded_at=LOADED_AT,
        scratch=scratch,
        progress=progress,
    )
    rows = con.execute("select * from t order by _batch_id, _line").fetchall()
    has_aside = con.execute("from duckdb_tables() where table_name = 'aside'").fetchall()
    aside = con.execute("from aside order by _batch_id, _line").fetchall() if has_aside else []
    for report in loaded.batches:
        assert report.rows_loaded == sum(row[-6] == report.batch_id for row in rows)
        assert report.rows_set_aside == sum(row[0] == report.batch_id for row in aside)
    return Result(
        loaded,
        rows=[row[:-6] for row in rows],
        lines=[row[-3] for row in rows],
        files=[row[-4] for row in rows],
        extras=[row[-1] and json.loads(row[-1]) for row in rows],
        set_aside=aside,
    )
