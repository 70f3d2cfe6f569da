"""The last step of a run: decides whether the released models make a new release, and makes it."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from audit_assets.errors import BrokeError
from audit_assets.monitoring.freshness import find_valid_until
from audit_assets.outcomes import RELEASE, Outcome, RuleResult, Status, Verdict
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.gate import find_upstream_failure
from audit_assets.project.model.tables import Model
from audit_assets.release.parquet import export_table
from audit_assets.release.writing import open_draft, prune_releases, switch_current, write_manifest
from audit_assets.state.ledger import release_record
from audit_assets.state.manifest import (
    Release,
    ReleasedCheck,
    ReleasedTable,
    current_release,
    measure_files,
)


def publish_release(run: RunContext, outcomes: Mapping[str, Outcome]) -> Outcome:
    """`outcomes` has the latest one of each table, for the manifest's checks and validity."""
    keys = [model.key for model in run.project.released]
    involved = [*run.project.ancestors(*keys), *keys]
    if obstacle := find_upstream_failure(run, involved) or _find_lagging_table(run, involved):
        return Outcome(RELEASE, Status.HELD, run.clock(), obstacle)
    previous = None
    with suppress(BrokeError):  # the warehouse has all that a new release needs
        previous = current_release(run.data)
    tables = {model.key: _describe_table(run, model, outcomes) for model in run.project.released}
    reusable = _find_reusable_tables(run, previous) if previous else {}
    if previous and _essence(previous.tables) == _essence(reusable) == _essence(tables):
        status, release = Status.UNCHANGED, previous
    else:
        status, release = Status.PUBLISHED, _write_release(run, tables, reusable)
    prune_releases(run.data, run.project.retention.releases)
    states, now = [run.state(key) for key in keys], run.clock()
    return Outcome(
        RELEASE,
        status,
        now,
        f"release {release.release}" if status is Status.PUBLISHED else "nothing new",
        results=(_check_validity(release.valid_until, now),),
        rows=sum(state.rows for state in states),
        version=sum(state.mark.version for state in states),
        data_at=max((state.data_at for state in states if state.data_at), default=None),
    )


def _find_lagging_table(run: RunContext, involved: list[str]) -> str | None:
    if run.invocation.first_day or run.invocation.last_day:
        return None  # rebuilding only some days was asked for
    for key in involved:
        for other, mark in run.state(key).consumed.items():
            if other in run.project.tables and run.state(other).mark != mark:
                return f"{key} was built from an older version of {other}. Run it first."
    return None


def _check_validity(until: datetime | None, now: datetime) -> RuleResult:
    if until is None:
        return RuleResult("fresh", "valid_until", Verdict.EXEMPT, "No table in it can go stale.")
    if until > now:
        message = f"Valid until {until.isoformat()}."
        return RuleResult("fresh", "valid_until", Verdict.PASSED, message)
    message = f"Its data has been stale since {until.isoformat()}."
    return RuleResult("fresh", "valid_until", Verdict.FAILED, message, failures=1)


def _describe_table(
    run: RunContext, model: Model, outcomes: Mapping[str, Outcome]
) -> ReleasedTable:
    """Make a table's entry in the manifest, all but its files."""
    state = run.state(model.key)
    results = outcomes[model.key].results if model.key in outcomes else ()
    checks = {(result.check, result.rule): result for result in results}
    return ReleasedTable(
        name=model.name,
        rows=state.rows,
        version=state.mark.version,
        epoch=state.mark.epoch,
        snapshot=run.engine.pin(model.key),
        columns=state.columns,
        data_at=state.data_at,
        valid_until=find_valid_until(run.project, model.key, outcomes),
        checks=tuple(
            ReleasedCheck(check=r.check, rule=r.rule, verdict=r.verdict.value, failures=r.failures)
            for r in checks.values()
        ),
        files={},
    )


def _find_reusable_tables(run: RunContext, previous: Release) -> dict[str, ReleasedTable]:
    # Restored from a backup, a warehouse gives the same version numbers to other rows.
    is_ours = previous.release == run.ledger.last_release
    return {
        key: table
        for key, table in previous.tables.items()
        if table.snapshot or (is_ours and not previous.find_damage(key))
    }


def _essence(tables: Mapping[str, ReleasedTable]) -> dict[str, object]:
    """Keep the parts of the entries in which a difference is worth a new release.

    Checks on history speak of the last rows to come, so a run with no new rows would otherwise
    differ from the one that brought them.
    """
    return {
        key: (
            table.model_dump(exclude={"files", "split", "checks"}),
            [check for check in table.checks if check.check != "history"],
        )
        for key, table in tables.items()
    }


def _write_release(
    run: RunContext, tables: dict[str, ReleasedTable], reusable: Mapping[str, ReleasedTable]
) -> Release:
    now = run.clock()
    with open_draft(run.data, now) as (name, folder):
        for model in run.project.released:
            key, table = model.key, tables[model.key]
            if table.snapshot is None:
                into, earlier = folder / table.name, reusable.get(key)
                split = export_table(run.engine, run.data, model, run.state(key), into, earlier)
                tables[key] = table.model_copy(
                    update={"split": split, "files": measure_files(into)}
                )
        draft = Release(
            project=run.project.name,
            release=name,
            published_at=now,
            valid_until=min(filter(None, (t.valid_until for t in tables.values())), default=None),
            tables=tables,
            folder=folder,
        )
        write_manifest(draft)
        if any(table.files for table in tables.values()):
            run.ledger.commit([], [release_record(name)])
        switch_current(run.data, draft)
    return draft
