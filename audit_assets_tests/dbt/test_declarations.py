"""How a dbt project is seen and configured. These use the stored summary, and start no dbt."""

import dagster as dg
import pytest

import audit_assets
from audit_assets.errors import DeclarationError

pytestmark = pytest.mark.dbt


def configure(workspace, text):
    workspace.edit("audit_project.yml", "\nmodels:\n", f"\nmodels:\n  {text}\n")


def test_validate_lists_each_way_to_be_green_without_checking(guarded):
    listed = guarded.invoke("validate")
    assert listed.exit_code == 0
    for expected in (
        "the source erp.couriers has no freshness rule",
        "the source erp.returns has freshness limits, but no loaded_at_field",
        "the test status_is_usual has severity: warn",
        "the test not_null_stg_customers_name is disabled",
        "fees.sql: fees has no test",
        "dbt.stg_orders has no known grain",
        "dbt.fees is external",
    ):
        assert expected in listed.stdout
    for sound in ("erp.customers", "bronze.orders", " orders has no test", "dbt.orders has no"):
        assert sound not in listed.stdout


def test_grains_come_from_tests_unique_keys_and_snapshots(guarded):
    tables = guarded.project.tables
    grains = [tables[f"dbt.{n}"].grain for n in ("orders", "builds", "customer_history", "fees")]
    assert grains == [("order_id",), ("model",), ("dbt_scd_id",), ()]


def test_config_applies_by_path_and_meta_wins(guarded):
    configure(
        guarded, "dbt: {marts: {+never_shrinks: false, +tags: [bi], fees: {+grain: courier}}}"
    )
    tables = guarded.project.tables
    assert tables["dbt.fees"].grain == ("courier",)
    assert (tables["dbt.sales"].never_shrinks, tables["dbt.orders"].never_shrinks) == (True, False)
    assert (tables["dbt.orders"].tags, tables["dbt.stg_orders"].tags) == (("bi",), ())
    released = {model.name for model in guarded.project.released}
    assert released == {"orders", "sales", "fees", "customer_history", "total"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dbt: {mart: {+release: true}}", 'Did you mean "marts"'),
        ("dbt: {marts: {fees: {+materialized: view}}}", "materialized would do nothing here"),
        ("dbt: {marts: {fees: {+history: true}}}", "needs day_column"),
        ("dbt: {marts: {+freshness: null}}", "has no freshness rule"),
    ],
)
def test_a_mistake_in_the_config_of_a_dbt_model_is_refused(guarded, text, expected):
    configure(guarded, text)
    with pytest.raises(DeclarationError, match=expected):
        guarded.project  # noqa: B018


def test_each_model_is_an_asset_with_lineage_description_and_checks(guarded):
    definitions = audit_assets.build_definitions(guarded.project_dir, guarded.data.root, prefix="a")
    graph = definitions.resolve_asset_graph()

    def get(name):
        return graph.get(dg.AssetKey(["a", *name.split(".")]))

    def list_parents(name):
        return {".".join(key.path[1:]) for key in get(name).parent_keys}

    assert list_parents("dbt.sales") == {"dbt.orders", "dbt.stg_customers", "dbt.regions"}
    assert list_parents("dbt.stg_orders") == {"bronze.orders"}
    assert list_parents("gold.total") == {"dbt.sales"}
    assert get("dbt.orders").description.startswith("One row for each order.")
    checks = {key.name for key in get("dbt.sales").check_keys}
    assert {"unique_sales_region", "every_order_is_sold", "not_null_with_region_region"} < checks


def test_explain_and_the_report_show_dbt_tables(guarded):
    assert "is_incremental()" in guarded.invoke("explain", "dbt.orders").stdout
    assert guarded.invoke("report", "--output", guarded.root / "report.html").exit_code == 0
    assert "amount_is_not_negative" in (guarded.root / "report.html").read_text()
