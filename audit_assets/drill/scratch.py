"""Makes scratch data folders, and runs the real build on them."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from uuid import uuid4

from audit_assets.drill.sample import Sample, batch_in
from audit_assets.engines.changes import Replace
from audit_assets.outcomes import Outcome
from audit_assets.pipeline.runner import Pipeline, open_pipeline, open_run
from audit_assets.pipeline.sources.readings import make_reading
from audit_assets.pipeline.sources.redeclaration import RULE
from audit_assets.project.model.formats import Format
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import Model, Project, Source, Target
from audit_assets.redaction import JOURNAL_URL
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import quote
from audit_assets.state.ledger import acceptance_record, batch_record, state_record


@contextmanager
def isolate_journals() -> Iterator[None]:
    """Unset the journal's URL for the block, or scratch runs would write to the real journal."""
    url = os.environ.pop(JOURNAL_URL, None)
    try:
        yield
    finally:
        if url is not None:
            os.environ[JOURNAL_URL] = url


def on_duckdb(project: Project) -> Project:
    """Return the project with DuckDB as its target, in whichever data folder it is given."""
    real = project.target
    return replace(project, target=Target(real.name, "duckdb", "", real.memory_limit, real.threads))


def without_formats(project: Project) -> Project:
    """Reset each source's format. Replayed rows are typed, so its conventions must not apply."""
    sources = [
        replace(
            source,
            format=Format(null_values=(), limits=source.format.limits, keeps_text=True),
            columns=tuple(replace(column, format=None) for column in source.columns),
        )
        for source in project.sources
    ]
    return with_tables(project, *sources)


def with_tables(project: Project, *tables: Source | Model) -> Project:
    return replace(project, tables={**project.tables, **{table.key: table for table in tables}})


def seed(project: Project, data: DataDir, sample: Sample) -> None:
    """Write Bronze and its ledger as they stood before the sample's day."""
    records = [
        acceptance_record(key, accepted)
        for key, entries in sample.acceptances.items()
        for accepted in entries
        if accepted.held.rule != RULE
    ]
    readings = {source.key: make_reading(project, source).id for source in project.sources}
    changes = []
    with open_run(project, data) as run:
        for key, feed in sample.feeds.items():
            if feed.earlier:
                columns = ", ".join(
                    f"cast({quote(name)} as {kind}) as {quote(name)}"
                    for name, kind in feed.state.columns.items()
                )
                select = f"select {columns} from {feed.rows} where {batch_in(feed.copied)}"
                changes.append(Replace(key, run.engine.stage(select, becomes=key)))
                # The rows are typed already, so they count as read under the scratch declarations.
                reading = readings[key]
                batches = (replace(batch, reading=reading) for batch in feed.earlier)
                records += [state_record(key, feed.state), *map(batch_record, batches)]
        run.ledger.commit(changes, records)


def copy_folder(data: DataDir, root: Path) -> DataDir:
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(data.root, root, symlinks=True)
    return DataDir(root)


@contextmanager
def start_run(project: Project, data: DataDir, as_of: date, now: datetime) -> Iterator[Pipeline]:
    quiet = Invocation(as_of, log=lambda message: None, checks_restatement=False, pulls=False)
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
