"""Removes all that the demo made, and nothing else."""

import os
import shutil
from collections.abc import Iterator

from audit_assets.checks.audit import name_failures_table
from audit_assets.demo.files import SOURCES, demo_files, is_demo_file, marker_path, real_files
from audit_assets.engines.changes import Drop, LedgerRecord
from audit_assets.engines.opening import open_engine
from audit_assets.errors import UsageError
from audit_assets.pipeline.models.changelog import log_table
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.state.journal import Journal
from audit_assets.state.ledger import Ledger, Rejection, TableState
from audit_assets.state.ownership import record_owner, require_own_folder, require_owner

_FED = tuple(f"bronze.{name}" for name in SOURCES)


def _find_real_batch(ledger: Ledger) -> str | None:
    batches = (batch for key in _FED for batch in ledger.batches(key))
    return next((f"{b.file} in {b.table}" for b in batches if not is_demo_file(b.file)), None)


def refuse_real_data(data: DataDir, project: Project) -> None:
    """Refuse a folder with real data, which clearing the demo later would take with it."""
    require_own_folder(project, data)
    real = next(iter(real_files(data, project)), None)
    has_warehouse = data.warehouse.exists() or project.target.type != "duckdb"
    if real is None and has_warehouse and not marker_path(data).exists():
        with open_engine(data, project) as engine:
            real = _find_real_batch(Ledger(engine))
    if real is not None:
        raise UsageError(
            f"{data.root} has real data ({real}), and the demo's must not mix with it. "
            "Give the demo a folder of its own: audit-assets demo --data-dir demo-data"
        )


def clear(data: DataDir, project: Project) -> int:
    """Remove the demo's files and tables, and return the number of landing files removed."""
    files = demo_files(data)
    if not files and not marker_path(data).exists():
        return 0
    require_own_folder(project, data)
    with open_engine(data, project) as engine:
        ledger = Ledger(engine)
        require_owner(project, ledger.owner, "The warehouse")
        if real := _find_real_batch(ledger):
            raise UsageError(
                f"The warehouse also has real data ({real}), which clearing would take with it. "
                "Withdraw the demo's batches with `audit-assets retract`, or use a new data folder."
            )
        # A copy of the Delivery Audit may have other sources, whose rows are the user's.
        has_others = any(batch.table not in _FED for batch in ledger.batches())
        records = engine.records()
        made = {*_FED, *project.descendants(*_FED)} if has_others else {r.table for r in records}
        forgotten = [LedgerRecord(r.kind, r.table, r.key, None) for r in records if r.table in made]
        engine.publish([Drop(table) for table in _tables_of(ledger, made)], forgotten)
        is_bare = project.target.type == "duckdb" and not engine.rows(
            "select 1 from information_schema.tables where table_schema <> 'audit'"
        )
        shutil.rmtree(data.published, ignore_errors=True)
    with Journal.open(data) as journal:  # one on a server outlives the demo
        record_owner(journal, None)
    if is_bare:
        data.warehouse.unlink()
    for path in (*files, *data.root.glob(f"{data.journal.name}*"), data.root / "report.html"):
        path.unlink(missing_ok=True)
    if not has_others and not os.environ.get("DAGSTER_HOME"):
        shutil.rmtree(data.dagster_home, ignore_errors=True)
    marker_path(data).unlink(missing_ok=True)
    return len(files)


def _tables_of(ledger: Ledger, keys: set[str]) -> Iterator[str]:
    """Yield these tables, and their change logs and tables of failures."""
    for key in sorted(keys & {*ledger.states, *ledger.rejections}):
        state = ledger.states.get(key, TableState())
        yield key
        yield name_failures_table(key, "set_aside")
        yield from (log_table(key, version) for version in state.logged)
        yield from (found.stored_in for found in state.findings.values() if found.stored_in)
        yield from ledger.rejections.get(key, Rejection("")).stored
