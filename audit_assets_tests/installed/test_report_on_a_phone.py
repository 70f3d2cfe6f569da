"""The report at a phone's width, where nothing can be pointed at."""

from datetime import UTC, datetime, timedelta

import pytest

from audit_assets_tests.installed.browser import new_page
from audit_assets_tests.release import shop
from audit_assets_tests.report.pages import read_report

pytestmark = pytest.mark.installed
WIDTH = 390


def open_report(browser, workspace, now=None):
    read_report(workspace)
    page = new_page(browser, WIDTH, 800)
    if now:
        page.clock.set_fixed_time(now)
    page.goto((workspace.root / "report.html").as_uri())
    return page


def read_on_screen(locator):
    (shown,) = locator.filter(visible=True).all()
    box = shown.bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] <= WIDTH
    return " ".join(shown.text_content().split())


def touch(page, locator):
    """Leave the focus on it and the pointer elsewhere, as a finger does."""
    locator.click()
    page.mouse.move(0, 0)


def test_values_lines_and_days_can_be_read_and_an_old_page_says_so_in_portuguese(
    workspace, browser
):
    shop.opened(workspace).edit("audit_project.yml", "timezone:", "language: pt-BR\ntimezone:")
    page = open_report(browser, workspace, datetime.now(UTC) + timedelta(days=3))
    assert page.locator("h1:visible").inner_text() == "Esta página é antiga demais para responder."

    name = f"{'a_long_name_' * 6}.csv"
    workspace.land(f"sales/{name}", shop.HEADER, "c,2026-03-04 08:00:00,north,-5.00")
    assert workspace.run().failed
    page = open_report(browser, workspace)
    assert read_on_screen(page.locator('.rows [data-name="Arquivo"]')) == name
    assert read_on_screen(page.locator('.rows [data-name="Linha"]')) == "2"

    chart = page.get_by_role("img", name="Takings por dia")
    assert read_on_screen(chart.locator(".reading")) == "03/03/2026: 123.456.789.012.345.678,91"
    touch(page, chart.locator(".reach").first)
    assert read_on_screen(chart.locator(".reading")) == "01/03/2026: 10,10"

    touch(page, page.locator('[data-source="bronze.sales"] .today'))
    assert f"Retido: {name}." in read_on_screen(page.locator(".told"))
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
