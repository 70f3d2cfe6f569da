"""A first pull gives the checks on history their baseline, by the cursor's days."""

import pytest

from audit_assets.drill.results import Fault, Result
from audit_assets.drill.runner import run_drill
from audit_assets.outcomes import Status
from audit_assets_tests.ingest.extractors.erp import list_landed, read_silver, run_after

KEY = "bronze.orders"
DAY_30 = "updated_at >= '2026-03-04'"
pytestmark = pytest.mark.slow


@pytest.fixture
def shop(erp, workspace):
    for day in range(30):
        erp.sell(day, 100)
    run_after(workspace, 29).good()
    return erp


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        (f"delete from orders where {DAY_30} and order_id > 'o003010'", "volume"),
        (f"update orders set amount = amount * 100 where {DAY_30}", "scale"),
        (f"update orders set status = null where {DAY_30}", "null_rate"),
        (f"update orders set amount = amount * 100 where not {DAY_30}", "scale"),
        (f"update orders set amount = null where not {DAY_30}", "null_rate"),
    ],
)
def test_the_second_pull_is_judged(shop, workspace, fault, rule):
    shop.sell(30, 100)
    shop.execute(fault)
    outcome = run_after(workspace, 30)[KEY]
    assert outcome.status is Status.BLOCKED
    assert outcome.message.startswith(rule)


def test_a_day_that_is_still_filling_is_judged_by_what_it_has(shop, workspace):
    assert len(list_landed(workspace)) == 30
    for hour in (9, 13, 17):
        shop.sell(30, 8 if hour == 9 else 46, hours=(hour - 1, hour))
        run_after(workspace, 29, hour=hour).good()
    shop.sell(30, 12, hours=(17, 18))
    shop.execute("update orders set amount = amount * 100 where updated_at > '2026-03-04 17'")
    assert run_after(workspace, 29, hour=18)[KEY].message.startswith("scale")
    shop.execute("update orders set amount = round(amount / 100, 2) where amount > 1000")
    run_after(workspace, 29, hour=19).good()
    assert read_silver(workspace) == shop.read_orders()


def test_a_day_that_stopped_early_warns_when_the_next_begins(shop, workspace):
    shop.sell(30, 5, hours=(8, 9))
    run_after(workspace, 29, hour=10).good()
    shop.sell(31, 5, hours=(8, 9))
    results = run_after(workspace, 30, hour=10).good()[KEY].results
    assert [(r.rule, r.subject) for r in results if r.verdict.is_warning] == [
        ("volume", "2026-03-04")
    ]


def test_the_drill_replays_a_pulled_day_and_reaches_no_origin(shop, workspace, monkeypatch):
    monkeypatch.delenv("ERP_URL")
    faults = [Fault.TRUNCATED, Fault.SCALED]
    drill = run_drill(workspace.project, workspace.data, workspace.now, tables=[KEY], faults=faults)
    assert [trial.result for trial in drill.trials] == [Result.CAUGHT] * 2
