"""Tries a draft with the loader, and finds the key and the event time in the rows that it gives."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

from duckdb import DuckDBPyConnection

from audit_assets.checks.history.columns import Hint
from audit_assets.drafting.draft import TEXT, ColumnDraft, Draft
from audit_assets.drafting.values import is_identifier
from audit_assets.ingest.landing.files import LandingFile
from audit_assets.ingest.loader.batches import Pending
from audit_assets.ingest.loader.loading import load
from audit_assets.ingest.values.cells import show
from audit_assets.project.model.formats import Format
from audit_assets.project.model.rules import Threshold
from audit_assets.sql.quoting import quote

ROWS = "loaded"
_EVERY_ROW = Threshold(Decimal(100), is_percent=True)
_CHANGED = ("updat", "modif", "chang", "atualiz", "alterad", "alteracao")


@dataclass(frozen=True)
class Trial:
    con: DuckDBPyConnection
    file: LandingFile
    timezone: str
    scratch: Path

    def load(self, draft: Draft, settings: Format) -> dict[str | None, str]:
        """Load the file into `ROWS`. Give one problem of each column, and under None of a row."""
        self.con.execute(f"drop table if exists {ROWS}; drop table if exists set_aside")
        report = load(
            self.con,
            replace(draft.make_source(settings), max_rejected=_EVERY_ROW),
            [Pending(self.file, 1, date.min)],
            into=ROWS,
            set_aside_into="set_aside",
            timezone=self.timezone,
            loaded_at=datetime.now(UTC),
            scratch=self.scratch,
            progress=lambda message: None,
        ).batches[0]
        draft.rows = report.rows_loaded
        if not report.rows_set_aside:
            return {}
        found = self.con.execute(
            "select column_name, min(_line), arg_min(value, _line), arg_min(problem, _line) "
            "from set_aside group by column_name"
        )
        return {
            name: f"{f'{show(value)} in row' if name else 'Row'} {line} {problem}."
            for name, line, value, problem in found.fetchall()
        }

    def verify(self, draft: Draft, settings: Format) -> None:
        """Make text of each column that the loader would refuse, and ask about what is left."""
        while problems := self.load(draft, settings):
            if not (typed := [c for c in draft.columns if c.name in problems and c.type != TEXT]):
                break
            for column in typed:
                column.keep_as_text(f"{problems[column.name]} Is it text, or a {column.type}?")
        for name, problem in problems.items():
            draft.questions.append(
                f"A run refuses these rows. {f'In {name}, ' if name else ''}{problem} Can it be "
                "mended, or is a setting missing?"
            )

    def find_key(self, draft: Draft) -> ColumnDraft | None:
        """Give the first identifier that is in every row, and in no two."""
        for place, column in enumerate(draft.columns):
            is_named = Hint.ID.is_in(column.name) or (place == 0 and is_identifier(column.name))
            distinct = f"select count(distinct {quote(column.name)}) from {ROWS}"
            if is_named and self.con.sql(distinct).fetchall() == [(draft.rows,)]:
                return column if draft.rows > 1 else None
        return None

    def find_event_time(self, draft: Draft) -> str | None:
        """Give the first time that every row has, that is past, and that is named as an event."""
        times = [c.name for c in draft.columns if c.type.name in ("date", "timestamp")]
        named = [n for n in times if len(times) == 1 or Hint.HAPPENED.is_in(n)]
        for name in sorted(named, key=is_time_of_change):
            past = f"select count(*) from {ROWS} where {quote(name)} <= now() + interval 1 day"
            if not Hint.PROMISED.is_in(name) and self.con.sql(past).fetchall() == [(draft.rows,)]:
                return name
        if times:
            draft.questions.append(
                f"Does one of {', '.join(times)} say when a row happened? Set it as event_time."
            )
        return None


def is_time_of_change(name: str) -> bool:
    return any(word in name for word in _CHANGED)
