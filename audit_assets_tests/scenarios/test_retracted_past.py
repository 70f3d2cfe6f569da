"""A retraction reaches a model that keeps its own past, which no build can rid of the rows."""

from pathlib import Path

import pytest

from audit_assets.checks.catalog import describe_checks
from audit_assets.monitoring.trust import assess_trust
from audit_assets.pipeline import recovery
from audit_assets_tests.drill.shop import TODAY, ago, blocking, land, run_on
from audit_assets_tests.sales import declare_model

pytest_plugins = ["audit_assets_tests.drill.fixtures"]
HISTORY = Path(__file__).parents[2] / "docs/examples/history.py"
KEPT = "gold.kept"
SELECT = "select sale_id, total from {{ ref('sales') }}"
KINDS = {
    "custom": {
        "materialized": "history",
        "history_key": "sale_id",
        "grain": ["sale_id", "valid_from"],
    },
    "incremental": {"materialized": "incremental", "unique_key": "sale_id", "full_refresh": False},
}


def keep(shop, **config):
    shop.write("materializations/history.py", HISTORY.read_text())
    declare_model(shop, KEPT, SELECT, release=True, **config)
    run_on(shop, ago(1)).good()


def retract(shop, day):
    with shop.opened() as run:
        return recovery.retract(run, [f"sales_{day}.csv"], "It was wrong")


def rows_of(shop, day):
    return shop.value(f"select count(*) from {KEPT} where sale_id like '{day:%m%d}-%'")


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_untrusted_until_a_person_accepts_each_retraction(shop, kind):
    keep(shop, **KINDS[kind])
    assert retract(shop, ago(2)).unrebuilt == (KEPT,)
    for _ in range(2):
        outcomes = run_on(shop, TODAY)
        assert blocking(outcomes, KEPT) == {"retracted_rows"}
    assert outcomes.result(KEPT, "retracted_rows").check in describe_checks(
        shop.project.tables[KEPT]
    )
    assert f"sales_{ago(2)}.csv" in outcomes[KEPT].message
    assert assess_trust(shop.project, shop.data, shop.now).tables[KEPT].state == "blocked"

    assert shop.invoke("accept", KEPT, "--reason", "Only a log").exit_code == 0
    land(shop, TODAY)
    run_on(shop, TODAY).good()
    assert assess_trust(shop.project, shop.data, shop.now).trusted
    assert (rows_of(shop, ago(2)), rows_of(shop, TODAY)) == (60, 60)
    retract(shop, ago(3))
    assert blocking(run_on(shop, TODAY), KEPT) == {"retracted_rows"}


def test_a_full_refresh_clears_it_only_from_inputs_that_are_rid_of_the_rows(shop):
    keep(shop, **KINDS["custom"])
    retract(shop, ago(2))
    assert blocking(shop.run(KEPT, as_of=TODAY, full_refresh=True), KEPT) == {"retracted_rows"}
    shop.run(as_of=TODAY, full_refresh=True).good()
    run_on(shop, TODAY).good()
    assert (rows_of(shop, ago(2)), rows_of(shop, ago(3))) == (0, 60)


def test_a_batch_that_it_never_read_does_not_block_it(shop):
    keep(shop, **KINDS["custom"])
    land(shop, TODAY)
    shop.now += TODAY - ago(1)
    shop.run("bronze.sales", "silver.sales").good()
    assert retract(shop, TODAY).unrebuilt == ()
    run_on(shop, TODAY).good()
    assert rows_of(shop, TODAY) == 0


def test_a_materialization_that_ignores_its_table_is_simply_rebuilt(shop):
    shop.write("materializations/plain.py", "def build(context):\n    return f'from {context.sql}'")
    keep(shop, materialized="plain", unique_key="sale_id")
    assert retract(shop, ago(2)).unrebuilt == ()
    run_on(shop, ago(1)).good()
    assert rows_of(shop, ago(2)) == 0
