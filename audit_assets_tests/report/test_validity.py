from datetime import UTC, datetime, timedelta

import pytest

from audit_assets_tests.release import shop
from audit_assets_tests.report.pages import read_report

DEADLINE = datetime(2026, 3, 5, 12, tzinfo=UTC)  # 09:00 in São Paulo
AT_NINE = '  +deadline: {cron: "0 9 * * *"}\n'
MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)


def report_at(workspace, now):
    page = read_report(workspace, now)
    until = dict(page.attributes).get("data-until")
    return page.text, until and datetime.fromisoformat(until)


@pytest.fixture
def built(workspace):
    workspace.now = DEADLINE - DAY - 60 * MINUTE
    shop.opened(workspace).edit("audit_project.yml", "sources:\n", f"sources:\n{AT_NINE}")
    return workspace


def test_before_a_deadline_the_yes_holds_until_it(built):
    text, until = report_at(built, DEADLINE - MINUTE)
    assert ("trusted? Yes" in text, "overdue" in text, until) == (True, False, DEADLINE)


def test_after_a_missed_deadline_data_is_overdue_until_the_next_one(built):
    text, until = report_at(built, DEADLINE + MINUTE)
    assert "trusted? Data is overdue." in text
    assert "should have been built by 2026-03-05 09:00" in text
    assert until == DEADLINE + DAY


def test_data_that_goes_stale_before_the_next_deadline_ends_the_verdict_sooner(built):
    text, until = report_at(built, DEADLINE + DAY + MINUTE)
    assert "when the data goes stale" in text
    assert until == built.now + timedelta(hours=50)


def test_a_missed_scheduled_run_is_overdue_until_the_next_should_have_ended(built):
    built.edit("audit_project.yml", AT_NINE, "")
    built.edit("audit_project.yml", "timezone:", 'schedule: {cron: "0 8 * * *"}\ntimezone:')
    end = built.now + DAY + built.project.run_deadline
    built.edit("audit_project.yml", "50h", "100h")
    text, until = report_at(built, end + MINUTE)
    assert ("trusted? Data is overdue." in text, until) == (True, end + DAY)
