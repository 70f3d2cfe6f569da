"""Lists the ways in which a dbt project can be green without checking, for any adapter."""

from collections.abc import Iterator

from audit_assets.project.dbt.lineage import find_bronze
from audit_assets.project.dbt.tables import NO_GRAIN
from audit_assets.project.model.dbt import list_dbt_models
from audit_assets.project.model.dbt_project import DbtNode, DbtSource, Manifest
from audit_assets.project.model.tables import Ages, Project


def list_gaps(project: Project) -> Iterator[str]:
    if (dbt := project.dbt) is None:
        return
    manifest = dbt.manifest
    bronze = [*(s.key for s in project.sources), *project.watched] if dbt.is_gated else []
    for source in manifest.sources:
        is_ours = find_bronze(source, bronze) and not (source.warn_after or source.error_after)
        if not is_ours and (gap := _describe_freshness_gap(source)):
            yield f"{source.file}: the source {source.title} {gap}."
    for test in manifest.tests:
        if test.only_warns:
            yield f"{test.file}: the test {test.name} has severity: warn, so it stops nothing."
        elif test.error_if:
            yield f"{test.file}: the test {test.name} fails only if its count is {test.error_if}."
    for name, file in manifest.disabled_tests.items():
        yield f"{file}: the test {name} is disabled."
    for node in _list_untested(manifest):
        yield f"{node.file}: {node.name} has no test on its data."


def list_notes(project: Project) -> Iterator[str]:
    """Say what the gate does with a model that its user may not expect."""
    if project.dbt and not project.dbt.is_gated:
        yield (
            f"Only a local DuckDB file can be built in private, and this is "
            f"{project.dbt.manifest.adapter}. Keep running dbt yourself. To watch a table that it "
            "builds on PostgreSQL or Trino, make that the target, and declare a source with "
            "from: {table: schema.name}. Elsewhere, pull it with from: {database: URL, table: ...}."
        )
    for model in list_dbt_models(project):
        if model.no_grain == NO_GRAIN:
            yield (
                f"{model.key} has no known grain, so repeated rows would go unseen. Test its key "
                "as unique and not_null, or set grain."
            )
        if isinstance(model.node, DbtNode) and model.node.materialized == "external":
            yield f"{model.key} is external. It is built as a table, and its file is not written."
        if model.reads_outside and not model.inputs and model.freshness.arrival != Ages():
            yield (
                f"{model.key} is as new as the last change of its rows. If they seldom change, "
                "give it a longer freshness, or freshness: {reason: ...}. If each build changes "
                "them, as current_timestamp does, only a freshness rule on its source can fail."
            )


def _describe_freshness_gap(source: DbtSource) -> str | None:
    if not (source.warn_after or source.error_after):
        return "has no freshness rule"
    if not source.loaded_at:
        return "has freshness limits, but no loaded_at_field to hold against them"
    return None if source.error_after else "has warn_after but no error_after, so it never fails"


def _list_untested(manifest: Manifest) -> list[DbtNode]:
    """A unit test reads no data, and a relationship says nothing of the parent's rows."""
    tested = {
        name
        for test in manifest.tests
        if test.kind != "unit"
        for name in ([test.attached_to] if test.attached_to else test.parents)
    }
    unchecked = (node for node in manifest.nodes if node.id not in tested)
    return [node for node in unchecked if node.materialized not in ("ephemeral", "seed")]
