"""The commands, with PostgreSQL as the target."""

import json

import pytest

from audit_assets.outcomes import Status
from audit_assets_tests.engines.shared_shop import ask, open_shop
from audit_assets_tests.sales import declare_latest_sales, declare_model, land_sales, sale

pytestmark = pytest.mark.engines("postgres")


def succeeding(workspace, *arguments):
    result = workspace.invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result


def test_the_demo_can_be_run_read_reported_drilled_and_cleared(workspace, postgres_server):
    counts = "select (select count(*) from silver.orders) as silver, count(*) as gold "
    counts += "from gold.fact_orders"
    results = [
        succeeding(workspace, *command)
        for command in (
            ["demo"],
            ["query", "--format", "json", counts],
            ["validate"],
            ["explain", "fact_orders"],
            ["status"],
            ["batches"],
            ["report"],
            ["drill", "--select", "bronze.orders", "--fault", "truncated"],
        )
    ]
    ((orders,),) = ask(workspace.target, "select count(*) from gold.fact_orders")
    assert json.loads(results[1].stdout) == [{"silver": orders, "gold": orders}]
    report = (workspace.data.root / "report.html").read_text()
    assert f"{orders:,}" in report
    assert postgres_server.password not in report + "".join(result.output for result in results)
    assert not workspace.data.warehouse.exists()

    succeeding(workspace, "demo", "--clear")
    left = "select tablename from pg_tables where tableowner = current_user"
    assert ask(workspace.target, left) == [("ledger",)]
    assert ask(workspace.target, "select * from audit.ledger") == []


def test_retract_takes_a_batch_out_of_every_table(workspace):
    open_shop(workspace)
    land_sales(workspace, 2, sale("c", 2, "500.00"))
    workspace.run().good()
    workspace.invoke("retract", "sales_2026-03-02.csv", "--reason", "A test sale.")
    assert ask(workspace.target, "select sum(total) from gold.stores") == [(20,)]


def test_names_in_any_case_and_of_63_bytes_are_kept_and_longer_ones_refused(workspace):
    open_shop(workspace)
    name = "Preço" + "x" * 57
    select = f'select store as "Store", total as "{name}" from {{{{ ref("stores") }}}} as stores'
    config = {"unique_key": "store", "materialized": "incremental"}
    declare_model(workspace, "gold.named", select, **config)
    workspace.run().good()
    land_sales(workspace, 2, sale("c", 2))
    assert list(workspace.run().good()["gold.named"].columns) == ["Store", name]
    assert ask(workspace.target, f'select sum("{name}") from gold.named') == [(30,)]

    declare_model(workspace, "gold.named", select.replace(name, f"{name}y"), **config)
    outcome = workspace.run()["gold.named"]
    assert (outcome.status, "has 64 bytes" in outcome.message) == (Status.BROKE, True)


def test_descriptions_become_comments_and_go_when_they_are_no_longer_asked_for(workspace):
    open_shop(workspace)
    columns = [{"name": "sale_id", "description": "It's 100% the id'; drop table x; --\\"}]
    comment = "select col_description('silver.latest_sales'::regclass, 1)"
    declare_latest_sales(workspace, columns=columns, persist_docs={"columns": True})
    workspace.run().good()
    assert ask(workspace.target, comment) == [(columns[0]["description"],)]
    declare_latest_sales(workspace)
    workspace.run(full_refresh=True).good()
    assert ask(workspace.target, comment) == [(None,)]


def test_a_table_that_someones_view_reads_is_not_dropped(workspace):
    open_shop(workspace)
    ask(workspace.target, "create view public.mine as select * from gold.stores")
    result = workspace.invoke("retract", "sales_2026-03-01.csv", "--reason", "All wrong.")
    assert (result.exit_code, "the view public.mine" in result.output) == (1, True)
    assert ask(workspace.target, "select count(*) from public.mine") == [(2,)]


def test_a_large_incremental_table_gets_an_index_on_its_key(workspace):
    open_shop(workspace)
    land_sales(workspace, 2, *(sale(f"n{i}", 2) for i in range(12_000)))
    workspace.run().good()
    land_sales(workspace, 3, sale("n1", 3, "20.00"))
    workspace.run().good()
    indexes = "select substring(indexdef from 'ON .*') from pg_indexes where indexname ~ '^audit_'"
    assert sorted(ask(workspace.target, indexes)) == [
        ("ON bronze.sales USING btree (_batch_id)",),
        ("ON silver.latest_sales USING hash (sale_id)",),
    ]
