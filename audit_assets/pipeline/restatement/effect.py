"""Measures what the edits that reach a model do to its published rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from audit_assets.engines.base import Engine
from audit_assets.errors import AuditAssetsError
from audit_assets.pipeline.models.columns import conform
from audit_assets.pipeline.restatement.edits import Edit
from audit_assets.pipeline.restatement.replay import Replay
from audit_assets.pipeline.restatement.volatility import leave_out_volatile
from audit_assets.project.model.tables import Model
from audit_assets.release.differences.kpis import KpiChange, compare_kpi
from audit_assets.release.differences.tables import (
    TableDifference,
    TableVersion,
    compare_tables,
    may_show_values,
)
from audit_assets.release.kpis import has_total, table_of
from audit_assets.sql.quoting import quote_all, same_key

_MOST_SEARCHED = 40
"""The columns of a table without a key are compared one by one, if there are no more than this."""


@dataclass(frozen=True)
class Effect:
    difference: TableDifference
    columns: dict[str, int]
    """How many rows changed in each column that has any."""
    kpis: tuple[KpiChange, ...]
    """Those that moved."""
    volatile: tuple[str, ...]
    """The columns in which values were left out, as they differ in every build."""
    obstacles: tuple[str, ...]
    """Why changes that the edits did not make may be among those counted."""
    has_arrivals: bool
    """Whether rows that arrived are among those added, so that these say nothing of the edits."""

    @property
    def published(self) -> int:
        return self.difference.rows_before or 0

    @property
    def restated(self) -> int:
        """The published rows that are altered or removed. Each loses a column that is dropped."""
        found = self.difference
        return self.published if found.columns_dropped else found.rows_changed + found.rows_removed

    @property
    def added(self) -> int:
        return 0 if self.has_arrivals else self.difference.rows_added - self._unmatched

    @property
    def removed(self) -> int:
        return self.difference.rows_removed - self._unmatched

    @property
    def _unmatched(self) -> int:
        """Without a key, an altered row is found as one removed and one added."""
        found = self.difference
        is_keyed = found.key and not found.has_repeated_keys
        return 0 if is_keyed else min(found.rows_added, found.rows_removed)


def measure_effect(
    replay: Replay, edits: Sequence[Edit], published: str, *, is_partial: bool, is_live: bool
) -> Effect:
    """Compare `published` with what the new code makes of the same data.

    `is_partial` says that the candidate rebuilds only some days. `is_live` says that `published` is
    a view, which shows the data of today.
    """
    run, model, candidate = replay.run, replay.model, replay.candidate
    engine = run.engine
    before = TableVersion(published, engine.describe(published), model.grain)
    after = TableVersion(candidate.relation, candidate.state.columns, model.grain)
    obstacles = replay.list_obstacles()
    if is_live:
        obstacles = [f"{model.key} is a view, and keeps no rows"] * replay.has_new_data
    elif model.language != "dbt" and (
        is_partial or (replay.has_new_data and not _only_appends(replay))
    ):
        try:
            replayed = replace(after, relation=replay.build())
            is_exact = is_partial or not _may_differ_from_full_build(replay)
            after = replayed if is_exact else _keep_unmoved(engine, before, replayed, after)
        except AuditAssetsError as error:
            obstacles.append(f"the new code failed on the earlier data ({error})")
    has_arrivals = replay.has_new_data and (bool(obstacles) or _only_appends(replay))
    # The rows of a new source do not count as arrivals, since only the edit brings them.
    obstacles += [f"it did not read {key} before" for key in replay.list_new_sources()]
    shows = may_show_values(run.project, model.key)
    found = compare_tables(engine, before, after, examples=shows)
    volatile: list[str] = []
    if found.rows_changed or found.rows_removed:
        if after.relation != candidate.relation or not replay.has_new_data:
            before, after, volatile = leave_out_volatile(replay, edits, before, after, found)
        if volatile:
            found = compare_tables(engine, before, after, examples=shows)
        obstacles += _describe_instabilities(replay)
    columns = {name: change.rows for name, change in found.columns.items()}
    if not found.key and found.rows_removed and found.rows_added:
        columns = _compare_each_column(engine, before, after, found)
    effect = Effect(found, columns, (), tuple(volatile), tuple(obstacles), has_arrivals)
    if not (effect.restated or effect.added):
        return effect
    own = (k for k in run.project.kpis if has_total(k) and table_of(run.project, k) == model.key)
    kpis = (compare_kpi(engine, kpi, before.relation, after.relation) for kpi in own)
    return replace(effect, kpis=tuple(change for change in kpis if change.has_moved))


def _only_appends(replay: Replay) -> bool:
    """Whether the model is one that is never rebuilt, and its patch replaces no row."""
    candidate = replay.candidate
    is_append = candidate.new_rows is not None and not candidate.replaced_by
    return is_append and replay.model.full_refresh is False


def _may_differ_from_full_build(replay: Replay) -> bool:
    """Whether the model is never rebuilt, or one upstream is patched by a filter of its own."""
    tables = (replay.run.project.tables.get(key) for key in replay.basis.tables)
    return replay.model.full_refresh is False or any(
        isinstance(table, Model) and table.materialized == "incremental" and not table.tracked
        for table in tables
    )


def _keep_unmoved(
    engine: Engine, before: TableVersion, replayed: TableVersion, candidate: TableVersion
) -> TableVersion:
    """Take from the replay only the keys that the candidate adds, removes or changes too.

    A replay builds every row in full, and a row that stays as it is was not restated.
    """
    key, names = before.key, quote_all(before.columns)
    is_comparable = before.columns.items() <= candidate.columns.items()
    if not (
        key and is_comparable and set(map(str.lower, key)) <= set(map(str.lower, before.columns))
    ):
        return replayed
    both = (
        f"select {names}, 1 as _sign from {candidate.relation} as after "
        f"union all select {names}, -1 as _sign from {before.relation} as before"
    )
    moved = engine.stage(
        f"select {quote_all(key)} from ({both}) as images "
        f"group by {engine.exact_grouping(before.columns)} having sum(_sign) <> 0"
    )
    is_moved = f"exists (select 1 from {moved} as moved where {same_key(key, 'moved', 'kept')})"
    unmoved = conform(candidate.relation, candidate.columns, replayed.columns)
    staged = engine.stage(
        f"select * from {replayed.relation} as kept where {is_moved} "
        f"union all select * from {unmoved} as kept where not {is_moved}"
    )
    return replace(replayed, relation=staged)


def _describe_instabilities(replay: Replay) -> list[str]:
    in_sql = {model.key for model in replay.run.project.models if model.language == "sql"}
    return [
        f"{key} may differ on the same data, as {reason}"
        for key, reason in replay.instabilities.items()
        if key in in_sql
    ]


def _compare_each_column(
    engine: Engine, before: TableVersion, after: TableVersion, found: TableDifference
) -> dict[str, int]:
    """Count, for each column, the values that only the published rows have."""
    old = {name.lower(): name for name in before.columns}
    shared = {name: old[name.lower()] for name in after.columns if name.lower() in old}
    vanished = max(found.rows_removed - found.rows_added, 0)
    counts = {
        name: compare_tables(
            engine,
            TableVersion(before.relation, {was: before.columns[was]}),
            TableVersion(after.relation, {name: after.columns[name]}),
        ).rows_removed
        - vanished
        for name, was in (shared.items() if len(shared) <= _MOST_SEARCHED else ())
    }
    return {name: rows for name, rows in counts.items() if rows > 0}
