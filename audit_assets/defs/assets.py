"""One asset for each declared table, and one for the release.

Each is a plain asset with check specs, so that its checks run before anything is published. A
separate asset check would run after, and a multi-asset can be green with a check never run.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import dagster as dg

from audit_assets.defs import results, specs
from audit_assets.defs.policies import freshness_policy, release_policy
from audit_assets.defs.warehouse import RESOURCE_KEY, Warehouse
from audit_assets.errors import AuditAssetsError, UsageError
from audit_assets.outcomes import RELEASE, Outcome, Status
from audit_assets.project.model.tables import Model, Project, Source

_SECONDS_BEFORE_RETRY = 20
_UNATTENDED = ("dagster/schedule_name", "dagster/sensor_name")


def build_assets(project: Project) -> list[dg.AssetsDefinition]:
    assets = [_table_asset(project, table) for table in project.tables.values()]
    return [*assets, _release_asset(project)] if project.released else assets


def _table_asset(project: Project, table: Source | Model) -> dg.AssetsDefinition:
    return _asset(
        table.key,
        specs.check_specs(table),
        deps=[specs.asset_key(key) for key in table.upstream],
        description=specs.description(table),
        metadata=specs.definition_metadata(table),
        owners=_owners(table.owners),
        tags={_label(tag): "" for tag in table.tags},
        kinds={project.target.type, table.language if isinstance(table, Model) else "file"},
        code_version=table.code_version or None,
        freshness_policy=freshness_policy(project, table),
    )


def _owners(owners: Iterable[str]) -> list[str]:
    named = (o if "@" in o else f"team:{_label(o.removeprefix('team:'))}" for o in owners)
    return list(dict.fromkeys(named))


def _label(text: str) -> str:
    """Dagster allows few characters in tags and team names."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", text)[:63]


def _release_asset(project: Project) -> dg.AssetsDefinition:
    protects = "Dashboards do not show old data as new: the release is within its valid_until."
    versions = " ".join(f"{model.key} {model.code_version}" for model in project.released)
    return _asset(
        RELEASE,
        [dg.AssetCheckSpec("fresh", asset=specs.asset_key(RELEASE), description=protects)],
        deps=[specs.asset_key(model.key) for model in project.released],
        description="The released tables as Parquet in `published/current`, all or none.",
        owners=_owners(owner for model in project.released for owner in model.owners),
        kinds={"parquet"},
        code_version=hashlib.sha256(versions.encode()).hexdigest()[:16],
        freshness_policy=release_policy(project),
    )


def _asset(key: str, checks: Sequence[dg.AssetCheckSpec], **described: Any) -> dg.AssetsDefinition:
    def build(context: dg.AssetExecutionContext) -> Iterator[Any]:
        warehouse: Warehouse = getattr(context.resources, RESOURCE_KEY)
        outcome = _build(context, warehouse, key)
        verdicts = list(results.check_results(outcome, [check.name for check in checks]))
        if not outcome.status.is_good:
            yield from verdicts
            raise dg.Failure(results.explanation(outcome), allow_retries=False)
        metadata = results.run_metadata(outcome)
        if table := warehouse.site.project.tables.get(key):
            metadata["dagster/column_schema"] = specs.column_schema(table, dict(outcome.columns))
        yield dg.MaterializeResult(metadata=metadata, check_results=verdicts)  # type: ignore[arg-type]

    asset: dg.AssetsDefinition = dg.asset(
        key=specs.asset_key(key),
        group_name=key.partition(".")[0],
        check_specs=checks,
        required_resource_keys={RESOURCE_KEY},
        output_required=False,
        **described,
    )(build)
    return asset


def _build(context: dg.AssetExecutionContext, warehouse: Warehouse, key: str) -> Outcome:
    site = warehouse.site
    try:
        pipeline = warehouse.pipeline(context.run.run_id, context.log.info)
    except UsageError as refusal:
        raise dg.Failure(str(refusal), allow_retries=False) from None
    if site.on_progress:
        site.on_progress(key)
    outcome = pipeline.build(key)
    error = pipeline.errors.get(key)
    if site.on_outcome:
        site.on_outcome(outcome, error)
    for notice in outcome.notices:
        context.log.warning(notice)
    can_help = error is not None and (not isinstance(error, AuditAssetsError) or error.retryable)
    # Someone who launched the run by hand is waiting, and would rather hear at once.
    is_unattended = any(tag in context.run.tags for tag in _UNATTENDED)
    retries = site.project.retries
    if (
        outcome.status is Status.BROKE
        and can_help
        and is_unattended
        and context.retry_number < retries
    ):
        context.log.warning(outcome.message)
        raise dg.RetryRequested(max_retries=retries, seconds_to_wait=_SECONDS_BEFORE_RETRY)
    return outcome
