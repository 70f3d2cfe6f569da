import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pandas as pd
import pytest

import audit_assets
from audit_assets_tests.release import shop


def at(workspace):
    return {"project_dir": workspace.project_dir, "data_dir": workspace.data.root}


@pytest.mark.parametrize("name", ["gold.takings", "gold/takings", "takings", "silver.sales"])
def test_read_gives_exact_values(good, name):
    frame = audit_assets.read(name, **at(good)).sort_values("sale_id")
    assert list(frame["total"]) == [Decimal("10.10"), Decimal(shop.LARGE)]
    assert frame["sold_at"].iloc[0].isoformat() == "2026-03-01T23:30:00-03:00"


DTYPES = {
    "7::tinyint": "Int8",
    "7::smallint": "Int16",
    "7::integer": "Int32",
    "9007199254740993": "Int64",
    "7::float": "float32",
    "7::double": "float64",
    **{f"0.25::decimal({n}, 2)": f"decimal128({n}, 2)[pyarrow]" for n in (2, 9, 18, 38)},
    "true": "boolean",
    "date '1500-01-01'": "date32[day][pyarrow]",
    "sold_at": "datetime64[us, America/Sao_Paulo]",
    "sold_at::timestamp": "datetime64[us]",
}


def test_each_column_gets_a_dtype_that_holds_its_values_and_its_nulls(workspace):
    shop.declare(workspace)
    columns = ", ".join(
        f"if(sale_id = 'a', {value}, null) as c{n}" for n, value in enumerate(DTYPES)
    )
    code = f"select sale_id, {columns} from {{{{ ref('sales') }}}}"
    workspace.write("models/gold/typed.sql", "{{ config(unique_key='sale_id') }}" + code)
    frame = audit_assets.read("typed", **at(shop.opened(workspace))).set_index("sale_id")
    assert list(map(str, frame.dtypes)) == list(DTYPES.values())
    assert frame.loc["a", "c3"] == 9007199254740993
    assert frame.drop("a").isna().all(axis=None)


def test_a_release_whose_file_was_replaced_is_not_read_until_a_run_restores_it(workspace):
    file = shop.opened(workspace).data.current_release / "takings/all.parquet"
    pd.read_parquet(file).head(1).to_parquet(file)
    with pytest.raises(audit_assets.UntrustedError, match="has changed since it was published"):
        audit_assets.read("takings", **at(workspace))
    with pytest.raises(audit_assets.BrokeError, match="writes the release again"):
        audit_assets.read("takings", allow_untrusted=True, **at(workspace))
    workspace.run().good()
    assert len(audit_assets.read("takings", **at(workspace))) == 2


def test_read_refuses_with_the_cause_and_the_way_to_read_anyway(blocked):
    with pytest.raises(audit_assets.UntrustedError, match="allow_untrusted=True") as raised:
        audit_assets.read("takings", **at(blocked))
    error = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(error, audit_assets.BlockedError)
    assert (error.table, error.trust.state) == ("gold.takings", "blocked")
    assert error.trust.causes == ("bronze.sales",)


def test_read_anyway_warns_at_the_caller(blocked):
    with pytest.warns(audit_assets.UntrustedWarning, match="bronze.sales is blocked") as caught:
        assert len(audit_assets.read("takings", allow_untrusted=True, **at(blocked))) == 2
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", ["gold.nope", "gold.takings where false", 'a"b', "", "gold."])
def test_a_name_is_only_ever_a_name(good, name):
    with pytest.raises(audit_assets.UsageError):
        audit_assets.read(name, **at(good))


def test_reading_beside_a_writer_in_the_same_process_leaves_it_its_lock(workspace):
    shop.opened(workspace)
    code = "import duckdb, sys; duckdb.connect(sys.argv[1])"
    with workspace.opened():
        assert len(audit_assets.read("gold.takings", **at(workspace))) == 2
        with pytest.raises(audit_assets.BrokeError, match="this process"):
            audit_assets.read("silver.sales", **at(workspace))
        other = subprocess.run(
            [sys.executable, "-c", code, workspace.data.warehouse], capture_output=True, text=True
        )
    assert "lock" in other.stderr


def test_status_tells_good_from_blocked(good, blocked):
    assert audit_assets.status(**at(good)).trusted
    found = audit_assets.status(**at(blocked))
    assert not found.trusted
    assert found.tables["bronze.shelves"].trusted


def test_each_step_imports_no_more_than_it_needs(good):
    code = """if True:
        import sys, audit_assets
        def loaded(): print(*sorted({"dagster", "duckdb", "pandas", "yaml"} & set(sys.modules)))
        loaded(); audit_assets.status(); loaded(); audit_assets.read("takings"); loaded()
    """
    result = subprocess.run(
        [sys.executable, "-c", code], env=good.environment(), capture_output=True, text=True
    )
    # The rules of the project's time zone come from DuckDB.
    steps = ["", "duckdb yaml", "duckdb pandas yaml"]
    assert result.stdout.splitlines() == steps, result.stderr


def test_every_public_name_exists():
    assert all(getattr(audit_assets, name) for name in audit_assets.__all__)
    assert not hasattr(audit_assets, "nope")


def test_threads_can_read_the_warehouse_at_once(good):
    with ThreadPoolExecutor(4) as pool:
        sizes = pool.map(lambda _: len(audit_assets.read("silver.sales", **at(good))), range(4))
    assert list(sizes) == [2] * 4
