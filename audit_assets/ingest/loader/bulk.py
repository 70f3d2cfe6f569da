"""Typing many files' rows in one statement, and handing back the rows that the engine declines."""

import json
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.headers import Layout, normalize_name
from audit_assets.ingest.loader.file_load import FileLoad
from audit_assets.ingest.non_data.row_filter import DATED, MARGIN_START
from audit_assets.ingest.values.cells import BLANKS
from audit_assets.ingest.values.expressions import ANYTHING, ColumnSql, is_among, trim_sql
from audit_assets.sql.quoting import literal, literals

_EDGES = literal(BLANKS + "\f")


@dataclass(frozen=True)
class InsertPlan:
    """All that decides the SQL for a file's rows."""

    layout: Layout
    shapes: tuple[ColumnSql, ...]
    extras: tuple[int, ...]
    """The undeclared columns that are known to be in use."""
    has_non_data: bool

    @classmethod
    def of(cls, batch: FileLoad, layout: Layout) -> "InsertPlan":
        batch.sample()
        extras = tuple(at for at in layout.extras if layout.names[at] in batch.extras)
        return cls(
            layout, tuple(map(ColumnSql.of, batch.columns)), extras, batch.reader.has_non_data
        )

    @property
    def cells(self) -> list[str]:
        return [f"c{at}" for at in range(len(self.layout.names))]


@dataclass(frozen=True)
class BulkInsert:
    plan: InsertPlan
    batches: Sequence[FileLoad]
    rows: str
    """A query for the plan's text cells, `file` (1 for the first batch) and `line`."""
    first_lines: Sequence[int] | None = None
    """If the query has no `line`: what to add, for each file, to a row's place in the query."""
    present: Set[str] = ANYTHING
    """Of the blanks and rare characters, those that the cells may hold."""

    def insert(self, con: DuckDBPyConnection, table: str, loaded_at: datetime) -> int:
        pending = [batch.pending for batch in self.batches]
        values = ["null" if at is None else f"v{at}" for at in self.plan.layout.positions]
        values += [
            f"[{literals(item.batch_id for item in pending)}][file]",
            f"[{literals(item.day for item in pending)}][file]",
            f"[{literals(item.file.name for item in pending)}][file]",
            self._line(),
            literal(loaded_at),
            self._extra(),
        ]
        [(count,)] = con.execute(
            f"insert into {table} select {', '.join(values)} from ({self._typed()})"
            f" where {self._is_accepted()}"
        ).fetchall()
        return int(count)

    def declined(self, con: DuckDBPyConnection) -> Iterator[tuple[FileLoad, int, Sequence[Any]]]:
        result = con.execute(
            f"select file, {self._line()}, {', '.join(self.plan.cells)} from ({self._typed()})"
            f" where not ({self._is_accepted()})"
        )
        while rows := result.fetchmany(1024):
            for file, line, *cells in rows:
                yield self.batches[file - 1], line, cells

    def _bound(self) -> list[tuple[int, ColumnSql]]:
        pairs = zip(self.plan.layout.positions, self.plan.shapes, strict=True)
        return [(at, shape) for at, shape in pairs if at is not None]

    def _typed(self) -> str:
        parsed = [f"{shape.parsed(f'c{at}', self.present)} as p{at}" for at, shape in self._bound()]
        values = [f"{shape.value(f'c{at}', f'p{at}')} as v{at}" for at, shape in self._bound()]
        values += [
            f"nullif({trim_sql(f'c{at}', self.present)}, '') as v{at}"
            for at in self.plan.layout.extras
        ]
        typed = (
            f"select *, {', '.join(values)} from (select *, {', '.join(parsed)} from ({self.rows}))"
        )
        # The window also keeps the filter from being pushed down, which would parse all twice.
        return f"select *, row_number() over () as place from ({typed})"

    def _line(self) -> str:
        if self.first_lines is None:
            return "if(place > 0, line, null)"
        return f"place + [{literals(self.first_lines)}][file]"

    def _extra(self) -> str:
        names = self.plan.layout.names
        pairs = [
            f"{literal(json.dumps(names[at], ensure_ascii=False) + ':')} || to_json(v{at})::varchar"
            for at in self.plan.extras
        ]
        if not pairs:
            return "null"
        return f"'{{' || nullif(concat_ws(',', {', '.join(pairs)}), '') || '}}'"

    def _is_accepted(self) -> str:
        layout, bound = self.plan.layout, self._bound()
        tests = [shape.is_accepted(f"c{at}", f"v{at}", self.present) for at, shape in bound]
        tests += [f"v{at} is null" for at in layout.extras if at not in self.plan.extras]
        if self.plan.has_non_data:
            values = [f"v{at}" for at in range(len(layout.names))]
            worded = [
                f"v{at}" for at, s in bound if s.type.name not in ("integer", "decimal", "double")
            ]
            margin = (
                f"regexp_matches(coalesce({', '.join(self.plan.cells)}), {literal(MARGIN_START)})"
            )
            # A totals row or a row of dashes may fill any number of text cells, but has no date.
            dated = [f"v{at} is not null" for at, s in bound if s.type.name in DATED]
            has_date = " or ".join(dated[:3]) or "false"
            tests.append(
                f"case when {_count(worded)} > 2 and ({has_date}) then true"
                f" when v0 is null and {_count(worded)} = 0 then false"
                f" else {_count(values)} >= {min(2, len(values))} and not {margin} end"
            )
            if titles := {pair for batch in self.batches for pair in batch.row_filter.title_starts}:
                for at in sorted({at for at, _ in titles if at < len(values)}):
                    starts = sorted(text for place, text in titles if place == at)
                    tests.append(f"not ({is_among(f'trim(c{at}, {_EDGES})', starts)})")
            # Elsewhere a repeated header gives itself away by not being a number or a date.
            if all(shape.type.name == "text" for _, shape in bound):
                first = (
                    f"regexp_replace(lower(strip_accents(v{bound[0][0]})), '[^\\pL\\pN%]', '', 'g')"
                )
                tests.append(f"not ({is_among(first, self._name_keys())})")
        return " and ".join(tests)

    def _name_keys(self) -> list[str]:
        return sorted({*map(normalize_name, self.plan.layout.names), *self.batches[0].matcher.keys})


def _count(values: Sequence[str]) -> str:
    """How many are not null. Halving keeps a wide table's expression shallow."""
    if len(values) < 2:
        return f"cast({values[0]} is not null as integer)" if values else "0"
    half = len(values) // 2
    return f"({_count(values[:half])} + {_count(values[half:])})"
