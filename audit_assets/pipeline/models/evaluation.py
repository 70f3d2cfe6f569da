"""Turns a model into a relation, whether it is written in SQL or in Python."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from audit_assets.engines.local import map_errors
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.invocation import (
    Bindings,
    bind_placeholders,
    name_changes,
    name_whole,
)
from audit_assets.project.model.tables import BATCH_ORDER, Model, Source
from audit_assets.project.templating.python_models import run_python_model
from audit_assets.project.templating.templates import Compiled, render_model
from audit_assets.sql.analysis import analyze
from audit_assets.sql.key_locality import KEY_MARKER, find_key_crossing
from audit_assets.sql.quoting import quote, subquery
from audit_assets.sql.rowwise import carry_columns, find_row_combination

if TYPE_CHECKING:
    from pandas import DataFrame

ARRIVAL = tuple(f"_arrival{name}" for name in BATCH_ORDER)


@dataclass
class Ranking:
    """What applying `latest_by` has found so far in one build."""

    has_every_row: bool = False
    doubted: list[str] = field(default_factory=list)
    """Staged keys, among which are all whose last event has differing rows in one file."""


@dataclass(frozen=True)
class Evaluation:
    run: RunContext
    model: Model
    ranking: Ranking = field(default_factory=Ranking, compare=False)

    def compile(self, bindings: Bindings) -> Compiled:
        return render_model(self.run.project, self.model, self.run.invocation, bindings)

    @cached_property
    def full(self) -> Compiled:
        """The model as for a full build. A Python model has only its code to show."""
        if self.model.language == "python":
            return Compiled(self.model.code, None, self.model)
        return self.compile(Bindings(relation=self.run.relation))

    def all_rows(self) -> str:
        if self.model.language == "python":
            return self.rows(Bindings(relation=self.run.relation))
        return subquery(self.full.sql)

    def rows(self, bindings: Bindings) -> str:
        if self.model.language == "sql":
            return subquery(self.compile(bindings).sql)
        run, engine = self.run, self.run.engine
        frame = run_python_model(run.project, self.model, run.invocation, bindings, self._fetch)
        name = engine.local_stage()
        with map_errors():
            engine.local.register("_frame", frame)
            try:
                engine.local.execute(f"create table {name} as select * from _frame")
            finally:
                engine.local.unregister("_frame")
        return engine.adopt(name)

    def _fetch(self, select: str) -> "DataFrame":
        from audit_assets.engines.frames import to_frame

        return to_frame(self.run.engine.local, f"from {self.run.engine.to_local(select)}")

    @cached_property
    def outline(self) -> Compiled:
        """The incremental SQL, with placeholders that show how it reads each input."""
        bindings = replace(
            bind_placeholders(is_incremental=True),
            is_affected=lambda key: f"{KEY_MARKER}({', '.join(key)})",
        )
        quiet = replace(self.run.invocation, log=lambda message: None)
        return render_model(self.run.project, self.model, quiet, bindings)

    def find_instability(self, *, allow_time_stamps: bool = False) -> str | None:
        """Say why a full build might give other rows while no input has changed, if it might."""
        if self.model.language == "python":
            return "it is written in Python"
        # What stands for a watched table names one outside the project.
        reads_watched = self.run.project.watched.keys() & self.model.inputs
        quiet = replace(self, run=self.run.quietly())
        analysis = analyze((quiet.compile(Bindings()) if reads_watched else self.full).sql)
        return analysis.find_outside_read(self.model.inputs) or analysis.find_volatility(
            allow_time_stamps=allow_time_stamps
        )

    def reads_whole(self, key: str) -> bool:
        """Whether an incremental build reads all of a table, and not only its changes."""
        if self.model.language == "python":
            return key not in self.model.tracked
        return bool({name_whole(key), key.lower()} & set(analyze(self.outline.sql).tables))

    @property
    def asks_if_incremental(self) -> bool:
        """Whether the model selects other rows under `is_incremental()`."""
        if self.model.language == "python":
            return "is_incremental" in self.model.code
        return self.compile(Bindings(True, self.run.relation)).sql != self.full.sql

    def find_row_combination(self) -> str | None:
        """Name what keeps the model from treating each row of `changes()` by itself."""
        if self.model.language == "python":
            return None  # One that is not proved to was given no changes() when it was loaded.
        return find_row_combination(self.outline.sql, list(map(name_changes, self.model.tracked)))

    def find_key_crossing(self, key: Sequence[str]) -> str | None:
        """Name what lets the rows of one key affect those of another."""
        changing = self.model.tracked or self.model.inputs
        names = [*map(name_whole, changing), *map(name_changes, changing), *changing]
        return find_key_crossing(self.outline.sql, key, names)

    @property
    def followed_sources(self) -> list[str]:
        keys = self.model.tracked or self.model.inputs
        return [key for key in keys if isinstance(self.run.project.tables[key], Source)]

    def all_rows_with_arrival(self) -> str | None:
        """Give the full build, with where each row stood in its file as the ARRIVAL columns."""
        followed = self.followed_sources
        if self.model.language == "python" or not followed:
            return None

        def relation(key: str) -> str:
            return quote(name_changes(key)) if key in followed else self.run.relation(key)

        select = subquery(self.compile(Bindings(relation=relation)).sql)[1:-1]
        carried = carry_columns(select, list(map(name_changes, followed)), ARRIVAL)
        if carried is None:
            return None
        places = ", ".join(f"{old} as {new}" for old, new in zip(BATCH_ORDER, ARRIVAL, strict=True))
        inputs = ", ".join(
            f"{relation(key)} as (select *, {places} from {self.run.relation(key)} as bronze)"
            for key in followed
        )
        return f"(with {inputs} select * from ({carried}) as carried)"
