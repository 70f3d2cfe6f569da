"""A measure that reads `changes()` sees all that no passing audit has compared yet."""

import pytest

from audit_assets.errors import DeclarationError
from audit_assets_tests.sales import declare_model, declare_sales, land_sales, sale

ARRIVED = "{{ changes(source('sales')) }} as arrived"
IS_KEPT = "sale_id in (select sale_id from {{ this }} as kept)"
KEPT = {
    "here": f"(select count(*) from {ARRIVED} where {IS_KEPT})",
    "there": f"(select count(*) from {ARRIVED})",
}


def declare(workspace, *measures, rows=ARRIVED, **options):
    """A model that loses the southern store's sales."""
    declare_sales(workspace)
    test = {"name": "complete", "to": "source('sales')", **options}
    declare_model(
        workspace,
        "silver.kept",
        f"select sale_id, store from {rows} where store <> 'south'",
        tests=[{"reconciles": {**test, "measures": {"rows": measure}}} for measure in measures],
        materialized="incremental",
        unique_key="sale_id",
    )


def compared(outcomes):
    return [list(row.values()) for row in outcomes.result("silver.kept", "complete").sample]


@pytest.mark.contract
def test_a_patch_is_compared_with_every_load_that_it_consumed_and_no_older(workspace):
    declare(workspace, KEPT)
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    land_sales(workspace, 2, sale("b", store="south"))
    assert compared(workspace.run()) == [["rows", "0", "1"]]
    land_sales(workspace, 3, sale("c"))
    outcomes = workspace.run()
    assert (outcomes.failed["silver.kept"], compared(outcomes)) == ("blocked", [["rows", "1", "2"]])


@pytest.mark.parametrize("before", [(), ({"here": "1", "there": "1"},)], ids=["new", "changed"])
def test_a_new_or_changed_check_sees_the_old_rows_in_a_patch_too(workspace, before):
    declare(workspace, *before)
    land_sales(workspace, 1, sale("a"), sale("b", store="south"))
    workspace.run().good()
    declare(workspace, KEPT)
    land_sales(workspace, 2, sale("c"))
    assert compared(workspace.run()) == [["rows", "2", "3"]]


def test_a_warning_outlasts_a_clean_day(workspace):
    declare(workspace, KEPT, severity="warn", reason="The south is closed.")
    land_sales(workspace, 1, sale("a"), sale("b", store="south"))
    workspace.run().good()
    land_sales(workspace, 2, sale("c"))
    assert compared(workspace.run().good()) == [["rows", "2", "3"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": "{{ source('sales') }} as arrived"}, "does not read changes"),
        ({"where": f"exists (select 1 from {ARRIVED})"}, "belong in models"),
    ],
)
def test_changes_are_refused_where_they_would_mean_nothing(workspace, options, message):
    declare(workspace, KEPT, **options)
    with pytest.raises(DeclarationError, match=message):
        workspace.run()
