"""Tells the assets that Dagster will skip after a failure which table is the cause.

Dagster shows every asset that a failed run did not materialize as failed, and every check without
a result as failed too. With a warning in each check of its victims, only the cause has a red one.
"""

from collections.abc import Iterator, Mapping

import dagster as dg

from audit_assets.checks.catalog import describe_checks
from audit_assets.defs.internals import fetch_check_target, fetch_planned_assets
from audit_assets.defs.names import Names
from audit_assets.monitoring.incidents import join_names
from audit_assets.monitoring.links import link_to_asset
from audit_assets.outcomes import RELEASE, Outcome, Status
from audit_assets.pipeline.runner import find_skipped, list_steps
from audit_assets.project.model.tables import Project

_VERBS = {Status.BLOCKED: "is blocked", Status.BROKE: "broke", Status.HELD: "is held"}


def mark_victims(
    context: dg.AssetExecutionContext,
    project: Project,
    names: Names,
    outcomes: Mapping[str, Outcome],
) -> Iterator[dg.AssetCheckEvaluation]:
    """Give a result for each check that this step's failure keeps from running."""
    planned, own = fetch_planned_assets(context.instance, context.run), context.assets_def.keys
    keys = {key: names.to_asset_key(key) for key in list_steps(project)}
    selected = [key for key, asset in keys.items() if asset in planned]
    failed = {key for key, outcome in outcomes.items() if not outcome.status.is_good}
    for victim, causes in find_skipped(project, selected, failed).items():
        if not any(keys[cause] in own for cause in causes):
            continue
        # Among dbt's tables, one is held for the sake of any other that fails.
        suspects = dict.fromkeys([*causes, *(key for key in outcomes if keys[key] in own)])
        roots = [outcomes[key] for key in suspects if outcomes[key].status.is_at_fault]
        roots = roots or [outcomes[key] for key in causes]
        why = join_names([f"{root.table} {_VERBS[root.status]}" for root in roots], 3)
        target = fetch_check_target(context.instance, keys[victim])
        for check in ["fresh"] if victim == RELEASE else describe_checks(project.tables[victim]):
            yield dg.AssetCheckEvaluation(
                asset_key=keys[victim],
                check_name=check,
                passed=False,
                severity=dg.AssetCheckSeverity.WARN,
                description=f"Not evaluated: {victim} was not built, because {why}.",
                metadata={
                    "verdict": "not evaluated",
                    "cause": f"{roots[0].table}: {roots[0].message}",
                    "see_the_cause": dg.MetadataValue.url(link_to_asset(keys[roots[0].table].path)),
                },
                target_materialization_data=target,
            )
