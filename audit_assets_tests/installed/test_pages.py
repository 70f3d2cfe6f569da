"""What a person sees in the report, from the installed wheel."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from audit_assets_tests.installed.browser import new_page
from audit_assets_tests.installed.pages import see

pytestmark = pytest.mark.installed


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
    see(page, "status_of", re.compile("^lost$"), "synthetic_demo_try.csv", "not trusted")
    for summary in page.locator("summary").all():
        summary.click()
    see(page, "Nothing is counted twice", "synthetic_demo_orders_")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_report_prints_on_a_few_pages(demo, browser):
    page = new_page(browser)
    page.goto((demo.data / "report.html").as_uri())
    assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5
