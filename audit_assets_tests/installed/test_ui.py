"""A day in Dagster's UI, on the real web server, from the installed wheel."""

import json

import pytest

from audit_assets_tests.installed.browser import new_page, serving
from audit_assets_tests.installed.pages import (
    follow,
    land_a_bad_file,
    land_an_odd_day,
    launch,
    open_graph,
    see,
    wait_for_colors,
)

pytestmark = pytest.mark.installed


class Day:
    def __init__(self, elsewhere, folder, address, page):
        self.elsewhere, self.folder, self.address, self.page = elsewhere, folder, address, page
        self.data = folder / "data"

    def run(self, *arguments, expect=0):
        return self.elsewhere.run("audit-assets", *arguments, cwd=self.folder, expect=expect)

    def open(self, path):
        self.page.goto(self.address + path)

    def see_graph(self, **colors):
        open_graph(self.page, self.address)
        wait_for_colors(self.page, **colors)


@pytest.fixture(scope="module")
def day(elsewhere, browser, tmp_path_factory):
    """Each test leaves the demo published."""
    folder = tmp_path_factory.mktemp("ui")
    elsewhere.run("audit-assets", "demo", cwd=folder)
    with serving([elsewhere.bin / "audit-assets", "dev"], folder, elsewhere.environment) as address:
        page = new_page(browser, 1500, 1000)
        page.set_default_timeout(180_000)
        yield Day(elsewhere, folder, address, page)
        page.close()


def test_the_demo_is_all_green_also_after_a_mistake_and_an_asset_explains_itself(day):
    page = day.page
    day.see_graph(green=12)
    page.get_by_role("button", name="Materialize all").click(modifiers=["Shift"])
    see(page, "from_day", "to_day", "as_of")
    page.locator(".CodeMirror-line", has_text="from_day").click()
    for key in ("End", "ArrowLeft"):
        page.keyboard.press(key)
    page.keyboard.insert_text("01/12/2026")
    page.wait_for_timeout(1500)
    page.get_by_role("dialog").get_by_role("button", name="Materialize").click()
    see(page, 'from_day is "01/12/2026"', "Nothing was launched")
    day.see_graph(green=12)

    day.open("/assets/bronze/orders?view=checks&checkDetail=history")
    see(page, "Learning: ", "Succeeded")
    assert page.get_by_text("Failed", exact=True).count() == 0

    day.open("/assets/gold/fact_orders")
    see(page, "One row per order", "flag_no_payment", "Row count", "Owners", "some_rows")
    page.get_by_role("row").filter(has_text="compiled_sql").get_by_text("Show Markdown").click()
    see(page, '"silver"."orders"')
    day.open("/assets/bronze/payments")
    see(page, "files_of_last_load", "synthetic_demo_payments_")
    page.get_by_text("Plots", exact=True).click()
    see(page, "newest day: typical payment_value")


def test_a_victim_leads_to_the_bad_row_and_materialize_all_publishes_once_it_is_gone(day):
    page, bad = day.page, land_a_bad_file(day.data)
    day.run("run", expect=1)
    day.open("/assets/gold/fact_orders?view=checks&checkDetail=unique")
    see(page, "because bronze.orders is blocked")
    follow(page, day.address, "/assets/bronze/orders?view=checks")
    see(page, "The candidate was rejected", f"_file: {bad.name}, _line: ", "status: lost")
    assert page.get_by_text("Failed", exact=True).count() == 2  # in the list, and in its details

    bad.unlink()
    day.see_graph(green=4, red=8)
    page.get_by_role("button", name="Materialize all").click()
    wait_for_colors(page, green=12)
    assert "All tables can be trusted." in day.run("status")


def test_a_held_day_is_accepted_from_its_check_and_its_release_is_rolled_back(day):
    page, first = day.page, day.data.joinpath("published/current").resolve().name
    land_an_odd_day(day.data)
    day.run("run", expect=1)
    day.open("/assets/bronze/customers?view=checks&checkDetail=history")
    follow(page, day.address, "/guess/accept/")
    page.get_by_role("button", name="Launch Run").click()
    see(page, "reason is empty")
    page.get_by_role("button", name="OK").click()
    launch(page, "reason: The form lost its address")
    see(page, "of audit_pipeline passed")
    assert day.data.joinpath("published/current").resolve().name != first
    assert "The form lost its address" in day.run("batches", "customers")

    day.open("/locations/audit_assets/jobs/rollback/playground")
    launch(page, "reason: It was not real")
    see(page, f"Rolled back to release {first}")
    rollback = json.loads(day.data.joinpath("published/current/rollback.json").read_text())
    assert (rollback["release"], rollback["reason"]) == (first, "It was not real")
