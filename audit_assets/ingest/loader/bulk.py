"""Types and inserts many files' rows in one statement, and returns the rows that it declines."""

import json
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.headers import Layout
from audit_assets.ingest.formats.records import Shape
from audit_assets.ingest.loader.batches import Destination
from audit_assets.ingest.loader.file_load import FileLoad
from audit_assets.ingest.non_data.row_filter import build_data_row_tests
from audit_assets.ingest.values.expressions import ANYTHING, ColumnSql, trim_sql
from audit_assets.sql.quoting import literal, literals


@dataclass(frozen=True)
class InsertPlan:
    """All that decides the SQL for a file's rows."""

    layout: Layout
    columns: tuple[tuple[int, ColumnSql], ...]
    """The declared columns that the file has, each after its position."""
    extras: tuple[int, ...]
    """The undeclared columns that are known to be in use."""
    has_non_data: bool
    unsettled: tuple[int, ...] = ()
    """The numeric columns in which a point is left to Python, which settles what it means."""

    @classmethod
    def for_file(cls, load: FileLoad) -> "InsertPlan":
        assert load.reader.layout
        load.sample()
        return cls._for_layout(load, load.reader.layout)

    @classmethod
    def for_shape(cls, load: FileLoad, shape: Shape) -> "InsertPlan":
        """Plan for the values that `ColumnReader` would read without inferring anything."""
        load.move_to(load.last_line, shape.layout)
        plan, readers = cls._for_layout(load, shape.layout), shape.layout.bind(load.columns)
        columns, unsettled = dict(plan.columns), []
        for at, column in readers.items():
            if at in shape.numbers:
                columns[at] = replace(columns[at], mark=".", currency=None)
            elif not column.is_settled:
                columns[at] = replace(columns[at], mark=None, day_format=None)
                unsettled += [at] if column.is_numeric else []
        return replace(plan, columns=tuple(columns.items()), unsettled=tuple(unsettled))

    @classmethod
    def _for_layout(cls, load: FileLoad, layout: Layout) -> "InsertPlan":
        extras = tuple(at for at in layout.extras if layout.names[at] in load.extras)
        columns = tuple(layout.bind([ColumnSql.for_column(c) for c in load.columns]).items())
        return cls(layout, columns, extras, load.reader.has_non_data)

    @property
    def cells(self) -> list[str]:
        return [f"c{at}" for at in range(len(self.layout.names))]


@dataclass(frozen=True)
class BulkInsert:
    plan: InsertPlan
    loads: Sequence[FileLoad]
    rows: str
    """A query for the plan's text cells, `file` (1 for the first file) and `line`."""
    first_lines: Sequence[int] | None = None
    """If the query has no `line`: what to add, for each file, to a row's place in the query."""
    present: Set[str] = ANYTHING
    """Of the blanks and rare characters, those that the cells may hold."""
    has_breaks: bool = False
    """Whether the query has `breaks_above`, which is added to a row's place too."""

    def insert(self, con: DuckDBPyConnection, to: Destination) -> int:
        pending = [load.pending for load in self.loads]
        values = ["null" if at is None else f"v{at}" for at in self.plan.layout.positions]
        values += [
            f"[{literals(item.batch_id for item in pending)}][file]",
            f"[{literals(item.day for item in pending)}][file]",
            f"[{literals(item.file.name for item in pending)}][file]",
            self._line(),
            literal(to.loaded_at),
            self._extra(),
        ]
        [(count,)] = con.execute(
            f"insert into {to.table} select {', '.join(values)} from ({self._select_typed()})"
            f" where {self._is_accepted()}"
        ).fetchall()
        return int(count)

    def fetch_declined(
        self, con: DuckDBPyConnection
    ) -> Iterator[tuple[FileLoad, int, Sequence[Any]]]:
        result = con.execute(
            f"select file, {self._line()}, {', '.join(self.plan.cells)}"
            f" from ({self._select_typed()}) where not ({self._is_accepted()})"
        )
        while rows := result.fetchmany(1024):
            for file, line, *cells in rows:
                yield self.loads[file - 1], line, cells

    def _select_typed(self) -> str:
        bound = self.plan.columns
        parsed = [f"{sql.parsed(f'c{at}', self.present)} as p{at}" for at, sql in bound]
        values = [f"{sql.value(f'c{at}', f'p{at}')} as v{at}" for at, sql in bound]
        values += [
            f"nullif({trim_sql(f'c{at}', self.present)}, '') as v{at}"
            for at in self.plan.layout.extras
        ]
        with_parsed = f"select *, {', '.join(parsed)} from ({self.rows})"
        typed = f"select *, {', '.join(values)} from ({with_parsed})"
        # The window also keeps the filter from being pushed down, which would parse all twice.
        return f"select *, row_number() over () as place from ({typed})"

    def _line(self) -> str:
        if not self.first_lines:
            return "if(place > 0, line, null)"
        line = f"place + [{literals(self.first_lines)}][file]"
        return f"{line} + breaks_above" if self.has_breaks else line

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
        layout, bound = self.plan.layout, self.plan.columns
        tests = [sql.is_accepted(f"c{at}", f"v{at}", self.present) for at, sql in bound]
        tests += [f"v{at} is null" for at in layout.extras if at not in self.plan.extras]
        tests += [f"(v{at} is null or not contains(c{at}, '.'))" for at in self.plan.unsettled]
        if self.plan.has_non_data:
            types = {at: column.type.name for at, column in bound}
            tests += build_data_row_tests(layout, types, [load.row_filter for load in self.loads])
        return " and ".join(tests)
