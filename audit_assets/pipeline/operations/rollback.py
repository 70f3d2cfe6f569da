"""Puts a kept release back, or lifts that hold, and says what readers have afterwards."""

from collections.abc import Callable, Iterator

from audit_assets.monitoring.rollback import describe_direct_readers
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.recovery import require_warehouse
from audit_assets.pipeline.rollback import lift_rollback, list_withheld_moves, roll_back
from audit_assets.pipeline.runner import open_run
from audit_assets.plain_text import join_lines
from audit_assets.project.model.calendars import local_time
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.state.rollback import RestoredRelease


def restore_release(
    project: Project, data: DataDir, wanted: str | None, reason: str, log: Callable[[str], None]
) -> list[str]:
    require_warehouse(project, data)
    with open_run(project, data, progress=log) as run:
        return list(_describe(run, roll_back(run, wanted, reason)))


def lift_hold(
    project: Project, data: DataDir, reason: str | None, log: Callable[[str], None]
) -> list[str]:
    require_warehouse(project, data)
    with open_run(project, data, progress=log) as run:
        release = lift_rollback(run, reason).rollback.release
        moves = [join_lines(f"  {m.kpi.label}: {m.describe()}") for m in list_withheld_moves(run)]
    lines = ["From the release that readers have to the warehouse as it stands:", *moves, ""]
    lifted = (
        f"Lifted. Readers keep release {release} until the next run, which releases what it builds:"
    )
    return [*lines, lifted] if moves else [lifted]


def _describe(run: RunContext, restored: RestoredRelease) -> Iterator[str]:
    project = run.project
    zone, released = project.timezone, [model.key for model in project.released]
    yield (
        f"Rolled back to release {restored.rollback.release}, "
        f"of {local_time(restored.published_at, zone)}."
    )
    yield f"query, read(), the report and {run.data.current_release} give its rows."
    yield describe_direct_readers(project)
    if missing := [key for key in released if key not in restored.tables]:
        yield f"It does not have {', '.join(missing)}."
    if extra := [key for key in restored.tables if key not in released]:
        yield f"It has {', '.join(extra)}, which the project does not release any more."
    until = min(filter(None, (t.valid_until for t in restored.tables.values())), default=None)
    if until and until <= run.clock():
        yield f"It has been stale since {local_time(until, zone)}, so it is not trusted."
    elif until:
        yield f"It goes stale at {local_time(until, zone)}."
