import os
import re
import socket
from datetime import UTC, date, datetime, timedelta

import pytest

from audit_assets.demo.files import marker_path
from audit_assets_tests.release import shop
from audit_assets_tests.release.test_query import held_by_another_program
from audit_assets_tests.report.pages import Page

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)>'&</title></style>"


def report(workspace):
    result = workspace.invoke("report")
    assert result.exit_code == 0, result.output
    path = workspace.data.root / "report.html"
    assert result.stdout == f"{path}\n"
    return Page(path.read_text(encoding="utf-8"))


def test_a_good_run_says_yes_and_charts_the_projects_own_kpis(workspace):
    page = report(shop.opened(workspace))
    assert "trusted? Yes." in page.text
    assert "Takings 123,456,789,012,345,689.01" in page.text
    assert "2026-03-01: 10.10" in page.text  # 02:30 UTC on the 2nd is the 1st in São Paulo
    assert "north 1 a south 1 b" in page.text
    assert "first.csv" in page.text
    assert "ynthetic" not in page.text
    assert all(value[0] == "#" for name, value in page.attributes if name in ("href", "src"))


def test_demo_data_is_called_synthetic(workspace):
    marker_path(shop.opened(workspace).data).touch()
    assert "Synthetic data" in report(workspace).text


def test_a_blocked_run_says_why_and_marks_the_old_numbers(workspace):
    page = report(shop.blocked(workspace))
    assert "trusted? No: bronze.sales is blocked." in page.text
    assert "What to do Replace or remove second.csv, then" in page.text
    assert "File Line sale_id total second.csv 2 c -5.00" in page.text
    assert "689.01 not trusted" in page.text
    assert ("aria-label", "passed, blocked") in page.attributes


def test_a_block_that_the_release_does_not_depend_on_is_told_apart(workspace):
    shop.opened(workspace).land("shelves/second.csv", "shelf,aisle", ",y")
    assert workspace.run().failed == {"bronze.shelves": "blocked"}
    page = report(workspace)
    assert "The released numbers, yes. Other tables, no." in page.text
    assert "689.01 not trusted" not in page.text


def test_stale_data_is_a_no(workspace):
    workspace.now = datetime.now(UTC) - timedelta(days=3)
    assert re.search(r"trusted\? No: bronze.\w+ is stale", report(shop.opened(workspace)).text)


def test_before_any_run_it_says_how_to_start_and_creates_nothing_else(workspace):
    page = report(shop.declare(workspace))
    assert "There are no numbers yet." in page.text
    assert "landing/sales/" in page.text
    assert [path.name for path in workspace.data.root.iterdir()] == ["report.html"]


def test_a_source_with_no_file_yet_is_not_shown_as_having_passed(workspace):
    workspace.land("orders/a.csv", "order_id,status,purchased_at", "a,created,2026-03-01 10:00:00")
    workspace.run().good()
    payments = report(workspace).html.split('id="bronze.payments"')[1].split("</details>")[0]
    assert "not connected" in payments
    assert "passed" not in payments


def test_a_check_that_is_still_learning_is_not_shown_as_having_passed(workspace):
    html = report(shop.opened(workspace)).html
    assert re.findall(r'<h4>history\s*<span[^>]* aria-label="(\w+)"', html) == ["learning"] * 2


def test_a_release_that_the_journal_does_not_know_is_a_no(workspace):
    for file in shop.opened(workspace).data.root.glob("journal.sqlite*"):
        file.unlink()
    assert "trusted? No: the journal has no record" in report(workspace).text


def test_a_pipe_is_written_to_and_not_replaced(workspace):
    os.mkfifo(pipe := workspace.root / "pipe")
    with shop.declare(workspace).start("report", "-o", pipe) as process:
        assert "There are no numbers yet." in pipe.read_text(encoding="utf-8")
        assert (process.stdout.read(), process.wait()) == ("", 0)
    assert pipe.is_fifo()


def test_a_first_run_that_is_blocked_has_no_results(workspace):
    shop.declare(workspace).land("sales/bad.csv", shop.HEADER, "a,never,north,1.00")
    workspace.run()
    page = report(workspace)
    assert "There is no release to read." in page.text
    assert "bad.csv line 2" in page.text


def test_it_does_without_a_warehouse_that_is_held_or_damaged(workspace):
    shop.opened(workspace)
    with held_by_another_program(workspace):
        held = report(workspace)
    assert "another program holds the warehouse" in held.text
    workspace.data.warehouse.write_bytes(b"not a database" * 1000)
    for page in (held, report(workspace)):
        assert "the warehouse could not be read" in page.text
        assert "Takings 123,456" in page.text


def test_it_does_without_a_server_that_is_down_and_shows_no_password(workspace):
    shop.opened(workspace)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        workspace.target = f"postgresql://me:s3cret@127.0.0.1:{deaf.getsockname()[1]}/shop"
        page = report(workspace)
    assert "the warehouse could not be read" in page.text
    assert "s3cret" not in page.html


@pytest.mark.parametrize("value", ["sum(nope)", "max(till)", "total"])
def test_a_kpi_that_cannot_be_computed_says_so_and_spares_the_rest(workspace, value):
    shop.opened(workspace).edit("audit_project.yml", "sum(total)", value)
    page = report(workspace)
    assert "Takings could not be computed" in page.text
    assert "Sales by till 2" in page.text


def test_every_value_stays_text(workspace):
    shop.declare(workspace).edit("audit_project.yml", "label: Takings", f'label: "{HOSTILE}"')
    until = date.today() + timedelta(5)
    waiver = f'{{waiver: {{reason: "{HOSTILE}", owner: a@example.com, until: {until}}}}}'
    workspace.edit("models/tables.yml", "[not_null]", f"[{{not_null: {{config: {waiver}}}}}]")
    workspace.edit(
        "models/tables.yml", "name: takings,", f'name: takings, description: "{HOSTILE}",'
    )
    row = f"{HOSTILE},2026-03-01 10:00:00,{HOSTILE},1.00,x"
    workspace.land("sales/<img src=x>.csv", f"{shop.HEADER},{HOSTILE}", row)
    workspace.land("shelves/first.csv", "shelf,aisle", f",{HOSTILE}")
    workspace.run().good()
    workspace.land("sales/bad.csv", shop.HEADER, f"c,2026-03-01 10:00:00,x,{HOSTILE}")
    workspace.run()
    page = report(workspace)
    assert "img" not in page.tags
    assert page.tags.count("script") == 1
    assert not [name for name, _ in page.attributes if name.startswith("on")]
    assert f"a@example.com {HOSTILE}" in page.text
    assert f"{HOSTILE} 1 {HOSTILE}" in page.text
    assert "<img src=x>.csv" in page.text


def test_a_day_held_back_is_drawn_below_its_range_and_its_acceptance_is_listed(workspace):
    today = date.today()

    def land(days_ago, count):
        day = today - timedelta(days_ago)
        workspace.land(f"shelves/{day}.csv", "shelf,aisle", *(f"{n},{day}" for n in range(count)))

    shop.declare(workspace).land("sales/a.csv", shop.HEADER, "a,2026-03-01 10:00:00,north,1.00")
    for days_ago in range(2, 24):
        land(days_ago, 200)
    workspace.run().good()
    land(1, 3)
    assert workspace.run().failed == {"bronze.shelves": "blocked"}
    reading = rf"{today - timedelta(1)}: <tspan[^>]*>3 rows; expected \d+ to \d+"
    held = f'"mark held"[^>]*><text[^>]*>{reading}'
    page = report(workspace)
    assert re.search(held, page.html)
    assert f"replace {today - timedelta(1)}.csv with a whole one" in page.text
    assert f"{today - timedelta(1)} Held: {today - timedelta(1)}.csv." in page.text

    accepted = workspace.invoke("accept", "bronze.shelves", "--reason", "Stocktaking")
    assert accepted.exit_code == 0, accepted.output
    workspace.run().good()
    page = report(workspace)
    assert re.search(rf"{today - timedelta(1)} Accepted\. By \S+: Stocktaking", page.text)
    assert "Held:" not in page.text
    assert re.search(held.replace("held", "outside"), page.html)
