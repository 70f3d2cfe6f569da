"""Works out an incremental build's patch, so that the result equals a full build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from audit_assets.engines.changes import Patch
from audit_assets.errors import BlockedError
from audit_assets.pipeline.models import changelog
from audit_assets.pipeline.models.columns import apply_schema_policy, conform
from audit_assets.pipeline.models.evaluation import Evaluation
from audit_assets.pipeline.models.latest import stage_latest
from audit_assets.pipeline.models.merge_order import list_load_positions
from audit_assets.project.model.invocation import Bindings
from audit_assets.sql.quoting import literal, quote, quote_all, relation, same_key, subquery
from audit_assets.sql.rowwise import find_row_combination
from audit_assets.state.ledger import TableState


class UnsafePatchError(Exception):
    """Patching the table could give other rows than building it anew. The message says why."""


@dataclass(frozen=True)
class Delta:
    patch: Patch
    current: str
    """The published table, under the columns it is about to have."""
    old_rows: str | None
    """The rows that the patch removes."""
    columns: Mapping[str, str]
    how: str
    notice: str


@dataclass(frozen=True)
class Incremental:
    """One incremental build of a model whose table exists."""

    evaluation: Evaluation
    state: TableState

    @property
    def strategy(self) -> str:
        model = self.evaluation.model
        if model.incremental_strategy:
            return model.incremental_strategy
        return self.evaluation.run.engine.default_strategy if model.unique_key else "delete+insert"

    @property
    def key(self) -> tuple[str, ...]:
        """The columns by which rows are replaced."""
        model = self.evaluation.model
        if self.strategy == "append":
            return ()
        # A key's last event may fall on another day than the row that it replaces.
        follows_keys = model.latest_by and model.unique_key and not self.names_its_keys
        if self.strategy == "delete+insert" and model.partition_by and not follows_keys:
            return (model.partition_by,)
        return model.unique_key

    @property
    def changed(self) -> list[str]:
        run, model = self.evaluation.run, self.evaluation.model
        return [k for k in model.inputs if run.state(k).mark != self.state.consumed.get(k)]

    @property
    def _lost_rows(self) -> list[str]:
        run, since = self.evaluation.run, self.state.consumed
        return [k for k in self.changed if run.state(k).last_removal > since[k].version]

    @property
    def names_its_keys(self) -> bool:
        return self.evaluation.model.language == "sql" and bool(
            self.evaluation.outline.affected_keys
        )

    @property
    def can_leave_news_unread(self) -> bool:
        """Whether some days can be rebuilt while changes to other days wait."""
        run, model = self.evaluation.run, self.evaluation.model
        if model.keeps_its_past:
            return True
        if self.state.retractions != run.retractions(model):
            return False  # Retracted rows may lie on any day.
        if self.evaluation.asks_if_incremental and self.evaluation.reads_whole(model.key):
            return False  # The rebuilt days could move a watermark past those that wait.
        is_by_day = self.key == (model.partition_by,)
        is_followed = all(key in self.state.consumed for key in self.changed)
        return is_by_day and is_followed and not self.names_its_keys and not self._may_move_rows

    @property
    def _may_move_rows(self) -> bool:
        """Whether the news might take a row from one day to another."""
        run, model, changed = self.evaluation.run, self.evaluation.model, self.changed
        if model.partition_by in model.grain or not changed:
            return False
        since = self.state.consumed
        if self._lost_rows or any(run.state(k).mark.epoch != since[k].epoch for k in changed):
            return True
        return model.language == "sql" and bool(
            find_row_combination(self.evaluation.full.sql, changed)
        )

    @property
    def can_run_again(self) -> bool:
        """Whether the model chooses its own rows, and a second build would add none twice."""
        model = self.evaluation.model
        if model.tracked or self.strategy != "append":
            return not model.tracked
        return model.language == "sql" and self.evaluation.reads_whole(model.key)

    def _find_obstacle(self) -> str | None:
        run, model = self.evaluation.run, self.evaluation.model
        if self.evaluation.model.keeps_its_past:
            return None
        for key in self.changed:
            if not changelog.can_follow(run, key, self.state.consumed.get(key)):
                return f"{key} was rebuilt"
        if self.names_its_keys and (crossing := self.evaluation.find_key_crossing(self.key)):
            return f"{crossing} combines the rows of different {', '.join(self.key)}"
        if not model.tracked:
            if lost := self._lost_rows:
                return f"rows of {lost[0]} were replaced or removed"
            return None if self.evaluation.asks_if_incremental else "it selects all of its rows"
        has_new_date = model.uses_as_of and self.state.as_of != run.invocation.as_of
        if has_new_date and not model.keys_follow_as_of and model.language == "sql":
            return "it reads as_of, which changed"
        if self.names_its_keys:
            untracked = [key for key in self.changed if key not in model.tracked]
            return f"{untracked[0]} changed, and affected_keys omits it" if untracked else None
        for key in self.changed:
            if self.evaluation.reads_whole(key):
                return f"{key} changed, and it reads all of that table"
        if combination := self.evaluation.find_row_combination():
            return f"it combines rows of changes() ({combination}), and has no affected_keys block"
        if not model.latest_by and self.key and (source := self._find_reloaded_source()):
            return f"a file of {source} was read again, and must not replace later rows"
        if self.strategy == "append" and (lost := self._lost_rows):
            return f"rows of {lost[0]} were replaced or removed"
        return None

    def _find_reloaded_source(self) -> str | None:
        for key in self.changed:
            positions = list_load_positions(self.evaluation.run.ledger.batches(key))
            last = self.state.consumed[key].last_batch
            if any(position <= last < number for number, position in positions.items()):
                return key
        return None

    def bindings(self) -> Bindings:
        run, since = self.evaluation.run, self.state.consumed
        return Bindings(
            True,
            run.relation,
            lambda key: changelog.select_changes(run, key, since[key]),
            lambda key: changelog.select_touched(run, key, since[key]),
        )

    def delta(self) -> Delta:
        """Work out the patch, or raise UnsafePatchError."""
        if obstacle := self._find_obstacle():
            raise UnsafePatchError(obstacle)
        delta = self._select_delta()
        self._refuse_null_keys(delta)
        return delta

    def _refuse_null_keys(self, delta: Delta) -> None:
        """A row with a null key would never match its replacement, nor be named as affected.

        A table with a grain has no such row, and its audit refuses one among the patch's rows.
        """
        model, engine = self.evaluation.model, self.evaluation.run.engine
        if delta.patch.keys is None or (model.grain and not self.names_its_keys):
            return
        nulls = " or ".join(f"{quote(name)} is null" for name in self.key)
        suspects = [delta.patch.keys] if model.grain else [delta.patch.keys, delta.patch.staged]
        if not model.grain and not model.keeps_its_past:
            suspects.append(delta.current)
        if not any(engine.rows(f"select 1 from {s} as s where {nulls} limit 1") for s in suspects):
            return
        problem = f"some rows have no {' or no '.join(self.key)}"
        if not model.keeps_its_past:
            raise UnsafePatchError(problem)
        raise BlockedError(
            f"{model.origin}: {problem}, so no later run could replace them. Give them a value "
            "with coalesce(), or leave them out."
        )

    def _select_delta(self) -> Delta:
        evaluation, bindings = self.evaluation, self.bindings()
        model = evaluation.model
        if not self.key:
            return self._delta(evaluation.rows(bindings), None, (), "appended")
        if self.names_its_keys and (select := evaluation.compile(bindings).affected_keys):
            keys = self._stage_keys(f"{subquery(select)} as affected ({quote_all(self.key)})")

            def is_affected(expressions: Sequence[str]) -> str:
                return f"({', '.join(expressions)}) in (select {quote_all(self.key)} from {keys})"

            rows = evaluation.rows(replace(bindings, is_affected=is_affected))
            return self._delta(self._within(rows, keys), keys, self.key, "rebuilt affected keys")
        replaces_groups = set(self.key) != set(model.grain)
        if model.tracked and (replaces_groups or self._lost_rows):
            # The model, run on the rows that came and went, tells which keys they belong to.
            reached = evaluation.rows(replace(bindings, changes=bindings.touched))
            keys = self._stage_keys(f"{reached} as reached")
            rows = self._within(evaluation.all_rows(), keys)
            return self._delta(rows, keys, self.key, "rebuilt affected keys")
        return self._delta(evaluation.rows(bindings), None, self.key, "merged")

    def window(self, first: date | None, last: date | None) -> Delta:
        """Rebuild the days from `first` to `last`, and no others."""
        column = self.evaluation.model.partition_by
        assert column is not None
        within = " and ".join(
            f"cast({quote(column)} as date) {sign} {literal(day)}"
            for sign, day in ((">=", first), ("<=", last))
            if day is not None
        )
        built = self.evaluation.all_rows()
        if self.evaluation.model.latest_by:
            # A key's last event may lie outside the window.
            built = stage_latest(self.evaluation, built, self.evaluation.run.engine.describe(built))
        rows = self.evaluation.run.engine.stage(f"select * from {built} as built where {within}")
        days = f"select distinct {quote(column)} from {rows} as built"
        if not self.evaluation.model.keeps_its_past:
            # A day that the model no longer gives goes too.
            stored = relation(self.evaluation.model.key)
            days += f" union select {quote(column)} from {stored} as stored where {within}"
        keys = self.evaluation.run.engine.stage(days)
        return self._delta(
            rows, keys, (column,), f"rebuilt {first or 'the start'} to {last or 'the end'}"
        )

    def _stage_keys(self, source: str) -> str:
        return self.evaluation.run.engine.stage(
            f"select distinct {quote_all(self.key)} from {source}"
        )

    def _within(self, rows: str, keys: str) -> str:
        """Null keys match nothing, and stay so that the audit sees them."""
        nulls = " or ".join(f"built.{quote(name)} is null" for name in self.key)
        is_named = (
            f"exists (select 1 from {keys} as named where {same_key(self.key, 'named', 'built')})"
        )
        return f"(select * from {rows} as built where {nulls} or {is_named})"

    def _delta(self, rows: str, keys: str | None, key: tuple[str, ...], how: str) -> Delta:
        """With `keys`, the rows are all that those keys have. Without, they are only the news."""
        engine, model = self.evaluation.run.engine, self.evaluation.model
        selected = engine.describe(rows)
        columns, notice = apply_schema_policy(model, self.state.columns, selected)
        current = conform(relation(model.key), self.state.columns, columns)
        rows = conform(rows, selected, columns)

        def stored_under(keys: str) -> str:
            return engine.stage(engine.matching(current, keys, key))

        old_rows = None
        if keys is None and key:
            staged = keys = engine.stage(f"select * from {rows} as built")
            old_rows = stored_under(keys)
            if model.latest_by:
                rivals = (
                    f"select * from {old_rows} as stored union all "
                    if set(key) == set(model.grain)
                    else ""
                )
                staged = stage_latest(
                    self.evaluation, f"({rivals}select * from {keys} as fresh)", columns
                )
        else:
            staged = stage_latest(self.evaluation, rows, columns)
            if keys is not None:
                old_rows = stored_under(keys)
        patch = Patch(model.key, staged, tuple(columns), keys, key)
        return Delta(patch, current, old_rows, columns, how, notice)
