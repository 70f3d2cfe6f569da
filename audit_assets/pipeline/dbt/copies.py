"""Keeps dbt's database as the last published build left it, for the next build to start from.

Each copy has a folder named for its version. The ledger names the one that counts, in the
transaction that publishes its tables.
"""

import os
import shutil
from pathlib import Path
from uuid import uuid4

from audit_assets.engines.changes import LedgerRecord
from audit_assets.errors import BlockedError
from audit_assets.pipeline.context import RunContext
from audit_assets.release.writing import flush

ORIGIN = "origin.txt"
_KIND = "dbt"


def find_kept_copy(run: RunContext, origin: str) -> Path | None:
    """`origin` names the profile's database, since one's past must not go on in another."""
    copies = run.data.root / "dbt"
    origins = {file.parent: file.read_text() for file in copies.glob(f"*/{ORIGIN}")}
    origins = {folder: text for folder, text in origins.items() if any(folder.glob("database/*"))}
    named = (str(r.body["version"]) for r in run.engine.records() if r.kind == _KIND and r.body)
    version = next(named, None)
    if version and origins.get(copies / version) == origin:
        return copies / version
    if version is None or run.invocation.start_anew:
        # Any copy has passed its audit, and may have the only past of the snapshots.
        fitting = (folder for folder, text in origins.items() if text == origin)
        return max(fitting, key=os.path.getmtime, default=None)
    if earlier := origins.get(copies / version):
        raise BlockedError(
            f"dbt's tables were built for {earlier}, and now it is {origin}. Change that back, or "
            "use another data folder. To give up the past that incremental models and snapshots "
            "have here, run `audit-assets run --start-anew`."
        )
    raise BlockedError(
        f"{copies / version} is gone. It had dbt's database as last published, with the past of "
        "incremental models and snapshots. Restore it from the backup that has this warehouse. "
        "Or run `audit-assets run --start-anew`, which goes on from any other copy there, or else "
        "from the dbt project's own database."
    )


def keep_copy(run: RunContext, built: Path) -> LedgerRecord:
    """Move a build among the copies, and give the record that makes it the one that counts."""
    kept = run.data.root / "dbt" / uuid4().hex[:12]
    kept.parent.mkdir(exist_ok=True)
    shutil.move(built, kept)
    for path in (*kept.rglob("*"), kept, kept.parent, run.data.root):
        flush(path)
    return LedgerRecord(_KIND, "", "", {"version": kept.name})


def prune_copies(run: RunContext, committed: LedgerRecord) -> None:
    assert committed.body
    for folder in (run.data.root / "dbt").glob("*/"):
        if folder.name != committed.body["version"]:
            shutil.rmtree(folder, ignore_errors=True)
