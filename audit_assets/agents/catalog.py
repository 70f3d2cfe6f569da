"""The tools `tables` and `status`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from audit_assets.agents.ages import describe_state, find_current, make_heading
from audit_assets.agents.messages import (
    DescribedColumn,
    DescribedTable,
    Limits,
    StatusAnswer,
    TablesAnswer,
)
from audit_assets.agents.warehouse import PATIENCE_SECONDS, require_no_run
from audit_assets.errors import AuditAssetsError, UsageError
from audit_assets.monitoring.trust import Trust, assess_all, list_monitored
from audit_assets.project.model.assets import is_asset_key
from audit_assets.project.model.tables import Project, Table
from audit_assets.project.problems import suggest
from audit_assets.release.views import open_for_reading
from audit_assets.settings import DataDir, Settings
from audit_assets.state.ledger import Ledger


def answer_status(settings: Settings) -> StatusAnswer:
    projects = list_monitored(settings)
    trust = assess_all(projects, settings.data, datetime.now(UTC))
    release, notes = find_current(projects[0], settings.data, trust)
    heading = make_heading(projects[0], trust, list(trust.tables), release, notes)
    return StatusAnswer(**heading | trust.to_json())


def answer_tables(settings: Settings, limits: Limits, name: str | None = None) -> TablesAnswer:
    projects = list_monitored(settings)
    project, trust = projects[0], assess_all(projects, settings.data, datetime.now(UTC))
    tables = {key: table for each in projects for key, table in each.tables.items()}
    keys = _find_named(list(tables), name) if name else list(tables)
    release, notes = find_current(project, settings.data, trust)

    released = {model.key for model in project.released}
    types = {k: t.columns for k, t in (release.tables if release else {}).items() if k in released}
    built = [key for key in keys if trust.tables[key].built_at and not is_asset_key(key)]
    if stored := [key for key in built if key not in released]:
        try:
            types |= _read_types(project, settings.data, stored)
        except AuditAssetsError as error:
            notes.append(f"Tables outside the release show only their declared columns. {error}")

    answer = TablesAnswer(
        **make_heading(project, trust, keys, release, notes),
        timezone=project.timezone,
        cut=False,
        tables=[_describe(project, trust, tables[key], types.get(key)) for key in keys],
    )
    if len(keys) > 1 and len(answer.model_dump_json().encode()) > limits.bytes:
        answer.cut = True
        answer.notes.append("The columns are left out. Call `tables` with a name to get them.")
        for table in answer.tables:
            table.columns = None
    return answer


def _find_named(keys: Sequence[str], name: str) -> list[str]:
    found = [key for key in keys if name.lower() in (key.lower(), key.partition(".")[2].lower())]
    if not found:
        raise UsageError(f"There is no table {name}.{suggest(name, keys)}")
    return found


def _read_types(
    project: Project, data: DataDir, keys: Sequence[str]
) -> dict[str, Mapping[str, str]]:
    require_no_run(project, data, patience=0)
    with open_for_reading(data, project.with_patience(PATIENCE_SECONDS)) as engine:
        ledger = Ledger(engine)
    return {key: ledger.state(key).columns for key in keys}


def _describe(
    project: Project, trust: Trust, table: Table, built: Mapping[str, str] | None
) -> DescribedTable:
    """`built` has the columns of the version that readers have, which an edit does not change."""
    declared = {c.name: c.data_type.sql if c.data_type else None for c in table.columns}
    descriptions = {column.name.lower(): column.description for column in table.columns}
    rating = trust.tables[table.key]
    return DescribedTable(
        **dict(describe_state(project, trust, table.key)),
        description=table.description,
        grain=list(table.grain),
        trusted=rating.trusted,
        state=rating.state.value,
        reasons=list(rating.reasons),
        rows=rating.rows,
        columns=[
            DescribedColumn(name=name, type=kind, description=descriptions.get(name.lower(), ""))
            for name, kind in (built or declared).items()
        ],
    )
