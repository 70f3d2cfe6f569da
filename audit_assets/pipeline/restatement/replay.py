"""Builds a model with today's code from the data that its published rows were made of.

Bronze keeps every row with its batch, so the sources can be read as they were. Each model between
them and this one is computed again in scratch tables, unless its own data is still the same.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date
from functools import cached_property

from audit_assets.pipeline.candidate import Candidate
from audit_assets.pipeline.context import RunContext, live_rows
from audit_assets.pipeline.models.candidate import evaluate_again
from audit_assets.pipeline.models.columns import conform
from audit_assets.pipeline.models.evaluation import Evaluation
from audit_assets.pipeline.restatement.basis import find_runs, is_built_by, is_patched, read_basis
from audit_assets.project.model.dbt import DbtModel, list_dbt_models
from audit_assets.project.model.tables import Model, Source, WatchedTable
from audit_assets.sql.quoting import relation
from audit_assets.state.basis import Basis
from audit_assets.state.ledger import Batch


@dataclass(frozen=True)
class _EarlierRun(RunContext):
    """A run in which some tables stand for their earlier rows."""

    earlier: Mapping[str, str] = field(default_factory=dict)

    def relation(self, key: str) -> str:
        return self.earlier.get(key) or super().relation(key)


@dataclass(frozen=True)
class Replay:
    run: RunContext
    model: Model
    candidate: Candidate
    published: Basis
    basis: Basis
    """That of the candidate."""

    @property
    def has_new_data(self) -> bool:
        """Whether batches or the date changed too. If not, the candidate shows the edit alone."""
        return self._has_moved(self.basis) or any(m.reads_outside for m in self._dbt_models)

    @cached_property
    def _dbt_models(self) -> list[DbtModel]:
        return [m for m in list_dbt_models(self.run.project) if m.key in self.basis.tables]

    @cached_property
    def instabilities(self) -> dict[str, str]:
        """Say, by model, why two builds on the same data might differ."""
        tables = (self.run.project.tables.get(key) for key in self.basis.tables)
        models = (t for t in tables if isinstance(t, Model) and t.language in ("sql", "python"))
        found = {m.key: Evaluation(self.run.quietly(), m).find_instability() for m in models}
        return {key: reason for key, reason in found.items() if reason}

    def build(self, *, afresh: bool = False) -> str:
        """Stage the model's rows. `afresh` also computes each unstable model upstream again."""
        earlier: dict[str, str] = {}
        for key in self._choose_tables(afresh)[0]:
            table = self.run.project.tables[key]
            if isinstance(table, Source):
                earlier[key] = self._read_as_it_was(table)
            else:
                earlier[key] = self._evaluate(table, earlier, self.run.state(key).columns)
        return self._evaluate(self.model, earlier, self.candidate.state.columns)

    def list_obstacles(self) -> list[str]:
        """Say why the replay might hold changes that new data made."""
        if isinstance(self.model, DbtModel):
            return ["dbt cannot build it on the earlier data"] * self.has_new_data
        found = list(self._choose_tables(afresh=False)[1])
        outside = [model.key for model in self._dbt_models if model.reads_outside]
        found += [f"{key} gets its rows from outside the project" for key in outside[:1]]
        if not self.published.is_uniform:
            found.append(f"a partial run left {self.model.key} with data of different times")
        for key in self.basis.tables:
            table = self.run.project.tables.get(key)
            # Python that reads tables is taken to depend on nothing else.
            if isinstance(table, Model) and table.language == "python" and not table.inputs:
                found.append(f"{key} gets its rows from outside the project")
        return found

    def list_new_sources(self) -> list[str]:
        """List the sources that the published rows were not made of. They are read as they are."""
        new = (key for key in self.basis.tables if key not in self.published.tables)
        return [
            key
            for key in new
            if isinstance(self.run.project.tables.get(key), Source | WatchedTable)
        ]

    def _has_moved(self, present: Basis) -> bool:
        return any(
            (now.as_of and now.as_of != self._find_as_of(key).isoformat())
            or (key in self.published.tables and now.batches != self.published.tables[key].batches)
            for key, now in present.tables.items()
        )

    def _find_as_of(self, key: str) -> date:
        """A model that did not follow the date then takes the date of those that did."""
        own = self.published.tables.get(key)
        dates = (ingredient.as_of for ingredient in self.published.tables.values())
        found = (own and own.as_of) or max(filter(None, dates), default=None)
        return date.fromisoformat(found) if found else self.run.invocation.as_of

    def _choose_tables(self, afresh: bool) -> tuple[list[str], list[str]]:
        """Give the tables upstream to read or compute again, in order, and why some cannot be."""
        chosen, obstacles, wanted = [], [], set(self.model.inputs)
        for key, table in reversed(list(self.run.project.tables.items())):
            if key not in wanted:
                continue
            present = read_basis(self.run.ledger, key)
            has_moved = self._has_moved(present)
            if not (has_moved or (afresh and present.tables.keys() & self.instabilities.keys())):
                continue
            if isinstance(table, Model) and (obstacle := self._find_obstacle(table, present)):
                obstacles += [obstacle] * has_moved
            else:
                chosen.append(key)
                wanted.update(table.inputs)
        return chosen[::-1], obstacles

    def _find_obstacle(self, model: Model, present: Basis) -> str | None:
        if isinstance(model, DbtModel):
            return f"dbt cannot build {model.key} on the earlier data"
        if isinstance(model, WatchedTable):
            return f"the earlier rows of {model.provider} are not kept"
        if model.keeps_its_past:
            return f"{model.key} keeps a past that its inputs do not have"
        is_current = is_built_by(present.tables[model.key], model) and all(
            found.code == read_basis(self.run.ledger, key).tables[key].code
            for key, found in present.tables.items()
        )
        return None if is_current else f"{model.key} has rows that earlier code built"

    def _evaluate(
        self, model: Model, earlier: Mapping[str, str], columns: Mapping[str, str]
    ) -> str:
        quiet = self.run.quietly()
        shared = {entry.name: getattr(quiet, entry.name) for entry in fields(RunContext)}
        shared["invocation"] = replace(quiet.invocation, as_of=self._find_as_of(model.key))
        patches = model is self.model and model.keeps_its_past and is_patched(self.candidate)
        rows = evaluate_again(_EarlierRun(**shared, earlier=earlier), model, patches=patches)
        return conform(rows, self.run.engine.describe(rows), columns)

    def _read_as_it_was(self, source: Source) -> str:
        batches, then = self.run.ledger.batches(source.key), self.published.tables[source.key]
        live = [b for b in batches if any(first <= b.id <= last for first, last in then.batches)]
        if then.code != read_basis(self.run.ledger, source.key).tables[source.key].code:
            live = _follow_reloads(live, batches)
        bronze = relation(source.key)
        if source.extract != "snapshot":
            runs = find_runs(batches, {batch.repeat_of or batch.id for batch in live})
            among = " or ".join(f"_batch_id between {first} and {last}" for first, last in runs)
            bronze = f"(select * from {bronze} as loaded where {among or 'false'})"
        return live_rows(source, bronze, [replace(batch, retracted=None) for batch in live])


def _follow_reloads(live: Sequence[Batch], batches: Sequence[Batch]) -> list[Batch]:
    """Put in each reloaded batch's place the one that has its file under today's declarations."""
    current = [batch for batch in batches if not batch.reload]
    by_name = {(batch.sha256, batch.file): batch for batch in current}
    by_content = {batch.sha256: batch for batch in current if not batch.repeat_of}
    return [
        by_name.get((b.sha256, b.file), by_content.get(b.sha256, b)) if b.reload else b
        for b in live
    ]
