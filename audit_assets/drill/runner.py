"""A whole drill: copy, prove the copy sound, then try each fault."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from duckdb import DuckDBPyConnection

from audit_assets.drill import scratch
from audit_assets.drill.replay import Replay
from audit_assets.drill.results import MODEL_FAULTS, SOURCE_FAULTS, Drill, Fault, Result, Trial
from audit_assets.drill.sample import Extent, Sample, take_samples
from audit_assets.engines.local import connect
from audit_assets.engines.opening import open_engine
from audit_assets.errors import BrokeError, UsageError
from audit_assets.outcomes import Outcome, Status
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.state.ledger import Ledger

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
    """Without `tables` or `faults`, all of them. `data` and the project's target are only read."""
    with (
        tempfile.TemporaryDirectory(prefix="audit-assets-drill-") as name,
        scratch.own_journals(),
        closing(connect(":memory:", project, spill=Path(name) / "spill")) as connection,
    ):
        folder = Path(name)
        origin = _origin(project, data, folder, now, progress)
        replays = _replays(*origin, folder, connection, now, Extent(max_rows), progress)
        plan = list(_plan(project, replays, tables, faults or tuple(Fault)))
        if not plan:
            raise UsageError("None of those faults is made for those tables.")
        trials = []
        for number, (title, attempt) in enumerate(plan, 1):
            progress(f"{number}/{len(plan)} {title}")
            trials.append(attempt())
    return Drill(project.name, tuple(sorted(r.sample.day for r in replays)), tuple(trials))


def _origin(
    project: Project, data: DataDir, folder: Path, now: datetime, progress: Progress
) -> tuple[Project, DataDir]:
    """Where Bronze is. If nothing was ever run, the landing files are loaded into a scratch one."""
    if project.target.type != "duckdb" or data.warehouse.exists():
        with open_engine(data, project, read_only=True) as engine:
            if Ledger(engine).batches():
                return project, data
    progress("Nothing is loaded yet: reading the landing files")
    project, loaded = scratch.local(project), DataDir(folder / "loaded")
    loaded.root.mkdir()
    loaded.landing.symlink_to(data.landing, target_is_directory=True)
    today = now.astimezone(ZoneInfo(project.timezone)).date()
    with scratch.running(project, loaded, today, now) as pipeline:
        for source in project.sources:
            outcome = pipeline.build(source.key)
            if not outcome.status.is_good and pipeline.run.landing(source).files:
                raise BrokeError(f"The drill cannot judge: {source.key}: {outcome.message}")
    return project, loaded


def _replays(
    project: Project,
    data: DataDir,
    folder: Path,
    connection: DuckDBPyConnection,
    now: datetime,
    extent: Extent,
    progress: Progress,
) -> list[Replay]:
    """Each with a control run that passed."""
    copy = scratch.reading_typed_files(scratch.local(project))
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
            if failure := replay.control():
                break
        else:
            return replays
        problems.append(
            f"{replay.sample.day} fails with no fault. {failure.table}: {failure.message}"
        )
        if extent == (extent := _widened(copy, extent, replay.sample, failure)):
            break
    raise BrokeError(
        f"The drill cannot judge: the control run of {problems[0]}\n"
        "Get `audit-assets run` to pass, then drill again."
    )


def _widened(project: Project, extent: Extent, sample: Sample, failure: Outcome) -> Extent:
    """A choice of data under which the control might pass, if the choice can be to blame."""
    if failure.status is not Status.BLOCKED or failure.table not in project.tables:
        return extent
    if failure.results and all(r.check == "history" for r in failure.results if r.blocks):
        # A first load is not judged, so an odd day may have come in with it.
        return replace(extent, avoided=extent.avoided | {sample.day})
    upstream = project.ancestors(failure.table)
    cut = {key for key, feed in sample.feeds.items() if feed.is_cut and key in upstream}
    return replace(extent, whole=extent.whole | cut)


def _plan(
    project: Project, replays: list[Replay], tables: Collection[str], faults: Collection[Fault]
) -> Iterator[tuple[str, Callable[[], Trial]]]:
    """Each trial, and what to call it meanwhile."""
    main = replays[0]
    for source in (s for s in project.sources if not tables or s.key in tables):
        key = source.key
        replay = next((r for r in replays if key in r.sample.drilled), None)
        for fault in (fault for fault in SOURCE_FAULTS if fault in faults):
            if replay is None:
                idle = partial(Trial, key, fault, Result.NOT_APPLICABLE, "It has no rows yet.")
                yield f"{key} {fault}", idle
                continue
            for spoiling in replay.deliveries[key].spoilings(fault):
                title = f"{key} {fault} {spoiling.column or ''}".rstrip()
                yield title, partial(replay.source_trial, key, spoiling)
    for model in (m for m in project.models if not tables or m.key in tables):
        for fault in (fault for fault in MODEL_FAULTS if fault in faults):
            yield f"{model.key} {fault}", partial(main.model_trial, model, fault)
    if Fault.NO_RUN in faults and not tables:
        yield Fault.NO_RUN.value, main.time_trial
