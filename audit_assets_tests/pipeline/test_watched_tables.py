"""Tables that others write in the target, audited in place."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from random import Random

import psycopg
import pytest

from audit_assets.engines.changes import Drop, Replace
from audit_assets.engines.opening import open_engine
from audit_assets.errors import DeclarationError
from audit_assets.outcomes import Status, Verdict
from audit_assets.pipeline.runner import open_pipeline
from audit_assets.project.model.invocation import Invocation

FILE = "models/bronze/orders.yml"
SOURCE = """
sources:
  - name: orders
    config:
      from: {table: erp.orders}
      loaded_at_field: created_at
    columns:
      - {name: order_id, data_type: integer, aliases: [id], data_tests: [unique, not_null]}
      - name: amount
        data_type: decimal(12,2)
        data_tests: [{accepted_range: {min_value: 0}}]
      - {name: created_at, data_type: timestamp}
"""
GOLD = """
{{ config(no_grain='one row', release=true) }}
select count(*) as orders, sum(amount) as revenue from {{ source('orders') }} as o
"""
START = datetime(2026, 2, 2, tzinfo=UTC)


class Application:
    """It writes erp.orders, and knows nothing of the audit."""

    def __init__(self, workspace):
        self.workspace, self.orders, self.day, self._random = workspace, [], 0, Random(3)

    def sell(self, days=1, orders=40, factor=1):
        for _ in range(days):
            for _ in range(orders):
                at = START + timedelta(days=self.day, minutes=self._random.randrange(480, 1200))
                amount = Decimal(f"{self._random.lognormvariate(4, 0.4):.2f}") * factor
                self.orders.append((len(self.orders) + 1, amount, at))
            self.day += 1
        self.workspace.now = START + timedelta(days=self.day, hours=6)
        self.write()

    def write(self, select="select * from t"):
        values = ", ".join(
            f"({n}, {amount}, timestamp '{at:%F %T}')" for n, amount, at in self.orders
        )
        with open_engine(self.workspace.data, self.workspace.project) as engine:
            local = engine.local_stage(becomes="erp.orders")
            engine.local.execute(
                f"create table {local} as with t as (select id, cast(a as decimal(14,4)) "
                f"as amount, created_at, 'x' as card "
                f"from (values {values}) as v (id, a, created_at)) {select}"
            )
            engine.publish([Replace("erp.orders", engine.adopt(local))], [])

    @property
    def totals(self):
        return [(len(self.orders), sum(amount for _, amount, _ in self.orders))]


@pytest.fixture
def erp(workspace):
    workspace.write(FILE, SOURCE)
    workspace.write("models/gold/sales.sql", GOLD)
    application = Application(workspace)
    application.sell(days=21)
    return application


@pytest.mark.contract
def test_it_is_audited_where_it_is_and_models_follow_its_changes(workspace, erp):
    workspace.run().good()
    assert workspace.released("from gold.sales") == erp.totals
    again = workspace.run().good()
    assert {outcome.status for outcome in again.values()} == {Status.UNCHANGED}
    assert again["gold.sales"].message == "nothing new"

    erp.write("select * replace (amount + cast(id = 1 as integer) as amount) from t")
    workspace.run().good()
    assert workspace.released("select revenue from gold.sales") == [(erp.totals[0][1] + 1,)]
    with open_engine(workspace.data, workspace.project) as engine:
        assert engine.kind("bronze.orders") is None
    assert not list(workspace.data.landing.rglob("*.*"))
    assert "Others wrote to bronze.orders" in workspace.invoke("diff").output


@pytest.mark.parametrize(
    ("select", "told"),
    [
        ("select * from t where id % 50 = 0", "rows are gone from erp.orders"),
        ("select * replace (amount * 100 as amount) from t", "scale"),
        ("select * from t union all select * from t where id = 5", "1 repeated key"),
        ("select * replace (if(id = 5, -1, amount) as amount) from t", "amount is at least 0"),
        ("select * exclude (amount) from t", 'It has no column "amount"'),
        ("select * replace (cast(amount as varchar) as amount) from t", "amount is VARCHAR"),
        ("select * replace (amount + 0.001 as amount) from t", "cannot hold 840 of its values"),
        ("select * replace (amount * 1e12 as amount) from t", "cannot hold all of its values"),
        ("select * from t where false", "The table would be empty"),
    ],
)
def test_a_fault_holds_what_is_built_on_it_until_it_is_mended(workspace, erp, select, told):
    workspace.run().good()
    erp.write(select)
    outcomes = workspace.run()
    assert outcomes.failed == {"bronze.orders": "blocked"}
    blocking = [f"{r.rule} {r.message}" for r in outcomes["bronze.orders"].results if r.blocks]
    assert told in " ".join(blocking)
    assert workspace.run("gold.sales").failed == {"gold.sales": "held"}
    assert workspace.released("from gold.sales") == erp.totals

    erp.sell()
    workspace.run().good()
    assert workspace.released("from gold.sales") == erp.totals


@pytest.mark.contract("postgres")
@pytest.mark.parametrize("day", [{"orders": 3}, {"factor": 100}])
def test_the_days_that_it_already_has_are_the_baseline_of_the_next(workspace, erp, day):
    workspace.run().good()
    erp.sell(**day)
    assert workspace.run().failed == {"bronze.orders": "blocked"}
    assert workspace.invoke("accept", "bronze.orders", "--reason", "It is real").exit_code == 0
    workspace.run().good()
    assert workspace.released("from gold.sales") == erp.totals


def test_a_table_with_no_time_is_compared_as_a_whole(workspace, erp):
    workspace.edit(FILE, "loaded_at_field: created_at", "event_time: []")
    for _ in range(10):
        erp.sell(orders=5)
        workspace.run().good()
    workspace.now += timedelta(days=2)  # Days on which it did not change are not missing.
    erp.sell(days=3, orders=2)
    workspace.run().good()
    erp.write("select * replace (amount * 100 as amount) from t")
    assert "scale" in workspace.run()["bronze.orders"].message


def test_a_table_that_nobody_writes_to_grows_stale(workspace, erp):
    workspace.edit(FILE, "loaded_at_field: created_at", "event_time: [created_at]")
    assert workspace.run().result("bronze.orders", "fresh_arrival").verdict is Verdict.PASSED
    workspace.now += timedelta(hours=51)
    erp.write()
    workspace.edit(FILE, "decimal(12,2)", "decimal(13,2)")
    assert workspace.run().result("bronze.orders", "fresh_arrival").verdict is Verdict.FAILED


@pytest.mark.contract("postgres")
def test_a_model_alone_is_not_built_on_rows_that_no_audit_has_seen(workspace, erp):
    workspace.run().good()
    workspace.run("gold.sales", full_refresh=True).good()
    erp.write("select * replace (-amount as amount) from t")
    held = workspace.run("gold.sales", full_refresh=True)["gold.sales"]
    assert (held.status, "has changed since it was audited" in held.message) == (Status.HELD, True)


@pytest.mark.engines("postgres", "trino")
def test_what_is_written_during_a_run_reaches_no_model(workspace, erp, engine_name):
    invocation = Invocation(workspace.now.date())
    with open_pipeline(
        workspace.project, workspace.data, invocation, "1", clock=workspace.clock
    ) as run:
        assert run.build("bronze.orders").status is Status.PUBLISHED
        if engine_name == "postgres":
            import psycopg

            with psycopg.connect(workspace.target, options="-c lock_timeout=5s") as other:
                other.execute("truncate erp.orders")
        else:
            engine = run.run.engine
            engine._client.execute(f'delete from "{engine._address.place("erp.orders")[0]}".orders')
        assert run.build("gold.sales").status is Status.PUBLISHED
    assert workspace.rows("select * from gold.sales") == erp.totals
    assert workspace.run().failed == {"bronze.orders": "blocked"}


def test_a_project_of_watched_tables_alone_is_a_monitor(workspace):
    workspace.write(FILE, SOURCE.replace("loaded_at_field: created_at", "tags: [erp]"))
    erp = Application(workspace)
    erp.sell(days=3)
    workspace.now = None
    assert "is valid: 1 source, 0 models" in workspace.invoke("validate").output
    assert workspace.command("run").returncode == 0
    assert workspace.invoke("status").exit_code == 0
    count = ("query", "select count(*) as n from bronze.orders")
    assert "120" in workspace.invoke(*count).output
    for command in (["report"], ["explain", "orders"], ["plan"]):
        assert workspace.invoke(*command).exit_code == 0

    erp.write("select * from t where id < 5")
    refused = workspace.invoke(*count)
    assert (refused.exit_code, "written to since it was audited" in refused.output) == (1, True)
    assert workspace.invoke("plan").exit_code == 1
    assert workspace.command("run").returncode == 1
    assert not json.loads(workspace.invoke("status", "--json").stdout)["trusted"]


@pytest.mark.contract("postgres")
def test_a_query_reads_it_beside_the_warehouses_own_tables(workspace, erp):
    workspace.edit(FILE, "loaded_at_field: created_at", "tags: [erp]")
    workspace.write(
        "models/silver/ids.sql",
        "{{ config(grain='order_id') }} select order_id from {{ source('orders') }} as o",
    )
    workspace.now = None
    workspace.run().good()
    for tables in ("silver.ids join bronze.orders", "bronze.orders join silver.ids"):
        assert (
            "840"
            in workspace.invoke("query", f"select count(*) from {tables} using (order_id)").output
        )


def test_a_missing_table_blocks_unless_it_is_optional(workspace, erp):
    with open_engine(workspace.data, workspace.project) as engine:
        engine.publish([Drop("erp.orders")], [])
    assert "The target has no table erp.orders" in workspace.run()["bronze.orders"].message
    workspace.edit(FILE, "config:", "config:\n      optional: true")
    assert workspace.run()["bronze.orders"].status is Status.NOT_CONNECTED
    erp.write()
    assert workspace.run().good()["bronze.orders"].rows == 840
    with open_engine(workspace.data, workspace.project) as engine:
        engine.publish([Drop("erp.orders")], [])
    assert "The target has no table erp.orders" in workspace.run()["bronze.orders"].message


@pytest.mark.contract
def test_a_time_without_a_zone_is_read_in_the_declared_one(workspace, erp):
    workspace.edit(FILE, "config:", "config:\n      format: {timezone: America/Sao_Paulo}")
    newest = max(at for _, _, at in erp.orders) + timedelta(hours=3)
    assert workspace.run("bronze.orders").good()["bronze.orders"].newest_event == newest


def test_new_rows_are_not_taken_for_the_effect_of_an_edit(workspace, erp):
    workspace.run().good()
    workspace.edit("models/gold/sales.sql", "sum(amount)", "sum(amount) * 2")
    assert workspace.run().result("gold.sales", "restatement").verdict is Verdict.WARNED
    erp.sell()
    workspace.edit("models/gold/sales.sql", "* 2", "* 2 + 0")
    assert (
        "earlier rows of erp.orders" in workspace.run().result("gold.sales", "restatement").message
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "told"),
    [
        (FILE, "erp.orders", "orders", "Write the table as schema.name"),
        (FILE, "erp.orders", "gold.sales", "This project writes gold.sales itself"),
        (FILE, "[unique, not_null]", "[]", "has no grain"),
        (FILE, "config:", "config:\n      grain: nope", 'declares no column "nope"'),
        (FILE, "config:", "config:\n      extract: snapshot", "extract would do nothing"),
        (FILE, "config:", "config:\n      format: {decimal: ','}", "timezone is all"),
        (FILE, "from: {table: erp.orders}", "grain: order_id", "grain is for a source with from"),
        ("models/gold/sales.sql", "release=true", "materialized='view'", "before it is audited"),
        (
            FILE,
            "loaded_at_field: created_at\n    columns:",
            "tags: []\n    columns:\n      - {name: _synced_at, data_type: timestamp}",
            "which of _synced_at, created_at gives a row its day",
        ),
    ],
)
def test_a_declaration_that_would_leave_a_gap_is_refused(workspace, file, old, new, told):
    workspace.write(FILE, SOURCE)
    workspace.write("models/gold/sales.sql", GOLD)
    workspace.edit(file, old, new)
    with pytest.raises(DeclarationError, match=told):
        _ = workspace.project


@pytest.mark.parametrize(
    ("name", "code", "told"),
    [
        ("a.sql", "select * from crm.people", "gold.a reads crm.people, which is not watched"),
        ("a.sql", "select * from read_csv('x.csv')", "gold.a reads read_csv()"),
        ("a.sql", "pivot crm.people on state", "gold.a reads crm.people"),
        ("a.sql", "select * from erp.orders", "Write {{ source('orders') }}"),
        ("a.sql", "with x as (from {{ source('orders') }}) from x, range(3)", None),
        (
            "a.py",
            "import psycopg\ndef model(dbt, session): return dbt.source('orders')",
            "imports psycopg",
        ),
        ("a.py", "def model(dbt, session): return fetch()", "reads no table of the project"),
        ("a.py", "def model(dbt, session): return dbt.source('orders')", None),
    ],
)
def test_validate_warns_of_a_model_that_reads_what_is_not_watched(workspace, name, code, told):
    workspace.write(FILE, SOURCE)
    workspace.write(f"models/gold/{name}", code)
    workspace.write("models/gold/a.yml", "models: [{name: a, config: {no_grain: a test}}]")
    result = workspace.invoke("validate")
    assert result.exit_code == 0, result.output
    assert told in result.output if told else "nothing watches" not in result.output


@pytest.mark.engines("postgres")
def test_an_amount_that_is_not_a_number_blocks(workspace, erp):
    erp.write("select id, cast(amount as decimal(12,2)) as amount, created_at from t")
    workspace.run().good()
    with psycopg.connect(workspace.target, autocommit=True) as database:
        database.execute("update erp.orders set amount = 'NaN' where id = 1")
    assert "cannot hold 1 of its values" in workspace.run()["bronze.orders"].message
