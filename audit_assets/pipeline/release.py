"""The release: the released models as Parquet, from one consistent state, switched in one step."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from audit_assets.engines.base import Pin
from audit_assets.monitoring.freshness import valid_until
from audit_assets.outcomes import RELEASE, Outcome, RuleResult, Status, Verdict
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.gate import find_upstream_failure
from audit_assets.project.model.tables import Model
from audit_assets.release.parquet import export_table
from audit_assets.settings import DataDir
from audit_assets.state.ledger import release_record
from audit_assets.state.manifest import FORMAT_VERSION, MANIFEST, file_sizes, refuse_newer


def publish_release(run: RunContext, outcomes: Mapping[str, Outcome]) -> Outcome:
    """`outcomes` has the latest one of each table, for the manifest's checks and validity."""
    keys = [model.key for model in run.project.released]
    involved = [*run.project.ancestors(*keys), *keys]
    if obstacle := find_upstream_failure(run, involved) or _lagging(run, involved):
        return Outcome(RELEASE, Status.HELD, run.clock(), obstacle)
    previous = _current_manifest(run.data)
    tables = {model.key: _entry(run, model, outcomes) for model in run.project.released}
    earlier = previous.get("tables", {})
    intact = {key: entry for key, entry in earlier.items() if _is_intact(run.data, entry)}
    if previous.get("release") != run.ledger.last_release:
        # Restored from a backup, a warehouse gives the same version numbers to other rows.
        intact = {key: entry for key, entry in intact.items() if not entry["files"]}
    if _gist(intact) == _gist(tables) and len(intact) == len(earlier):
        status, manifest = Status.UNCHANGED, previous
    else:
        status, manifest = Status.PUBLISHED, _write(run, tables, intact)
    _prune(run.data, run.project.retention.releases)
    states = [run.state(key) for key in keys]
    outcome = Outcome(
        RELEASE,
        status,
        run.clock(),
        f"release {manifest['release']}" if status is Status.PUBLISHED else "nothing new",
        rows=sum(state.rows for state in states),
        version=sum(state.mark.version for state in states),
        data_at=max((state.data_at for state in states if state.data_at), default=None),
    )
    return replace(outcome, results=(_validity(manifest["valid_until"], outcome.at),))


def withdraw_release(data: DataDir) -> None:
    data.current_release.unlink(missing_ok=True)


def _lagging(run: RunContext, involved: list[str]) -> str | None:
    if run.invocation.first_day or run.invocation.last_day:
        return None  # rebuilding only some days was asked for
    for key in involved:
        for other, mark in run.state(key).consumed.items():
            if other in run.project.tables and run.state(other).mark != mark:
                return f"{key} was built from an older version of {other}. Run it first."
    return None


def _validity(until: str | None, now: datetime) -> RuleResult:
    if until is None:
        return RuleResult("fresh", "valid_until", Verdict.EXEMPT, "No table in it can go stale.")
    if datetime.fromisoformat(until) > now:
        return RuleResult("fresh", "valid_until", Verdict.PASSED, f"Valid until {until}.")
    message = f"Its data has been stale since {until}."
    return RuleResult("fresh", "valid_until", Verdict.FAILED, message, failures=1)


def _current_manifest(data: DataDir) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((data.current_release / MANIFEST).read_bytes())
        version = manifest["format_version"]
    except (OSError, ValueError, KeyError, TypeError):
        return {}  # the warehouse has all that a new release needs
    refuse_newer(version)
    return manifest


def _stamp(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat(timespec="seconds") if moment else None


def _entry(run: RunContext, model: Model, outcomes: Mapping[str, Outcome]) -> dict[str, Any]:
    state = run.state(model.key)
    results = outcomes[model.key].results if model.key in outcomes else ()
    checks = {(result.check, result.rule): result for result in results}
    return {
        "name": model.name,
        "rows": state.rows,
        "version": state.mark.version,
        "epoch": state.mark.epoch,
        "snapshot": run.engine.pin(model.key),
        "columns": dict(state.columns),
        "data_at": _stamp(state.data_at),
        "valid_until": _stamp(valid_until(run.project, model.key, outcomes)),
        "checks": [
            {"check": r.check, "rule": r.rule, "verdict": r.verdict.value, "failures": r.failures}
            for r in checks.values()
        ],
    }


def _gist(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, object]:
    """What is worth a new release. Checks on history speak of the last rows to come, so a run
    with none would otherwise differ from the one that brought them."""
    return {
        key: {
            **entry,
            "files": None,
            "split": None,
            "checks": [check for check in entry["checks"] if check["check"] != "history"],
        }
        for key, entry in tables.items()
    }


def _is_intact(data: DataDir, entry: Mapping[str, Any]) -> bool:
    return bool(file_sizes(data.current_release / entry["name"]) == entry["files"])


def _write(
    run: RunContext, tables: dict[str, dict[str, Any]], earlier: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    now = run.clock()
    releases = run.data.published / "releases"
    name = f"{now.astimezone(UTC):%Y%m%dT%H%M%S.%f}Z-{uuid4().hex[:4]}"
    draft = releases / f".{name}"
    draft.mkdir(parents=True)
    try:
        for model in run.project.released:
            folder, split = draft / model.name, None
            if tables[model.key]["snapshot"] is None:
                split = export_table(
                    run.engine,
                    run.data,
                    model,
                    run.state(model.key),
                    folder,
                    earlier.get(model.key),
                )
            tables[model.key] |= {"split": split, "files": file_sizes(folder)}
        manifest = {
            "format_version": FORMAT_VERSION,
            "project": run.project.name,
            "release": name,
            "published_at": _stamp(now),
            "valid_until": min(
                filter(None, (t["valid_until"] for t in tables.values())), default=None
            ),
            "tables": tables,
        }
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
        for path in (*draft.rglob("*"), draft):
            if path.is_dir() or path.stat().st_nlink == 1:
                _flush(path)
        if any(table["files"] for table in tables.values()):
            run.ledger.commit([], [release_record(name)])
        draft.rename(releases / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _flush(releases)
    link = run.data.published / ".next"
    link.unlink(missing_ok=True)
    link.symlink_to(Path("releases") / name, target_is_directory=True)
    current = run.data.current_release
    if current.is_dir() and not current.is_symlink():
        # A copy or a restore that follows links leaves a real folder here.
        current.rename(releases / f"0-copied-{uuid4().hex[:4]}")
    link.replace(current)
    _flush(run.data.published)
    return manifest


def _flush(path: Path) -> None:
    """A power cut must not leave `current` pointing at files that never reached the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def kept_snapshots(data: DataDir) -> list[Pin]:
    manifests = (data.published / "releases").glob(f"*/{MANIFEST}")
    tables = [t for path in manifests for t in json.loads(path.read_bytes())["tables"].values()]
    return [table["snapshot"] for table in tables if table["snapshot"]]


def _prune(data: DataDir, keep: int) -> None:
    """Keep the newest releases, for readers in mid-query, and clear what a killed run left."""
    releases = data.published / "releases"
    folders = sorted(releases.iterdir(), reverse=True) if releases.is_dir() else []
    finished = [folder for folder in folders if not folder.name.startswith(".")]
    for folder in set(folders) - {*finished[:keep], data.current_release.resolve()}:
        shutil.rmtree(folder, ignore_errors=True)
