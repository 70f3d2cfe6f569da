"""How DuckDB stores a table changes no answer."""

import pytest

from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)


def test_only_the_text_of_a_grain_is_left_uncompressed(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    land_sales(workspace, 1, *(sale(f"sale-{number:09}") for number in range(5_000)))
    workspace.run().good()
    for table in ("bronze.sales", "silver.latest_sales"):
        stored = dict(
            workspace.rows(
                f"select column_name, compression from pragma_storage_info('{table}') "
                "where segment_type = 'VARCHAR'"
            )
        )
        assert stored["sale_id"] == "Uncompressed" != stored["store"]


@pytest.mark.parametrize(
    ("value", "text"),
    [("store collate nocase", "place"), ("[store collate nocase]", "place[1]")],
)
def test_a_table_with_an_id_keeps_its_collations(workspace, value, text):
    declare_sales(workspace)
    code = f"select sale_id, {value} as place from {{{{ source('sales') }}}}"
    declare_model(workspace, "silver.places", code, unique_key="sale_id")
    land_sales(workspace, 1, sale("a", store="north"))
    workspace.run().good()
    assert workspace.rows(f"select {text} = 'NORTH' from silver.places") == [(True,)]
