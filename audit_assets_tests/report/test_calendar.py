"""Each day of the calendar is in the state that the ledger and the journal give it."""

import shutil
import zipfile
from datetime import UTC, date, datetime

import pytest

from audit_assets.pipeline.recovery import accept, retract
from audit_assets.report.audits import read_audits
from audit_assets.report.language import load_language
from audit_assets.report.loads import read_loads
from audit_assets.state.journal import Journal
from audit_assets_tests.report.pages import read_report
from audit_assets_tests.sales import HEADER, declare_sales, land_sales, sale

AT_NINE = {"cron": "0 9 * * *"}
POSITIVE = [{"accepted_range": {"column_name": "total", "min_value": 0}}]


def march(day, hour=6):
    """The 2nd is a Monday."""
    return datetime(2026, 3, day, hour, tzinfo=UTC)


def load(workspace, at, *days):
    workspace.now = at
    for day in days:
        land_sales(workspace, day, *(sale(f"{day}-{n}", day, hour=1) for n in range(20)))
    return workspace.run()


def read_days(workspace, now=None):
    """Give each day's states."""
    with Journal.read(workspace.data) as journal:
        audits = read_audits(workspace.project, journal, load_language("en"))
    loads = read_loads(workspace.data, workspace.project, audits, now or workspace.clock())
    (calendar,) = loads.calendars
    days = [*(one for week in calendar.weeks for one in week), *calendar.notable]
    return {one.day: " ".join(one.states) for one in days if one.states}


def read_march(workspace, now=None):
    return {day.day: states for day, states in read_days(workspace, now).items()}


def test_days_arrive_come_late_go_missing_and_are_retracted(workspace):
    declare_sales(workspace, deadline=AT_NINE, expected="0 5 * * 1-5")
    load(workspace, march(3), 2, 3).good()
    load(workspace, march(4), 4).good()
    load(workspace, march(5, 11), 5).good()
    with workspace.opened() as run:
        retract(run, ["sales_2026-03-04.csv"], "Wrong <store>")
    assert read_march(workspace, march(9, 8)) == {
        2: "arrived",  # The first load is not late for the days before it.
        3: "arrived",
        4: "retracted",
        5: "late",
        6: "missing",
        7: "not_expected",
        8: "not_expected",
        9: "awaited",
    }
    assert read_march(workspace, march(9, 10))[9] == "missing"
    text = read_report(workspace, march(9, 8)).text
    late = "20 rows. Loaded at 2026-03-05 11:00 UTC. Due by 2026-03-05 09:00 UTC."
    assert f"5 ▲ 2026-03-05 Late: sales_2026-03-05.csv, {late}" in text
    assert "Wrong <store>" in text.partition("Retracted: sales_2026-03-04.csv.")[2]

    workspace.land("sales/again_2026-03-04.csv", HEADER, sale("right", 4))
    workspace.run().good()
    assert read_march(workspace)[4] == "late retracted"


def test_a_file_that_always_comes_on_the_next_working_day_is_not_late(workspace):
    declare_sales(workspace, deadline=AT_NINE, expected="0 5 * * 1-5")
    for loaded, day in ((5, 4), (6, 5), (9, 6)):
        load(workspace, march(loaded), day).good()
    found = read_march(workspace, march(9, 23))
    assert [found[day] for day in (4, 5, 6, 9)] == ["arrived"] * 3 + ["awaited"]


def test_a_day_is_missing_only_where_a_deadline_and_the_sources_habit_say_so(workspace):
    declare_sales(workspace)
    load(workspace, march(17), 2, 3, 4, 9, 10, 11, 16, 17).good()
    assert set(read_march(workspace, march(20)).values()) == {"arrived", "no_file"}
    declare_sales(workspace, deadline=AT_NINE)
    found = read_march(workspace, march(20))
    assert (found[18], found[19]) == ("missing", "no_file")


def test_a_file_that_is_read_again_is_neither_retracted_nor_late(workspace):
    declare_sales(workspace, deadline=AT_NINE)
    load(workspace, march(2), 2).good()
    workspace.now = march(3, 5)
    with workspace.opened() as run:
        retract(run, ["sales_2026-03-02.csv"], "Encoding", reload=True)
    assert read_march(workspace)[2] == "retracted"
    workspace.run().good()
    assert read_march(workspace)[2] == "arrived"


def test_a_gap_that_blocks_is_missing_until_it_is_accepted(workspace):
    declare_sales(workspace, history=True)
    load(workspace, march(22), *range(1, 23)).good()
    assert load(workspace, march(24), 24).failed
    assert read_march(workspace)[23] == "missing"
    with workspace.opened() as run:
        accept(run, "bronze.sales", "Shut")
    workspace.run().good()
    assert [read_march(workspace)[day] for day in (23, 24)] == ["accepted", "arrived"]


@pytest.mark.parametrize("total", ["-1", "unreadable"])
def test_every_file_of_a_blocked_run_is_held_but_none_that_came_after_it(workspace, total):
    declare_sales(workspace, POSITIVE)
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    bad = land_sales(workspace, 2, sale("b", total=total))
    with zipfile.ZipFile(bad.with_name("more.zip"), "w") as archive:
        archive.writestr("2026-03-03.csv", f"{HEADER}\n{sale('c')}\n")
    assert workspace.run().failed
    land_sales(workspace, 4, sale("d"))

    def list_held():
        return sorted(day for day, states in read_days(workspace).items() if "held" in states)

    assert list_held() == [date(2026, 3, 2), date(2026, 3, 3)]
    shutil.rmtree(workspace.data.state / "hashes")
    assert list_held() == [date(2026, 3, 2)] * (total == "-1")
    bad.unlink()
    workspace.run().good()
    assert list_held() == []


def test_an_old_first_export_sets_no_delay_and_excuses_no_later_file(workspace):
    declare_sales(workspace, deadline=AT_NINE)
    load(workspace, march(6), 2, 3).good()
    assert read_march(workspace)[4] == "missing"
    load(workspace, march(6, 8), 4, 5, 6).good()
    assert [read_march(workspace)[day] for day in (3, 4, 6)] == ["arrived", "late", "arrived"]
