"""Writes the demo's files, and keeps them apart from real ones."""

import csv
from datetime import date, timedelta
from pathlib import Path, PurePath

from audit_assets.demo.shop import make_extracts
from audit_assets.errors import UsageError
from audit_assets.ingest.landing.files import day_of, scan
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir

DAYS = 60
SOURCES = ("orders", "order_items", "payments", "customers")
_MARK = "synthetic_demo_"
"""A file with this in its name is the demo's, or a copy that someone made to try a fault."""


def marker_path(data: DataDir) -> Path:
    """Return the file that exists from the first demo until it is cleared. Rows outlive files."""
    return data.shared_state / "demo"


def is_demo_file(name: str) -> bool:
    return _MARK in PurePath(name).name


def demo_files(data: DataDir) -> list[Path]:
    return [path for path in data.landing.glob(f"*/*{_MARK}*") if path.is_file()]


def real_files(data: DataDir, project: Project) -> list[str]:
    return [
        f"{source.name}/{file.name}"
        for source in project.sources
        if source.name in SOURCES
        for file in scan(data, source).files
        if not is_demo_file(file.name)
    ]


def refuse_mixture(data: DataDir, project: Project) -> None:
    if (marker_path(data).exists() or demo_files(data)) and (real := real_files(data, project)):
        raise UsageError(
            f"{data.root} has the demo's synthetic data and also {real[0]}, and the two must not "
            "mix. Remove the demo with `audit-assets demo --clear`, which leaves your files. "
            f"To try a fault on the demo, give the file a name with {_MARK} in it."
        )


def _name_file(data: DataDir, source: str, day: date) -> Path:
    return data.landing / source / f"{_MARK}{source}_{day}.csv"


def write_missing_days(data: DataDir, project: Project, today: date) -> int:
    """Write the files that are missing up to today, and return their number."""
    if missing := [name for name in SOURCES if f"bronze.{name}" not in project.tables]:
        raise UsageError(
            f"The demo writes the Delivery Audit's extracts, and {project.name} has no source "
            f"{missing[0]}. Run it from a folder without audit_project.yml."
        )
    found = (day_of(path.name) for path in demo_files(data))
    days = [day for day in found if day and _name_file(data, SOURCES[0], day).exists()]
    opened = min(days, default=today - timedelta(DAYS - 1))
    marker_path(data).parent.mkdir(parents=True, exist_ok=True)
    marker_path(data).touch()
    written = 0
    for day in (opened + timedelta(n) for n in range((today - opened).days + 1)):
        paths = {name: _name_file(data, name, day) for name in SOURCES}
        if all(path.exists() for path in paths.values()):
            continue
        for source, rows in make_extracts(day, opened):
            if (path := paths[source]).exists():
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{path.name}")
            with draft.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
                writer.writeheader()
                writer.writerows(rows)
            draft.replace(path)
            written += 1
    return written
