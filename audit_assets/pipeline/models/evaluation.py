"""Turns a model into a relation, whether it is written in SQL or in Python."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from audit_assets.engines.local import map_errors
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.invocation import Bindings
from audit_assets.project.model.tables import BATCH_ORDER, Model, Source
from audit_assets.project.templating.python_models import run_python_model
from audit_assets.project.templating.templates import Compiled, render_model
from audit_assets.sql.quoting import quote, subquery

if TYPE_CHECKING:
    from pandas import DataFrame

ARRIVAL = tuple(f"_arrival{name}" for name in BATCH_ORDER)
_FOLLOWED, _WHOLE = "__followed__", "__whole__"


def _placeholder(prefix: str) -> Callable[[str], str]:
    return lambda key: quote(prefix + key)


@dataclass(frozen=True)
class Evaluation:
    run: RunContext
    model: Model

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
        followed = _placeholder(_FOLLOWED)
        quiet = replace(self.run.invocation, log=lambda message: None)
        bindings = Bindings(True, _placeholder(_WHOLE), followed, followed)
        return render_model(self.run.project, self.model, quiet, bindings)

    def reads_whole(self, key: str) -> bool:
        """Whether an incremental build reads all of an input, and not only its changes."""
        if self.model.language == "python":
            return key not in self.model.tracked
        return quote(_WHOLE + key) in self.outline.sql

    def is_rowwise(self) -> bool:
        if self.model.language == "python":
            return True  # one that combines rows was given no changes() when it was loaded
        from audit_assets.sql import rowwise

        return rowwise.is_rowwise(subquery(self.outline.sql)[1:-1], _FOLLOWED)

    def all_rows_with_arrival(self) -> str | None:
        """The full build, with where each row stood in its file as the ARRIVAL columns."""
        tables = self.run.project.tables
        followed = [
            k for k in self.model.tracked or self.model.inputs if isinstance(tables[k], Source)
        ]
        if self.model.language == "python" or not followed:
            return None
        from audit_assets.sql import rowwise

        def relation(key: str) -> str:
            return quote(_FOLLOWED + key) if key in followed else self.run.relation(key)

        select = subquery(self.compile(Bindings(relation=relation)).sql)[1:-1]
        carried = rowwise.carry_columns(select, _FOLLOWED, ARRIVAL)
        if carried is None:
            return None
        places = ", ".join(f"{old} as {new}" for old, new in zip(BATCH_ORDER, ARRIVAL, strict=True))
        inputs = ", ".join(
            f"{relation(key)} as (select *, {places} from {self.run.relation(key)} as bronze)"
            for key in followed
        )
        return f"(with {inputs} select * from ({carried}) as carried)"
