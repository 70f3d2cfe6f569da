"""The current release as DuckDB views. It takes no lock, and sees one release from start to end."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from audit_assets.engines.local import connect, reported
from audit_assets.project.tables import Project
from audit_assets.settings import DataDir
from audit_assets.sql import literals, quote, relation


def released_files(data: DataDir) -> dict[str, list[Path]]:
    """Each released table's files, by `layer.name`. Empty if there is no release."""
    folder = data.current_release.resolve()
    if not (folder / "manifest.json").is_file():
        return {}
    tables = json.loads((folder / "manifest.json").read_bytes())["tables"]
    return {key: [folder / t["name"] / name for name in t["files"]] for key, t in tables.items()}


def parquet_relation(files: list[Path]) -> str:
    # DuckDB takes a path for a pattern, and a folder's name may have brackets in it.
    paths = literals(re.sub(r"[\[*?]", r"[\g<0>]", str(file)) for file in files)
    return f"read_parquet([{paths}], hive_partitioning = false)"


@contextmanager
def open_release(data: DataDir, project: Project) -> Iterator[duckdb.DuckDBPyConnection]:
    with reported(), connect(":memory:", project) as connection:
        for key, files in released_files(data).items():
            connection.execute(f"create schema if not exists {quote(key.partition('.')[0])}")
            connection.execute(f"create view {relation(key)} as from {parquet_relation(files)}")
        yield connection
