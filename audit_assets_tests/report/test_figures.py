"""A rate's denominator, periods that are still filling, the newest day, and the currency."""

from datetime import UTC, datetime

import pytest

from audit_assets.demo.files import marker_path
from audit_assets.release.kpis import format_kpi
from audit_assets_tests.release import shop
from audit_assets_tests.report.pages import read_report
from audit_assets_tests.workspace import Workspace

HEADER = "order_id,status,purchased_at,delivered_at,promised_at,amount"


def orders(day, count, status, delivered=""):
    return [
        f"{day}-{status}-{delivered}-{n},{status},2026-03-{day:02} 01:00:00,"
        f"{delivered and f'2026-03-{delivered} 02:00:00'},2026-03-{day + 3:02} 00:00:00,10.00"
        for n in range(count)
    ]


@pytest.fixture(scope="module")
def delivery(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("delivery"))
    workspace.now = datetime(2026, 3, 10, 6, tzinfo=UTC)
    settled = orders(1, 18, "delivered", "02") + orders(1, 2, "delivered", "09")
    settled += orders(1, 1, "shipped") + orders(1, 4, "canceled")
    recent = orders(8, 2, "delivered", "09") + orders(8, 7, "shipped") + orders(10, 3, "created")
    workspace.land("orders/a.csv", HEADER, *settled, *recent)
    workspace.run().good()
    return workspace


def test_a_rate_is_shown_with_its_own_denominator_and_not_its_tables_rows(delivery):
    text = read_report(delivery).text
    assert "Orders 37" in text
    assert "On-time rate 90.9% of 22" in text
    assert "unknown 9.1% of 22" in text


def test_a_day_is_filling_while_many_orders_are_on_their_way_but_not_for_one_that_is_lost(delivery):
    text = read_report(delivery).text
    assert "2026-03-08 (still filling): 100.0% of 2, 7 pending" in text
    assert "2026-03-01: 90.0% of 20, 1 pending" in text


def test_the_newest_day_is_given_as_numbers_and_stays_filling_until_newer_data_comes(delivery):
    text = read_report(delivery, datetime(2026, 3, 11, 5, tzinfo=UTC)).text
    assert "The newest day Orders 3 2026-03-10 still filling 2026-03-08 : 9 Revenue 30.00" in text


def test_real_orders_get_no_currency_and_the_demos_are_in_reais(delivery):
    text = read_report(delivery).text
    assert ("Revenue 330.00" in text, "R$" in text, "set currency" in text) == (True, False, True)
    marker_path(delivery.data).touch()
    try:
        assert "Revenue R$330.00" in read_report(delivery).text
    finally:
        marker_path(delivery.data).unlink()


@pytest.mark.contract("postgres")
def test_the_newest_day_of_a_chart_by_month_is_one_day_and_not_one_to_come(workspace):
    workspace.now = datetime(2026, 3, 10, 12, tzinfo=UTC)
    shop.declare(workspace).edit("audit_project.yml", "timezone:", "currency: EUR\ntimezone:")
    workspace.edit(
        "models/gold/takings.sql", "*", "sale_id, till, total, sold_at + interval 2 day as sold_at"
    )
    days = {"2024-01-01": 1, "2026-02-01": 2, "2026-03-01": 4, "2026-03-02": 8, "2026-03-09": 16}
    workspace.land(
        "sales/a.csv", shop.HEADER, *(f"{d},{d} 10:00:00,x,{n}" for d, n in days.items())
    )
    workspace.land("shelves/a.csv", "shelf,aisle", "1,x")
    workspace.run().good()
    text = read_report(workspace).text
    assert "The newest day Takings €8.00 2026-03-04 2026-03-03 : €4.00" in text
    assert "Mar 2026 (still filling): €28.00" in text
    assert format_kpi(workspace.project.kpis[0], 1234) == "1,234.00 EUR"
