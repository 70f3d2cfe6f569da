"""The Delivery Audit on Olist's public orders (CC BY-NC-SA 4.0), against known figures."""

import subprocess
import sys
from collections import Counter
from datetime import date
from decimal import Decimal

import pytest

from audit_assets.outcomes import Status
from audit_assets_tests.shared_data import shared

AS_OF = date(2018, 10, 18)
ORDERS = {
    "count(*)": 99_441,
    "count(distinct order_id)": 99_441,
    "count(*) filter (where status = 'delivered')": 96_478,
    "count(*) filter (where is_canceled)": 625,
    "count(*) filter (where is_late)": 6_534,
    "count(*) filter (where is_overdue)": 1_729,
    "count(*) filter (where flag_missing_delivery_date)": 8,
    "count(*) filter (where flag_canceled_after_delivery)": 6,
    "count(*) filter (where flag_timestamps_out_of_order)": 1_382,
    "count(*) filter (where flag_no_payment)": 1,
    "count(*) filter (where flag_no_items)": 775,
    "count(*) filter (where flag_payment_mismatch)": 303,
    "count(*) filter (where item_count > 1)": 9_803,
    "sum(order_value)": Decimal("15843553.24"),
    "sum(paid_amount)": Decimal("16008872.12"),
    "sum(loss_amount)": Decimal("269735.11"),
}


def land_olist(workspace, *options):
    shared("data/olist")
    tool = shared("tools/olist_extracts.py")
    subprocess.run([sys.executable, tool, workspace.data.landing, *options], check=True)


def assert_the_figures(query):
    (found,) = query(f"select {', '.join(ORDERS)} from gold.fact_orders")
    assert dict(zip(ORDERS, found, strict=True)) == ORDERS
    findings = query("select count(*), count(distinct order_id) from gold.order_findings")
    assert findings == [(2_475, 2_466)]
    days = query("select count(*), sum(revenue) from gold.daily_kpis")
    assert days == [(634, Decimal("15735527.03"))]
    rates = query("select order_date, on_time_rate from gold.daily_kpis")
    timed = query("select order_date, is_late from gold.fact_orders where is_late is not null")
    counts = Counter(timed)
    for day, rate in rates:
        on_time, late = counts[day, False], counts[day, True]
        assert rate == (on_time / (on_time + late) if on_time + late else None)


@pytest.mark.contract
def test_the_whole_files_give_every_figure(workspace):
    land_olist(workspace)
    assert workspace.run(as_of=AS_OF).good()["bronze.orders"].rows == 99_441
    assert_the_figures(workspace.rows)
    leading_zeros = "select count(*) from silver.customers where customer_zip_code_prefix like '0%'"
    assert workspace.value(leading_zeros) == 23_995


def test_the_daily_files_give_every_figure_and_a_second_run_changes_nothing(workspace):
    land_olist(workspace, "--daily")
    assert len(list(workspace.data.landing.glob("*/*.csv"))) == 2_574
    workspace.run(as_of=AS_OF).good()
    again = workspace.run(as_of=AS_OF)
    assert {outcome.status for outcome in again.values()} == {Status.UNCHANGED}
    assert workspace.value("select count(*) from bronze.orders") == 308_452
    assert_the_figures(workspace.released)
