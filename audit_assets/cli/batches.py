"""`audit-assets batches`: the files that were loaded, and what became of them."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

from audit_assets.cli.columns import align
from audit_assets.cli.options import command
from audit_assets.pipeline.operations.tables import find_tables
from audit_assets.plain_text import printable
from audit_assets.project.loading import load_project
from audit_assets.settings import Settings
from audit_assets.state.ledger import Acceptance, Batch, Decision, read_ledger
from audit_assets.state.ownership import require_own_folder, require_owner


@command("batches")
@click.argument("source", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def batches(settings: Settings, source: str | None, as_json: bool) -> None:
    """List the loaded files, of one SOURCE or of all, and how each was read."""
    project = load_project(settings.project_dir, settings.target)
    keys = find_tables(project, source) if source else list(project.tables)
    require_own_folder(project, settings.data)
    ledger = read_ledger(settings.data, project)
    require_owner(project, ledger.owner if ledger else None, "The warehouse")
    listed = [batch for batch in ledger.batches() if batch.table in keys] if ledger else []
    accepted = {key: ledger.acceptances(key) if ledger else () for key in keys}
    if as_json:
        entries = [_to_json(batch, accepted[batch.table]) for batch in listed]
        click.echo(json.dumps(entries, indent=2))
        return
    if not listed:
        click.echo(f"No file has been loaded. They go in {settings.data.landing}/<source>/")
        return
    header = ("id", "table", "day", "file", "rows", "loaded (UTC)", "notes")
    rows = [
        (
            str(b.id),
            b.table,
            str(b.day),
            b.file,
            f"{b.rows:,}",
            f"{b.loaded_at:%Y-%m-%d %H:%M}",
            _format_notes(b),
        )
        for b in listed
    ]
    click.echo("\n".join(align(header, rows, right=("id", "rows"))))
    for key in keys:
        for entry in accepted[key]:
            what = f"{key} {entry.held.rule} {entry.held.subject}"
            what += " as the new normal" if entry.new_normal else ""
            click.echo(printable(f"Accepted {what}, {_format_decision(entry.decision)}"))


def _format_decision(decision: Decision) -> str:
    return f"by {decision.by} at {decision.at[:16]}: {decision.reason}"


def _format_notes(batch: Batch) -> str:
    notes = []
    if batch.retracted:
        notes.append(f"retracted {_format_decision(batch.retracted)}")
    if batch.repeat_of:
        notes.append(f"same content as batch {batch.repeat_of}")
    if batch.rows_set_aside:
        notes.append(f"{batch.rows_set_aside:,} set aside")
    notes += [f"skipped {count} {kind}" for kind, count in batch.skipped.items() if count]
    notes += [f"{name}={value}" for name, value in batch.conventions.items()]
    if batch.extra_columns:
        notes.append(f"undeclared: {', '.join(batch.extra_columns)}")
    return "; ".join(notes)


def _to_json(batch: Batch, accepted: Sequence[Acceptance]) -> dict[str, Any]:
    return {
        "id": batch.id,
        "table": batch.table,
        "file": batch.file,
        "sha256": batch.sha256,
        "day": batch.day.isoformat(),
        "loaded_at": batch.loaded_at.isoformat(),
        "rows": batch.rows,
        "rows_set_aside": batch.rows_set_aside,
        "skipped": batch.skipped,
        "conventions": batch.conventions,
        "extra_columns": batch.extra_columns,
        "repeat_of": batch.repeat_of,
        "retracted": batch.retracted and asdict(batch.retracted),
        "accepted": [
            {"rule": entry.held.rule, **asdict(entry.decision)}
            for entry in accepted
            if batch.sha256 in entry.held.contents and entry.held.scope.day == batch.day
        ],
    }
