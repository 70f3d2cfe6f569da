"""The tool `query`."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from audit_assets.agents.ages import describe_state, make_heading
from audit_assets.agents.messages import Column, Limits, QueryAnswer
from audit_assets.agents.warehouse import PATIENCE_SECONDS, require_no_run
from audit_assets.errors import BlockedError, BrokeError, UsageError
from audit_assets.monitoring.rollback import describe_rollback
from audit_assets.monitoring.trust import State, TableTrust, assess_trust, list_monitored
from audit_assets.project.model.assets import is_asset_key
from audit_assets.project.model.calendars import span
from audit_assets.project.model.tables import Project, Source
from audit_assets.release.output import portable_rows
from audit_assets.release.query import QueryResult, open_query
from audit_assets.release.refusals import UntrustedError
from audit_assets.settings import DataDir, Settings
from audit_assets.sql.analysis import analyze

_ATTEMPTS = 3
_NO_ASSETS = (
    "query cannot read Dagster assets, whose rows lie with their IO manager. `status` says "
    "whether they can be trusted."
)


def answer_query(
    settings: Settings, limits: Limits, sql: str, on_warehouse: Callable[[], None] = lambda: None
) -> QueryAnswer:
    """`on_warehouse` is called before DuckDB's file is opened, which keeps a run out."""
    projects, data = list_monitored(settings), settings.data
    assets = {key.lower() for each in projects for key in each.tables if is_asset_key(key)}
    if assets and (len(projects) == 1 or assets.intersection(analyze(sql).tables)):
        raise UsageError(_NO_ASSETS)
    project = projects[0].with_patience(PATIENCE_SECONDS)

    def before_warehouse() -> None:
        require_no_run(project, data)
        if project.target.type == "duckdb":
            on_warehouse()

    for _ in range(_ATTEMPTS):
        now = datetime.now(UTC)
        try:
            with open_query(
                data,
                project,
                sql,
                now,
                allow_untrusted=False,
                option=None,
                before_warehouse=before_warehouse,
            ) as result:
                if _is_as_assessed(project, data, result):
                    return _make_answer(project, result, limits)
        except UntrustedError as error:
            raise BlockedError(_explain_refusal(error, now)) from error
    raise BrokeError("A run is changing these tables. Ask again when it has ended.")


def _is_as_assessed(project: Project, data: DataDir, result: QueryResult) -> bool:
    """Tell whether the tables are still as judged. If not, their stated age could be wrong."""

    def version(table: TableTrust) -> tuple[object, ...]:
        return table.state, table.built_at, table.data_at

    before, after = result.trust.tables, assess_trust(project, data, datetime.now(UTC)).tables
    return all(version(before[key]) == version(after[key]) for key in result.tables)


def _explain_refusal(error: UntrustedError, now: datetime) -> str:
    data_at = error.trust.data_at
    age = f" Its data last arrived {span(now - data_at)} ago." if data_at else ""
    return (
        f"{error}{age}\nNo argument overrules this. Tell the user why there is no answer, and do "
        "not estimate one from other tables."
    )


def _make_answer(project: Project, result: QueryResult, limits: Limits) -> QueryAnswer:
    columns = [Column(name=n, type=str(t)) for n, t in zip(result.names, result.types, strict=True)]
    room = limits.bytes - _measure([dict(column) for column in columns])
    if room < 0:
        raise UsageError(f"The columns' names alone exceed {limits.bytes:,} bytes. Select fewer.")
    rows: list[list[Any]] = []
    reached = None
    for row in portable_rows(result, limits.rows + 1):
        room -= _measure(row) + 1
        if len(rows) == limits.rows or room < 0:
            reached = "rows" if len(rows) == limits.rows else "bytes"
            break
        rows.append(row)

    notes = [*result.notes, *_list_caveats(project, result)]
    if reached:
        notes.insert(
            0,
            f"The result is cut after {len(rows):,} rows, by the limit on {reached}. There are "
            "more, so do not count or add up these. Aggregate or filter in SQL.",
        )
    return QueryAnswer(
        **make_heading(project, result.trust, result.tables, result.release, notes),
        cut=reached is not None,
        tables=[describe_state(project, result.trust, key) for key in result.tables],
        columns=columns,
        rows=rows,
    )


def _measure(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def _list_caveats(project: Project, result: QueryResult) -> Iterator[str]:
    trust, released = result.trust, {model.key for model in project.released}
    if not result.tables:
        yield "The statement read no table."
    if stored := ", ".join(key for key in result.tables if key not in released):
        yield f"Read from the warehouse as it is now, and not from a release: {stored}."
        if trust.rollback:
            if result.release is None:
                yield describe_rollback(trust.rollback, project.timezone)
            yield "The warehouse is not rolled back, so it may have what the rollback withdrew."
        if trust.running:
            yield "A run is under way, so some tables may have its data and others not yet."
    for key in result.tables:
        if trust.tables[key].state is State.NOT_CONNECTED:
            yield f"{key} is not connected to any data. That it has no rows does not mean zero."
        elif isinstance(project.tables[key], Source):
            yield (
                f"{key} has every row that was ever loaded, with any that were retracted or "
                "superseded since. For figures, read a model that is built on it."
            )
