"""One asset for each declared table, and one for the release.

Each is a plain asset with check specs, so that its checks run before anything is published. A
separate asset check would run after, and a multi-asset can be green with a check never run.
Only dbt's tables share a step, as one build gives them all. It reports every check of each.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import dagster as dg

from audit_assets.defs import results, specs
from audit_assets.defs.cancellation import interrupt_when_ended, stop_if_ended
from audit_assets.defs.explanations import explain_asset
from audit_assets.defs.ownership import Owner
from audit_assets.defs.policies import build_release_policy, build_table_policy
from audit_assets.defs.remedies import find_remedy
from audit_assets.defs.upstream import list_upstream_assets
from audit_assets.defs.victims import mark_victims
from audit_assets.defs.warehouse import RESOURCE_KEY, Warehouse
from audit_assets.errors import AuditAssetsError, UsageError
from audit_assets.monitoring.freshness import check_freshness
from audit_assets.outcomes import RELEASE, Outcome, Status
from audit_assets.pipeline.runner import Pipeline, list_steps
from audit_assets.project.model.dbt import DbtModel, list_dbt_models
from audit_assets.project.model.tables import Model, Source

_SECONDS_BEFORE_RETRY = 20
_UNATTENDED = ("dagster/schedule_name", "dagster/sensor_name")


def build_assets(owner: Owner) -> list[dg.AssetsDefinition]:
    own = (table for table in owner.project.tables.values() if not isinstance(table, DbtModel))
    assets = [_define_table_asset(owner, table) for table in own]
    if of_dbt := list_dbt_models(owner.project):
        assets.append(_define_dbt_assets(owner, of_dbt))
    return [*assets, _define_release_asset(owner)] if owner.project.released else assets


def _define_table_asset(owner: Owner, table: Source | Model) -> dg.AssetsDefinition:
    checks = specs.build_check_specs(table, owner.names.to_asset_key(table.key))
    return _define_asset(owner, table.key, checks, **_describe_asset(owner, table))


def _describe_asset(owner: Owner, table: Source | Model) -> dict[str, Any]:
    project = owner.project
    return {
        "deps": [
            *map(owner.names.to_asset_key, table.upstream),
            *list_upstream_assets(project, table),
        ],
        "description": specs.describe_table(table),
        "metadata": specs.build_definition_metadata(project, table),
        "owners": _format_owners(table.owners),
        "tags": {_format_label(tag): "" for tag in table.tags},
        "kinds": {project.target.type, table.language if isinstance(table, Model) else "file"},
        "code_version": table.code_version or None,
        "freshness_policy": build_table_policy(project, table),
    }


def _define_dbt_assets(owner: Owner, models: Sequence[DbtModel]) -> dg.AssetsDefinition:
    names, resource_key = owner.names, owner.names.qualify(RESOURCE_KEY)
    keys = {model.key: names.to_asset_key(model.key) for model in models}
    checks = {model.key: specs.build_check_specs(model, keys[model.key]) for model in models}

    def build(context: dg.AssetExecutionContext) -> Iterator[Any]:
        warehouse: Warehouse = getattr(context.resources, resource_key)
        outcomes = [_build_or_retry(context, warehouse, key) for key in keys]
        for outcome in outcomes:
            key, wanted = keys[outcome.table], context.selected_asset_check_keys
            chosen = [check.name for check in checks[outcome.table] if check.key in wanted]
            found = _build_check_results(owner, outcome, chosen)
            metadata = (
                _build_metadata(context, warehouse, outcome) if outcome.status.is_good else {}
            )
            if outcome.status.is_good and key in context.selected_asset_keys:
                yield dg.MaterializeResult(asset_key=key, metadata=metadata, check_results=found)
                continue
            if outcome.status.is_good:  # It was built too, although it was not selected.
                context.log_event(dg.AssetMaterialization(key, metadata=metadata))
            yield from found
        if failed := [outcome for outcome in outcomes if not outcome.status.is_good]:
            cause = min(failed, key=lambda outcome: outcome.status is Status.HELD)
            _fail(context, warehouse, cause)

    asset: dg.AssetsDefinition = dg.multi_asset(
        name=names.qualify("dbt_build"),
        specs=[
            dg.AssetSpec(
                keys[model.key],
                group_name=names.qualify(model.layer),
                skippable=True,
                **_describe_asset(owner, model),
            )
            for model in models
        ],
        check_specs=[check for own in checks.values() for check in own],
        can_subset=True,
        required_resource_keys={resource_key},
        op_tags={**owner.step_tags, "dagster/priority": str(_rank(owner, models[0].key))},
    )(build)
    return asset


def _format_owners(owners: Iterable[str]) -> list[str]:
    named = (o if "@" in o else f"team:{_format_label(o.removeprefix('team:'))}" for o in owners)
    return list(dict.fromkeys(named))


def _format_label(text: str) -> str:
    """Replace the characters that Dagster forbids in tags and team names, and cut to 63."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", text)[:63]


def _define_release_asset(owner: Owner) -> dg.AssetsDefinition:
    project = owner.project
    protects = "Dashboards do not show old data as new: the release is within its valid_until."
    versions = " ".join(f"{model.key} {model.code_version}" for model in project.released)
    return _define_asset(
        owner,
        RELEASE,
        [dg.AssetCheckSpec("fresh", asset=owner.names.to_asset_key(RELEASE), description=protects)],
        deps=[owner.names.to_asset_key(model.key) for model in project.released],
        description="The released tables as Parquet in published/current, all or none.",
        owners=_format_owners(owner for model in project.released for owner in model.owners),
        kinds={"parquet"},
        code_version=hashlib.sha256(versions.encode()).hexdigest()[:16],
        freshness_policy=build_release_policy(project),
    )


def _define_asset(
    owner: Owner, key: str, checks: Sequence[dg.AssetCheckSpec], **described: Any
) -> dg.AssetsDefinition:
    resource_key = owner.names.qualify(RESOURCE_KEY)

    def build(context: dg.AssetExecutionContext) -> Iterator[Any]:
        warehouse: Warehouse = getattr(context.resources, resource_key)
        outcome = _build_or_retry(context, warehouse, key)
        check_results = _build_check_results(owner, outcome, [check.name for check in checks])
        if not outcome.status.is_good:
            yield from check_results
            _fail(context, warehouse, outcome)
        metadata = _build_metadata(context, warehouse, outcome)
        yield dg.MaterializeResult(metadata=metadata, check_results=check_results)

    asset: dg.AssetsDefinition = dg.asset(
        key=owner.names.to_asset_key(key),
        group_name=owner.names.qualify(key.partition(".")[0]),
        check_specs=checks,
        required_resource_keys={resource_key},
        output_required=False,
        op_tags={**owner.step_tags, "dagster/priority": str(_rank(owner, key))},
        **described,
    )(build)
    return asset


def _build_check_results(
    owner: Owner, outcome: Outcome, checks: Sequence[str]
) -> list[dg.AssetCheckResult]:
    key = owner.names.to_asset_key(outcome.table)
    table = owner.project.tables.get(outcome.table)
    if table and outcome.version and outcome.status.is_at_fault:
        # This check is about the published version, so a rejection need not leave it unevaluated.
        fresh = check_freshness(owner.project, table, outcome, outcome.at)
        outcome = replace(outcome, results=(*outcome.results, *fresh))
    offer = partial(find_remedy, owner.project, owner.names)
    return list(results.build_check_results(outcome, checks, key, offer))


def _build_metadata(
    context: dg.AssetExecutionContext, warehouse: Warehouse, outcome: Outcome
) -> dict[str, Any]:
    metadata, loaded = results.build_run_metadata(outcome), warehouse.site
    if table := loaded.project.tables.get(outcome.table):
        metadata["dagster/column_schema"] = specs.build_column_schema(table, dict(outcome.columns))
    key, run = loaded.names.to_asset_key(outcome.table), _get_pipeline(context, warehouse).run
    return metadata | explain_asset(context.instance, key, run, outcome)


def _fail(context: dg.AssetExecutionContext, warehouse: Warehouse, cause: Outcome) -> NoReturn:
    loaded, outcomes = warehouse.site, _get_pipeline(context, warehouse).outcomes
    for evaluation in mark_victims(context, loaded.project, loaded.names, outcomes):
        context.log_event(evaluation)
    raise dg.Failure(results.explain_failure(cause), allow_retries=False)


def _rank(owner: Owner, key: str) -> int:
    """Have Dagster take the steps in one known order, so that `plan` can take them in the same."""
    keys = list_steps(owner.project)
    return len(keys) - keys.index(key)


def _get_pipeline(context: dg.AssetExecutionContext, warehouse: Warehouse) -> Pipeline:
    try:
        return warehouse.get_pipeline(context.instance, context.run.run_id, context.log.info)
    except UsageError as refusal:
        raise dg.Failure(str(refusal), allow_retries=False) from None


def _build_or_retry(context: dg.AssetExecutionContext, warehouse: Warehouse, key: str) -> Outcome:
    loaded, pipeline = warehouse.site, _get_pipeline(context, warehouse)
    if loaded.on_progress:
        loaded.on_progress(key)
    pipeline.is_building = True  # A run that is stopped between two tables has not succeeded.
    with interrupt_when_ended(context.instance, context.run.run_id):
        outcome = pipeline.build(key)
    if error := pipeline.errors.get(key):  # DuckDB turns an interrupt into an error of its own.
        stop_if_ended(context.instance, context.run.run_id)
    if loaded.on_outcome:
        loaded.on_outcome(outcome, error)
    for notice in outcome.notices:
        context.log.warning(notice)
    can_help = error is not None and (not isinstance(error, AuditAssetsError) or error.retryable)
    # Someone who launched the run by hand is waiting, and would rather hear at once.
    is_unattended = any(tag in context.run.tags for tag in _UNATTENDED)
    retries = loaded.project.retries
    if (
        outcome.status is Status.BROKE
        and can_help
        and is_unattended
        and context.retry_number < retries
    ):
        context.log.warning(outcome.message)
        raise dg.RetryRequested(max_retries=retries, seconds_to_wait=_SECONDS_BEFORE_RETRY)
    return outcome
