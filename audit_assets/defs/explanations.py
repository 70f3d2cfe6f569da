"""What an asset says of itself after a build: some rows, its last files, and its measures."""

import math
from typing import Any

import dagster as dg

from audit_assets.checks.history.model_past import read_model_past
from audit_assets.checks.history.profile import Profile, merge_profiles
from audit_assets.checks.history.source_profiles import read_profile
from audit_assets.defs.display import format_sql, format_table
from audit_assets.defs.releases import describe_releases
from audit_assets.errors import AuditAssetsError
from audit_assets.outcomes import RELEASE, Outcome, RuleKind, Status
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.calendars import local_time
from audit_assets.project.model.tables import Project, Source, Table
from audit_assets.release.differences.tables import may_show_values
from audit_assets.sql.quoting import quote

_ROWS_SHOWN = 5
_COLUMNS_SHOWN = 40
_CHARACTERS_SHOWN = 80
_ENTRIES_SHOWN = 20
_PREVIEW, _VERSION, _CHANGE = "some_rows", "version", "last_change"


def explain_asset(
    instance: dg.DagsterInstance, key: dg.AssetKey, run: RunContext, outcome: Outcome
) -> dict[str, Any]:
    if outcome.status is Status.NOT_CONNECTED:
        return {}
    # The overview shows the last materialization alone, so what still holds is carried over.
    last = instance.get_latest_materialization_event(key)
    told = last.asset_materialization.metadata if last and last.asset_materialization else {}
    if outcome.table == RELEASE:
        return describe_releases(run.data, run.project, told)
    table, mark = run.project.tables[outcome.table], run.state(outcome.table).mark
    metadata: dict[str, Any] = {_VERSION: f"{mark.version} ({mark.epoch})"}
    is_same = _VERSION in told and told[_VERSION].value == metadata[_VERSION]
    if outcome.status is Status.PUBLISHED:
        metadata[_CHANGE] = f"{local_time(outcome.at, run.project.timezone)}: {outcome.message}"
        metadata |= _measure_newest_day(run, table, outcome)
    elif is_same and _CHANGE in told:
        metadata[_CHANGE] = told[_CHANGE]
    if _may_show_rows(run.project, table.key):
        metadata[_PREVIEW] = (is_same and told.get(_PREVIEW)) or _read_rows(run, table, outcome)
    if isinstance(table, Source):
        metadata |= _list_last_load(run, table)
    if code := run.compiled.get(table.key):
        metadata["compiled_sql"] = format_sql(code, table)
    return metadata


def _may_show_rows(project: Project, key: str) -> bool:
    """Personal data that a later table marks has come through this one."""
    later = (project.tables[other] for other in project.descendants(key))
    is_marked = any(rule.store_failures is False for table in later for rule in table.rules)
    return may_show_values(project, key) and not is_marked


def _read_rows(run: RunContext, table: Table, outcome: Outcome) -> Any:
    names = list(outcome.columns)[:_COLUMNS_SHOWN]
    as_text = ", ".join(f"cast({quote(name)} as varchar)" for name in names)
    try:
        select = f"select {as_text} from {run.relation(table.key)} as shown limit {_ROWS_SHOWN}"
        rows = run.engine.rows(select)
    except AuditAssetsError as error:  # The table is published, whether or not it can be shown.
        return f"They could not be read as text: {error}"
    cut = (
        [
            v if v is None or len(v) <= _CHARACTERS_SHOWN else f"{v[:_CHARACTERS_SHOWN]}..."
            for v in row
        ]
        for row in rows
    )
    return format_table([dict(zip(names, row, strict=True)) for row in cut]) if rows else "No rows."


def _list_last_load(run: RunContext, source: Source) -> dict[str, Any]:
    live = [batch for batch in run.ledger.batches(source.key) if not batch.retracted]
    if not live:
        return {}
    at = max(batch.loaded_at for batch in live)
    loaded = sorted((b for b in live if b.loaded_at == at), key=lambda b: b.order, reverse=True)
    records = [
        {"file": b.file, "batch": b.id, "day": b.day, "rows": b.rows, "set aside": b.rows_set_aside}
        for b in loaded[:_ENTRIES_SHOWN]
    ]
    more = f" and {len(loaded) - 1:,} more" if loaded[1:] else ""
    return {
        "last_load": f"{local_time(at, run.project.timezone)}: {loaded[0].file}{more}",
        "files_of_last_load": format_table(records),
    }


def _measure_newest_day(run: RunContext, table: Table, outcome: Outcome) -> dict[str, float]:
    """Give the numbers that Dagster plots, with a point for each load."""
    if not table.history.enabled or (profile := _profile_newest_day(run, table)) is None:
        return {}
    numbers: dict[str, float] = {"newest day: rows": profile.rows}
    volumes = [r for r in outcome.results if r.scope.kind is RuleKind.VOLUME and r.scope.day]
    whole = [result for result in volumes if result.scope.column is None]
    if newest := max(whole, key=lambda result: result.subject, default=None):
        limits = {"expected rows": newest.expected, "fewest rows allowed": newest.low}
        numbers |= {f"newest day: {n}": float(v) for n, v in limits.items() if v is not None}
    for column in profile.columns[:_COLUMNS_SHOWN] if profile.rows else ():
        numbers[f"newest day: share of nulls in {column}"] = profile.nulls(column) / profile.rows
        if (sizes := profile.numbers.get(column)) and sizes.nonzero:
            typical = math.exp(sizes.logs / sizes.nonzero)  # A profile's sums are rounded.
            numbers[f"newest day: typical {column}"] = float(f"{typical:.3g}")
    return numbers


def _profile_newest_day(run: RunContext, table: Table) -> Profile | None:
    if not isinstance(table, Source):
        days = read_model_past(run.state(table.key)).arrivals
        return days[-1].profile if days else None
    live = [b for b in run.ledger.batches(table.key) if b.profile and not b.retracted]
    day = max((batch.day for batch in live), default=None)
    return merge_profiles([read_profile(b) for b in live if b.day == day]) if live else None
