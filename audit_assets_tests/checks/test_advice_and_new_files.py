"""A rule's own `advice`, and SQL checks that leave loaded files alone."""

import pytest

from audit_assets.errors import UsageError
from audit_assets_tests.sales import declare_latest_sales, declare_sales, land_sales, sale

SALES = "bronze.sales"
CHECK = """
{{ config(table='%s', new_files_only=true) }}
select sale_id from {{ this }} as sales where total > 50
"""


def known_stores(advice):
    test = {"name": "known", "column_name": "store", "values": ["north"], "advice": advice}
    return [{"accepted_values": test}]


def test_advice_gets_the_offending_values_as_text_with_the_commonest_first(workspace):
    declare_sales(workspace, known_stores("Open {{ values | join(' and ') }}."))
    stores = ["north", "east", "{{ 1 }}", "{{ 1 }}", ""]
    land_sales(workspace, 1, *(sale(n, store=store) for n, store in enumerate(stores)))
    advice = workspace.run().result(SALES, "known").advice
    assert advice == "The rows are in sales_2026-03-01.csv. Open {{ 1 }} and east."


def test_a_mistake_in_advice_is_named_before_its_rule_ever_fails(workspace):
    declare_sales(workspace, known_stores("Open {{ valeus }}."))
    with pytest.raises(UsageError, match='"valeus" is not defined'):
        workspace.run()


@pytest.mark.parametrize("extract", ["changes", "snapshot"])
def test_a_check_for_new_files_passes_old_rows_and_blocks_new_ones(workspace, extract):
    declare_sales(workspace, extract=extract)
    land_sales(workspace, 1, sale("old", total=99))
    workspace.run().good()
    workspace.write("checks/is_modest.sql", CHECK % SALES)
    workspace.run().good()
    land_sales(workspace, 2, sale("new", total=99), sale("small"))
    for _ in range(2):
        result = workspace.run().result(SALES, "is_modest")
        assert (result.blocks, result.sample) == (True, ({"sale_id": "new"},))


def test_a_model_has_no_new_files(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    workspace.write("checks/is_modest.sql", CHECK % "latest_sales")
    with pytest.raises(UsageError, match="new_files_only is for a check on a source"):
        workspace.run()
