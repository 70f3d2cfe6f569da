"""How DuckDB stores a table changes no answer."""

import pytest

from audit_assets.engines.duckdb import upkeep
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


@pytest.mark.parametrize(("cache_bytes", "is_reached"), [(1, False), (2**21, True)])
def test_shrinking_the_cache_loses_no_row_and_leaves_the_memory_limit_as_declared(
    workspace, monkeypatch, cache_bytes, is_reached
):
    monkeypatch.setattr(upkeep, "_CACHE_BYTES", cache_bytes)
    declare_sales(workspace)
    workspace.edit("audit_project.yml", "name: shop", "name: shop\nmemory_limit: 1GiB")
    texts = "select md5(cast(n as varchar)) as text from range(300000) as numbers (n)"
    with workspace.opened() as run:
        engine = run.engine
        scratch = engine.stage("select 1 as kept")
        staged = engine.stage(texts, becomes="silver.texts")
        cached = engine.value("select sum(memory_usage_bytes) from duckdb_memory()")
        assert (cached < 2 * cache_bytes) == is_reached
        assert engine.value("select current_setting('memory_limit')") == "1.0 GiB"
        assert engine.rows(f"from {scratch}") == [(1,)]
        assert engine.rows(f"from {staged} order by 1") == engine.rows(f"{texts} order by 1")
