"""Scratch data folders, and the real build on them."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from uuid import uuid4

from audit_assets.drill.sample import Sample, among
from audit_assets.engines.changes import Replace
from audit_assets.outcomes import Outcome
from audit_assets.pipeline.runner import Pipeline, open_pipeline, open_run
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import Format, Model, Project, Source, Target
from audit_assets.redaction import JOURNAL_URL
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import quote
from audit_assets.state.ledger import acceptance_record, batch_record, state_record


@contextmanager
def own_journals() -> Iterator[None]:
    """While the variable is set, every data folder shares the deployment's journal."""
    url = os.environ.pop(JOURNAL_URL, None)
    try:
        yield
    finally:
        if url is not None:
            os.environ[JOURNAL_URL] = url


def local(project: Project) -> Project:
    """The project on a DuckDB in whichever data folder it is given."""
    real = project.target
    return replace(project, target=Target(real.name, "duckdb", "", real.memory_limit, real.threads))


def reading_typed_files(project: Project) -> Project:
    """Replayed rows are already typed, so the conventions of the user's files must not apply."""
    sources = [
        replace(source, format=Format(null_values=(), limits=source.format.limits))
        for source in project.sources
    ]
    return with_tables(project, *sources)


def with_tables(project: Project, *tables: Source | Model) -> Project:
    return replace(project, tables={**project.tables, **{table.key: table for table in tables}})


def seed(project: Project, data: DataDir, sample: Sample) -> None:
    """Bronze and its ledger as they stood before the sample's day."""
    records = [
        acceptance_record(key, accepted)
        for key, entries in sample.acceptances.items()
        for accepted in entries
    ]
    changes = []
    with open_run(project, data) as run:
        for key, feed in sample.feeds.items():
            if feed.earlier:
                columns = ", ".join(
                    f"cast({quote(name)} as {kind}) as {quote(name)}"
                    for name, kind in feed.state.columns.items()
                )
                select = f"select {columns} from {feed.rows} where {among(feed.copied)}"
                changes.append(Replace(key, run.engine.stage(select, becomes=key)))
                records += [state_record(key, feed.state), *map(batch_record, feed.earlier)]
        run.ledger.commit(changes, records)


def copy_of(data: DataDir, root: Path) -> DataDir:
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(data.root, root, symlinks=True)
    return DataDir(root)


@contextmanager
def running(project: Project, data: DataDir, as_of: date, now: datetime) -> Iterator[Pipeline]:
    quiet = Invocation(as_of, log=lambda message: None)
    with open_pipeline(project, data, quiet, uuid4().hex, clock=lambda: now) as pipeline:
        yield pipeline


def build(pipeline: Pipeline, project: Project, keys: Iterable[str], hit: str) -> list[Outcome]:
    """Build until a failure keeps what went wrong in `hit` from the release. Gives the failures."""
    released = [model.key for model in project.released]
    gating = {*released, *project.ancestors(*released)}
    failures, skipped = [], set[str]()
    for key in keys:
        if key not in skipped and not (outcome := pipeline.build(key)).status.is_good:
            failures.append(outcome)
            if key in gating or hit not in gating:
                break
            skipped.update(project.descendants(key))
    return failures
