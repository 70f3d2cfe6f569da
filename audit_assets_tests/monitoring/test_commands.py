"""`status` and `watchdog`, on a project on disk."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from audit_assets.cli import main
from audit_assets.monitoring.deadlines import DAEMON
from audit_assets.monitoring.declarations import Declarations
from audit_assets.monitoring.watchdog import Watchdog
from audit_assets.project.loading import load_project
from audit_assets.redaction import ALERT_URLS, HEARTBEAT_URL
from audit_assets.settings import Settings
from audit_assets.state.alert_store import AlertKind, Notification
from audit_assets_tests.monitoring.receiver import SECRET
from audit_assets_tests.monitoring.shop import DAY, HOUR, MINUTE, MONDAY, ORDERS, write_project


@pytest.fixture
def folder(tmp_path, data, monkeypatch):
    root = write_project(tmp_path / "project", "timezone: America/Sao_Paulo")
    for name, value in Settings(root, data).environment().items():
        monkeypatch.setenv(name, value)
    return root


@pytest.fixture
def shop(folder, open_shop):
    shop = open_shop(load_project(folder, None))
    shop.run(MONDAY)
    return shop


def call(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_status_exits_0_only_while_all_is_trusted(shop):
    fresh, stale = (call("status", "--json", "--now", MONDAY + n * DAY) for n in (1, 3))
    assert (fresh.exit_code, stale.exit_code) == (0, 1)
    table = json.loads(stale.stdout)["tables"][ORDERS]
    assert (table["state"], table["since"]) == ("stale", "2026-03-04T08:00:00+00:00")
    text = call("status", "--now", MONDAY + 3 * DAY).stdout
    assert "past error_after 50h" in text and "No alert receiver is set" in text


def test_a_time_without_an_offset_is_in_the_projects_zone(shop):
    assert [call("status", "--now", f"2026-03-04T{t}").exit_code for t in ("04:59", "05:01")] == [
        0,
        1,
    ]
    assert call("status", "--now", "tomorrow").exit_code == 2
    assert call("watchdog", "--now", MONDAY).exit_code == 2


def test_the_watchdog_alerts_once_and_pings_fail_while_something_is_overdue(
    receiver, shop, monkeypatch
):
    monkeypatch.setenv(HEARTBEAT_URL, f"{receiver.ping_url}?create=1")
    codes = [call("watchdog", "--once", "--now", MONDAY + n * DAY).exit_code for n in (0, 3, 3)]
    assert codes == [0, 1, 1]
    assert receiver.kinds == ["stale"]
    assert receiver.pings == [f"/ping/{SECRET}{end}?create=1" for end in ("", "/fail", "/fail")]


def test_receivers_that_are_down_are_reported_without_their_urls(receiver, shop, monkeypatch):
    monkeypatch.setenv(HEARTBEAT_URL, receiver.ping_url)
    receiver.is_up = False
    output = call("watchdog", "--once", "--now", MONDAY + 30 * HOUR).output + call("status").output
    assert "could not be pinged (503)" in output and "Undelivered since" in output
    assert receiver.pings[0].endswith("/fail")
    assert SECRET not in output


def test_the_watchdog_exits_1_from_giving_up_on_a_message_until_a_summary_arrives(receiver, shop):
    shop.journal.alerts.enqueue(Notification(AlertKind.WARNED, "title", "body"), MONDAY)

    def look(at):
        return call("watchdog", "--once", "--now", at).exit_code

    receiver.is_up = False
    assert look(MONDAY) == 0
    (failed,) = shop.journal.alerts.read_deliveries()
    shop.journal.alerts.save_delivery(replace(failed, attempts=30, first_tried_at=MONDAY - DAY))
    assert look(MONDAY + MINUTE) == 1
    assert "It is not sent again" in call("status").output
    receiver.is_up = True
    assert (look(MONDAY + 2 * MINUTE), receiver.kinds) == (0, ["summary"])


def test_a_watchdog_without_its_journal_backs_off_from_a_receiver_that_is_down(
    receiver, folder, data
):
    data.journal.mkdir(parents=True)
    receiver.is_up = False
    dog = Watchdog(Declarations(Settings(folder, data, None)), data)
    for seconds in range(0, 61, 5):
        assert dog.check(MONDAY + timedelta(seconds=seconds)).undelivered
    assert len(receiver.requests) == 4


def test_a_journal_that_cannot_be_read_is_one_alert(receiver, folder, data):
    data.root.mkdir()
    data.journal.write_text("damaged" * 100)
    assert [call("watchdog", "--once").exit_code for _ in range(2)] == [1, 1]
    assert call("status").exit_code == 3
    data.journal.unlink()
    assert call("watchdog", "--once").exit_code == 0
    assert receiver.kinds == ["down", "recovered"]
    assert "not a database" in receiver.messages[0]["message"]


def test_a_watchdog_on_a_data_folder_with_no_run_says_so(shop, tmp_path):
    assert "check --data-dir" in call("watchdog", "--once", "--data-dir", tmp_path / "typo").stdout
    assert "check --data-dir" not in call("watchdog", "--once", "--now", MONDAY).stdout


def test_a_daemon_that_never_starts_is_missed_only_where_one_is_expected(
    receiver, open_shop, folder
):
    shop, now = open_shop(load_project(folder, None)), datetime.now(UTC)
    shop.run(now)
    later = ("watchdog", "--once", "--now", now + 3 * MINUTE)
    assert [call("watchdog", "--once").exit_code, call(*later).exit_code] == [0, 0]
    assert call("watchdog", "--once", "--expect-daemon").exit_code == 0
    assert list(json.loads(call("status", "--json").stdout)["heartbeats"]) == ["watchdog"]
    assert call(*later, "--expect-daemon").exit_code == 1
    assert call(*later).exit_code == 1  # Every process that reads the journal agrees.
    assert receiver.titles == ["[shop] down: the Dagster daemon has not started"]
    shop.journal.beat(DAEMON, now + 3 * MINUTE, MINUTE)
    assert call(*later).exit_code == 0
    assert receiver.kinds == ["down", "recovered"]


def test_a_daemon_that_was_given_up_can_be_forgotten(shop):
    shop.journal.beat(DAEMON, MONDAY, MINUTE)
    look = ("watchdog", "--once", "--now", MONDAY + HOUR)
    assert [call(*look).exit_code, call(*look, "--forget-daemon").exit_code] == [1, 0]


def test_a_running_watchdog_follows_edits_and_outlives_a_bad_one(receiver, shop, folder):
    dog, now = Watchdog(Declarations(Settings(folder, shop.data)), shop.data), MONDAY + 3 * DAY
    file = folder / "audit_project.yml"
    good = file.read_text()
    for text, kinds in (
        (good, ["stale", "missed"]),
        (good + "shedule: x\n", ["down", "stale", "missed"]),
        (good.replace("26h", "260h").replace("50h", "500h"), ["missed"]),
    ):
        file.write_text(text)
        assert [incident.kind for incident in dog.check(now).incidents] == kinds


def test_a_table_with_no_freshness_rule_or_half_of_one_is_refused(receiver, folder):
    file = folder / "audit_project.yml"
    good, rule = file.read_text(), "{warn_after: 26h, error_after: 50h}"
    for text in (
        good.replace(f"+freshness: {rule}", "+tags: [x]"),
        good.replace(rule, "{error_after: {count: 2}}"),
        good.replace(rule, "{warn_after: 26h}"),
        good + 'schedule: "0 6 * * 1"\n',
        good + "monitor_interval: 14h\n",
    ):
        file.write_text(text)
        result = call("watchdog", "--once")
        assert result.exit_code == 2 and ".yml line" in result.stderr
    assert receiver.kinds == ["down"]


def test_neither_command_imports_anything_heavy(shop):
    """DuckDB is not counted, since the rules of the project's time zone come from it."""
    script = (
        "import sys\nfrom audit_assets.cli import main\n"
        "for command in (['status'], ['watchdog', '--once']):\n"
        "    main(command, standalone_mode=False)\n"
        "print({'dagster', 'pandas', 'apprise'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.endswith("set()\n"), done.stderr


def test_the_loop_alerts_on_a_killed_run_and_ends_on_sigterm(shop, receiver, monkeypatch):
    monkeypatch.delenv(ALERT_URLS)
    shop.run(datetime.now(UTC) - 2 * HOUR)
    shop.start(datetime.now(UTC) - HOUR)
    monkeypatch.setenv(ALERT_URLS, f"{receiver.url} slak://{SECRET}")
    monkeypatch.setenv(HEARTBEAT_URL, receiver.ping_url)
    command = [sys.executable, "-m", "audit_assets", "watchdog"]
    with subprocess.Popen(command, stdout=-1, stderr=-1) as loop:
        give_up = time.monotonic() + 30
        while not receiver.pings and time.monotonic() < give_up:
            time.sleep(0.05)
        loop.send_signal(signal.SIGTERM)
        assert b"hung: run run3 is overdue" in loop.stdout.read()
        assert loop.stderr.read().startswith(b"receiver 2 (slak://)")
    assert (loop.returncode, receiver.kinds) == (0, ["hung"])
