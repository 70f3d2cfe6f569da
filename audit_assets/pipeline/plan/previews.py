"""Says why a candidate was built, and how it differs from the table that the warehouse has."""

from dataclasses import dataclass, replace

from audit_assets.engines.changes import Patch
from audit_assets.engines.overlay import Overlay
from audit_assets.errors import BrokeError
from audit_assets.pipeline.candidate import Candidate
from audit_assets.pipeline.context import RunContext, live_rows
from audit_assets.project.model.tables import BATCH_COLUMNS, Model, Source, WatchedTable
from audit_assets.project.validation.consistency import infer_grain
from audit_assets.release.differences.tables import (
    TableDifference,
    TableVersion,
    compare_tables,
    may_show_values,
)


@dataclass(frozen=True)
class Causes:
    """What is new to a table since it was last built."""

    files: tuple[str, ...] = ()
    """Landing files, by their paths in the data folder, or a watched table that was written to."""
    code: tuple[str, ...] = ()
    """The project's files, and settings such as `var late_days`."""
    upstream: tuple[str, ...] = ()


@dataclass(frozen=True)
class Preview:
    causes: Causes
    how: str
    difference: TableDifference | None
    problem: str = ""
    """Why there is no difference to show."""


def preview_candidate(run: RunContext, engine: Overlay, candidate: Candidate) -> Preview:
    """Call this before the candidate takes its table's place in the overlay."""
    causes = _find_causes(run, candidate)
    try:
        return Preview(causes, candidate.how, _compare(run, engine, candidate))
    except BrokeError as error:  # The run would not compare, and so would not break.
        return Preview(causes, candidate.how, None, str(error))


def _find_causes(run: RunContext, candidate: Candidate) -> Causes:
    table, before = candidate.table, run.state(candidate.table.key)
    is_new = table.key not in run.ledger.states
    if isinstance(table, Source):
        loaded = {batch.id for batch in run.ledger.batches(table.key)}
        files = (f"landing/{table.name}/{b.file}" for b in candidate.batches if b.id not in loaded)
        is_redeclared = (before.columns, before.materialized) != (
            candidate.state.columns,
            table.extract,
        )
        return Causes(tuple(files), (table.origin.file,) if is_redeclared and not is_new else ())
    if isinstance(table, WatchedTable):
        is_redeclared = before.code_version != table.code_version and not is_new
        written = () if candidate.is_unchanged else (table.provider,)
        return Causes(written, (table.origin.file,) if is_redeclared else ())
    assert isinstance(table, Model)
    upstream = (key for key in table.inputs if before.consumed.get(key) != run.state(key).mark)
    is_rewritten = before.code_version != table.code_version
    return Causes((), _list_changed_code(run, table) if is_rewritten else (), tuple(upstream))


def _list_changed_code(run: RunContext, model: Model) -> tuple[str, ...]:
    """Name the model's own file where the ledger does not tell which part changed."""
    built = run.state(model.key).code_parts
    changed = [name for name, part in model.code_parts.items() if built.get(name) != part]
    return tuple(changed) if built and changed else (model.origin.file,)


def _compare(run: RunContext, engine: Overlay, candidate: Candidate) -> TableDifference:
    table, rows = candidate.table, candidate.state.rows
    before = run.state(table.key)
    if isinstance(table, WatchedTable) and table.key in run.ledger.states:
        if not candidate.is_unchanged:
            raise BrokeError(f"The earlier rows of {table.provider} are not kept.")
    elif engine.kind(table.key) is None or table.key not in run.ledger.states:
        return TableDifference(None, rows, rows_added=rows)
    if candidate.is_unchanged:
        return TableDifference(rows, rows, key=table.grain)
    old = TableVersion(engine.stored(table.key), before.columns, table.grain)
    new = TableVersion(candidate.relation, candidate.state.columns, table.grain)
    patch = next(
        (c for c in candidate.changes if isinstance(c, Patch) and c.table == table.key), None
    )
    if isinstance(table, Source):
        old = replace(old, relation=live_rows(table, old.relation, run.ledger.batches(table.key)))
        if table.extract == "snapshot" or table.mirror_key:
            old, new = _as_snapshot(table, old), _as_snapshot(table, new)
        if candidate.new_rows is None or table.mirror_key:
            patch = None
    if patch and patch.keys is None:
        return TableDifference(before.rows, rows, rows - before.rows, key=table.grain)
    if patch and patch.keys:  # The rows that a patch leaves alone need not be read.
        replaced = engine.stage(engine.matching(old.relation, patch.keys, patch.key_columns))
        old, new = replace(old, relation=replaced), replace(new, relation=patch.staged)
    found = compare_tables(engine, old, new, examples=may_show_values(run.project, table.key))
    return replace(found, rows_before=before.rows, rows_after=rows) if patch else found


def _as_snapshot(source: Source, version: TableVersion) -> TableVersion:
    """Every row of a snapshot is in a new batch, so only what the files say is compared."""
    columns = {name: kind for name, kind in version.columns.items() if name not in BATCH_COLUMNS}
    return TableVersion(version.relation, columns, source.mirror_key or infer_grain(source.rules))
