"""A waiver lets a check fail in plain sight, for a while."""

import pytest

from audit_assets.errors import DeclarationError
from audit_assets.monitoring.trust import assess_trust
from audit_assets.outcomes import Verdict
from audit_assets_tests.drill.shop import (
    GOLD,
    GOLD_YML,
    HEADER,
    SOURCE,
    TODAY,
    ago,
    blocking,
    land,
    run_on,
    sales,
)

pytest_plugins = ["audit_assets_tests.drill.fixtures"]
WAIVER = f"{{reason: The till is being replaced, owner: Ana, until: {TODAY}}}"
TERMS = f"Waived by Ana until {TODAY}: The till is being replaced"
RULE = "reconciles_silver_sales"


def test_a_waived_check_is_shown_on_every_run_and_blocks_again_after_its_last_day(shop):
    shop.edit(GOLD_YML, "{to:", f"{{waiver: {WAIVER}, to:")
    shop.edit(GOLD, "count(*)", "count(*) + 1")
    for day in (ago(1), TODAY):
        result = run_on(shop, day).good().result("gold.per_day", RULE)
        assert (result.verdict, TERMS in result.message) == (Verdict.WAIVED, True)
    seen = assess_trust(shop.project, shop.data, shop.now)
    assert seen.trusted
    assert any(f"ends on {TODAY}" in alert.what for alert in seen.alerts)

    outcomes = run_on(shop, ago(-1))
    assert blocking(outcomes, "gold.per_day") == {RULE}
    assert f"The waiver of Ana ended on {TODAY}" in outcomes["gold.per_day"].message
    assert assess_trust(shop.project, shop.data, shop.now).tables["gold.per_day"].state == "blocked"


def test_an_earlier_as_of_does_not_revive_a_waiver(shop):
    shop.edit(GOLD_YML, "{to:", f"{{waiver: {WAIVER}, to:")
    shop.edit(GOLD, "count(*)", "count(*) + 1")
    run_on(shop, ago(-1))
    assert shop.run(as_of=ago(5)).failed == {"gold.per_day": "blocked"}


def test_the_checks_on_history_can_be_waived_for_a_while(shop):
    shop.edit(SOURCE, "config:\n", f"config:\n      history: {{waiver: {WAIVER}}}\n")
    assert any(TERMS in r.message for r in run_on(shop, ago(1)).good()["bronze.sales"].results)
    land(shop, TODAY, rows=4)
    assert run_on(shop, TODAY).good().result("bronze.sales", "volume").verdict is Verdict.WAIVED
    land(shop, ago(-1), rows=4)
    assert "volume" in blocking(run_on(shop, ago(-1)), "bronze.sales")


def test_a_waiver_of_history_does_not_let_in_a_time_in_the_future(shop):
    shop.edit(SOURCE, "config:\n", f"config:\n      history: {{waiver: {WAIVER}}}\n")
    shop.land(f"sales/{TODAY}.csv", HEADER, *sales(TODAY, 3), "x;26/03/2031 10:00;20,00;loja a")
    outcomes = run_on(shop, TODAY)
    assert blocking(outcomes, "bronze.sales") == {"future:sold_at"}
    assert "Waived" not in outcomes["bronze.sales"].message
    assert outcomes.result("bronze.sales", "volume").verdict is Verdict.WAIVED


def test_a_warning_that_lasts_14_days_is_alerted_as_ignored(shop):
    shop.edit(GOLD_YML, "{to:", "{severity: warn, reason: Unsure, to:")
    shop.edit(GOLD, "count(*)", "count(*) + 1")
    ignored = []
    for day in (TODAY, ago(-13), ago(-15)):
        run_on(shop, day).good()
        alerts = assess_trust(shop.project, shop.data, shop.now).alerts
        ignored.append(
            any(alert.kind.value == "ignored" and RULE in alert.what for alert in alerts)
        )
    assert ignored == [False, False, True]


@pytest.mark.parametrize(
    ("test", "said"),
    [
        ("not_null: {column_name: total, severity: warn}", 'Say why, with "reason"'),
        ("not_null: {column_name: total, waiver: {owner: Ana, until: 2026-04-01}}", "reason"),
        ("not_null: {column_name: total, waiver: {reason: Late, until: 2026-04-01}}", "owner"),
        ("not_null: {column_name: total, waiver: {reason: Late, owner: Ana}}", "until"),
        (
            "not_null: {column_name: total, waiver: {reason: L, owner: A, until: 2999-01-01}}",
            "90 days",
        ),
        (f"unique: {{column_name: sale_date, waiver: {WAIVER}}}", "cannot be waived"),
    ],
)
def test_leniency_without_a_reason_an_owner_or_an_end_does_not_load(shop, test, said):
    shop.edit(GOLD_YML, "data_tests:\n", f"data_tests:\n      - {test}\n")
    with pytest.raises(DeclarationError, match=rf"per_day\.yml line 5: .*{said}"):
        shop.run()
