"""Runs a whole drill: copies recent data, proves that the copy passes, then tries each fault."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from duckdb import DuckDBPyConnection

from audit_assets.drill import scratch
from audit_assets.drill.replay import Replay
from audit_assets.drill.results import MODEL_FAULTS, SOURCE_FAULTS, Drill, Fault, Result, Trial
from audit_assets.drill.sample import Extent, Sample, take_samples
from audit_assets.engines.local import connect
from audit_assets.engines.opening import open_engine
from audit_assets.errors import BrokeError, UsageError
from audit_assets.outcomes import Outcome, Status
from audit_assets.project.model.dbt import list_dbt_models
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.ledger import read_ledger

MAX_ROWS = 200_000
_ATTEMPTS = 3

Progress = Callable[[str], None]


def run_drill(
    project: Project,
    data: DataDir,
    now: datetime,
    *,
    tables: Collection[str] = (),
    faults: Collection[Fault] = (),
    max_rows: int = MAX_ROWS,
    progress: Progress = lambda message: None,
) -> Drill:
    """Try these `tables` and `faults`, by default all. `data` and the target are only read."""
    if not project.sources:
        raise UsageError(
            f"The drill replays a day of a source's files, and {project.name} declares no source "
            "that is loaded."
        )
    # Each trial would be a dbt build, and a watched table has no day to replay.
    if others := [*(model.key for model in list_dbt_models(project)), *project.watched]:
        left_out = {*others, *project.descendants(*others)}
        kept = {key: table for key, table in project.tables.items() if key not in left_out}
        project = replace(project, tables=kept)
    with (
        tempfile.TemporaryDirectory(prefix="audit-assets-drill-") as name,
        scratch.isolate_journals(),
        closing(connect(":memory:", project, spill=Path(name) / "spill")) as connection,
    ):
        folder = Path(name)
        origin = _locate_bronze(project, data, folder, now, progress)
        replays = _prepare_replays(*origin, folder, connection, now, Extent(max_rows), progress)
        plan = list(_plan_trials(project, replays, tables, faults or tuple(Fault)))
        if not plan:
            raise UsageError("None of those faults is made for those tables.")
        trials = []
        for number, (title, attempt) in enumerate(plan, 1):
            progress(f"{number}/{len(plan)} {title}")
            trials.append(attempt())
    return Drill(project.name, tuple(sorted(r.sample.day for r in replays)), tuple(trials))


def _locate_bronze(
    project: Project, data: DataDir, folder: Path, now: datetime, progress: Progress
) -> tuple[Project, DataDir]:
    """Find Bronze. If nothing was ever run, load the landing files into a scratch warehouse."""
    if (ledger := read_ledger(data, project)) and ledger.batches():
        return project, data
    progress("Nothing is loaded yet: reading the landing files")
    project, loaded = scratch.on_duckdb(project), DataDir(folder / "loaded")
    loaded.root.mkdir()
    if data.landing.exists() or data.landing.is_symlink():
        loaded.landing.symlink_to(data.landing, target_is_directory=True)
    today = now.astimezone(load_zone(project.timezone)).date()
    with scratch.start_run(project, loaded, today, now) as pipeline:
        for source in project.sources:
            outcome = pipeline.build(source.key)
            if not outcome.status.is_good and pipeline.run.landing(source).files:
                raise BrokeError(f"The drill cannot judge: {source.key}: {outcome.message}")
    return project, loaded


def _prepare_replays(
    project: Project,
    data: DataDir,
    folder: Path,
    connection: DuckDBPyConnection,
    now: datetime,
    extent: Extent,
    progress: Progress,
) -> list[Replay]:
    """Make a replay for each sampled day, each with a control run that passed."""
    copy = scratch.without_formats(scratch.on_duckdb(project))
    problems = []
    for attempt in range(_ATTEMPTS):
        here = folder / str(attempt)
        progress("Copying recent data")
        with open_engine(data, project, read_only=True) as engine:
            samples = take_samples(engine, copy, here / "rows", extent)
        if not samples:
            raise UsageError(
                f"The drill replays a day of your data, and {data.root} has none. Put files in "
                "its landing folder, or try it on `audit-assets demo`."
            )
        replays = [Replay(copy, s, here / str(s.day), connection, now) for s in samples]
        for replay in replays:
            progress(f"Control run of {replay.sample.day}, with no fault")
            if failure := replay.run_control():
                break
        else:
            return replays
        problems.append(
            f"{replay.sample.day} fails with no fault. {failure.table}: {failure.message}"
        )
        if extent == (extent := _widen(copy, extent, replay.sample, failure)):
            break
    raise BrokeError(
        f"The drill cannot judge: the control run of {problems[0]}\n"
        "Get `audit-assets run` to pass, then drill again."
    )


def _widen(project: Project, extent: Extent, sample: Sample, failure: Outcome) -> Extent:
    """Choose data under which the control might pass, if the choice of data can be to blame."""
    if failure.status is not Status.BLOCKED or failure.table not in project.tables:
        return extent
    if failure.results and all(r.check == "history" for r in failure.results if r.blocks):
        # A first load is not judged, so an odd day may have come in with it.
        return replace(extent, avoided=extent.avoided | {sample.day})
    upstream = project.ancestors(failure.table)
    cut = {key for key, feed in sample.feeds.items() if feed.is_cut and key in upstream}
    return replace(extent, whole=extent.whole | cut)


def _plan_trials(
    project: Project, replays: list[Replay], tables: Collection[str], faults: Collection[Fault]
) -> Iterator[tuple[str, Callable[[], Trial]]]:
    """Yield each trial, with the title that progress shows for it."""
    main = replays[0]
    for source in (s for s in project.sources if not tables or s.key in tables):
        key = source.key
        replay = next((r for r in replays if key in r.sample.drilled), None)
        for fault in (fault for fault in SOURCE_FAULTS if fault in faults):
            if replay is None:
                idle = partial(Trial, key, fault, Result.NOT_APPLICABLE, "It has no rows yet.")
                yield f"{key} {fault}", idle
                continue
            for injection in replay.deliveries[key].list_injections(fault):
                title = f"{key} {fault} {injection.column or ''}".rstrip()
                yield title, partial(replay.try_source, key, injection)
    for model in (m for m in project.models if m.code and (not tables or m.key in tables)):
        for fault in (fault for fault in MODEL_FAULTS if fault in faults):
            yield f"{model.key} {fault}", partial(main.try_model, model, fault)
    if Fault.NO_RUN in faults and not tables:
        yield Fault.NO_RUN.value, main.try_no_run
