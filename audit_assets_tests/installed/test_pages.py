"""What a person sees, from the installed wheel."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest

import audit_assets
from audit_assets_tests.installed.browser import new_page, serving
from audit_assets_tests.installed.pages import open_graph

pytestmark = pytest.mark.installed


def see(page, *texts):
    for text in texts:
        page.get_by_text(text).filter(visible=True).first.wait_for()


def test_the_report_says_yes_and_draws_its_charts_with_nothing_fetched(demo, browser):
    page, errors = new_page(browser), []
    page.on("console", lambda message: errors.append(message.text))
    page.goto((demo.folder / "good.html").as_uri())
    assert page.locator("h1:visible").inner_text().startswith("Yes")
    see(page, "Synthetic data", "Late deliveries by state", "payment_mismatch", re.compile("^SYN-"))
    for name in ("Orders", "Cancellation rate", "On-time rate", "Loss"):
        marks = page.get_by_role("img", name=f"{name} per day").locator(".bar, .line")
        assert max(mark.bounding_box()["height"] for mark in marks.all()) > 40
    assert (page.refused, errors) == ([], [])


def test_a_report_opened_days_later_no_longer_says_yes(demo, browser):
    page = new_page(browser)
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=3))
    page.goto((demo.folder / "good.html").as_uri())
    assert page.locator("h1:visible").inner_text() == "This page is too old to say."


def test_a_blocked_report_says_no_on_a_phones_first_screen_and_fits_its_width(demo, browser):
    page = new_page(browser, 360, 740)
    page.goto((demo.data / "report.html").as_uri())
    verdict = page.locator("h1:visible")
    assert verdict.inner_text() == "No: bronze.orders is blocked."
    assert verdict.bounding_box()["y"] < 300
    see(page, "status_of", "lost in mail", "not trusted")
    for summary in page.locator("summary").all():
        summary.click()
    see(page, "Nothing is counted twice", "synthetic_demo_orders_")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_report_prints_on_a_few_pages(demo, browser):
    page = new_page(browser)
    page.goto((demo.data / "report.html").as_uri())
    assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5


def test_dagsters_ui_shows_what_blocked_and_materialize_all_publishes_once_it_is_mended(
    demo, browser
):
    page = new_page(browser, 1500, 1000)
    with serving([demo.bin / "audit-assets", "dev"], demo.folder, demo.environment) as address:
        page.goto(f"{address}/assets/bronze/orders?view=checks&checkDetail=contract")
        see(page, "Rows mean what was declared", "The candidate was rejected", "status: returned")
        page.get_by_text("fresh", exact=True).first.click()
        see(page, "Nobody takes old data for today's", "Not evaluated")

        page.goto(f"{address}/assets/gold/fact_orders")
        see(page, "One row per order", "late_by", "flag_no_payment", "Row count", "Owners")
        page.get_by_text("Compute details").click()
        see(page, "Code version")
        page.get_by_text("Plots", exact=True).click()
        see(page, "dagster/row_count")

        page.goto(f"{address}/locations/audit_assets/jobs/audit_pipeline/playground")
        see(page, "full_refresh", "warn_error")

        (bad,) = demo.data.glob("landing/orders/*_extra_*")
        bad.unlink()
        open_graph(page, address)
        page.get_by_role("button", name="Materialize all").click()
        give_up = time.monotonic() + 240
        while not audit_assets.status(data_dir=demo.data).trusted:
            assert time.monotonic() < give_up, "Materialize all did not publish."
            page.wait_for_timeout(1000)
        page.close()
    assert "All tables can be trusted." in demo.run("audit-assets", "status")
