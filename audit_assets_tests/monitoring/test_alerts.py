import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from audit_assets.monitoring import links, receivers
from audit_assets.monitoring.alerts import notify
from audit_assets.outcomes import RuleResult, Status, Verdict
from audit_assets.project.model.rules import Waiver
from audit_assets.project.model.tables import History, Target
from audit_assets.redaction import ALERT_URLS, alert_urls
from audit_assets.state.journal import Journal
from audit_assets_tests.monitoring.receiver import SECRET, Receiver
from audit_assets_tests.monitoring.shop import (
    DAY,
    DUPLICATES,
    FACTS,
    HOUR,
    MINUTE,
    MONDAY,
    ORDERS,
    SILVER,
    chain,
    project_of,
    source,
)

FAILING = {SILVER: [DUPLICATES]}
NEGATIVE = RuleResult("contract", "amount_is_positive", Verdict.WARNED, "3 rows fail.")


def test_fail_fail_fail_pass_fail_is_three_messages(shop, receiver):
    for hour, results in enumerate([FAILING, FAILING, FAILING, {}, FAILING]):
        shop.run(MONDAY + hour * HOUR, results)
        shop.notify(MONDAY + hour * HOUR + MINUTE)
    assert receiver.kinds == ["blocked", "recovered", "blocked"]
    assert receiver.titles[1] == "[shop] recovered: silver.orders passes again"
    assert [message["type"] for message in receiver.messages] == ["failure", "success", "failure"]


@pytest.mark.parametrize(
    ("address", "link"),
    [
        ("http://ui.example:3000/", "http://ui.example:3000/assets/silver/orders?view=checks"),
        ("ui.example:3000", None),
        ("https://ana:secret@ui.example", None),
    ],
)
def test_an_alert_links_to_the_asset_if_the_address_is_one(
    shop, receiver, monkeypatch, address, link
):
    monkeypatch.setenv(links.UI_URL, address)
    shop.run(MONDAY, FAILING)
    assert (receiver.messages[0]["message"].partition("\nIn Dagster: ")[2] or None) == link
    assert bool(links.check_address()) == (link is None)


def test_an_alert_says_what_since_when_what_readers_see_and_what_to_do(shop, receiver):
    shop.run(MONDAY)
    shop.run(MONDAY + HOUR, FAILING)
    assert receiver.messages[0]["message"].splitlines() == [
        "blocked: silver.orders is blocked",
        "grain: 2 keys repeat.",
        "Since: 2026-03-02 07:00 UTC (0s ago).",
        "Readers see: the last good version of 2026-03-02 06:00 UTC, with 10 rows. "
        "Not trusted either: gold.facts, gold.kpis.",
        "What to do: Mend the join.",
    ]


def test_green_runs_with_no_new_file_end_in_one_alert_for_the_source(shop, receiver):
    for day in range(4):
        shop.run(MONDAY + day * DAY, new=day == 0)
    assert receiver.titles == [
        "[shop] warned: bronze.orders is getting old",
        "[shop] stale: bronze.orders is stale",
    ]


def test_nothing_is_announced_halfway_through_the_run_that_cures_it(shop, receiver):
    shop.run(MONDAY)
    now = MONDAY + 3 * DAY
    shop.notify(now)
    run = shop.start(now)
    for key in shop.project.tables:
        shop.build(run, key, now)
        shop.notify(now)
    shop.release(run, now)
    shop.journal.run_ended(run, now, True)
    shop.notify(now)
    assert receiver.kinds == ["stale", "recovered"]


def test_what_broke_and_then_worked_on_a_retry_is_no_alert(shop, receiver):
    run = shop.start(MONDAY)
    shop.build(run, ORDERS, MONDAY, status=Status.BROKE, message="Locked.")
    shop.notify(MONDAY)
    shop.build(run, ORDERS, MONDAY + MINUTE)
    shop.journal.run_ended(run, MONDAY + MINUTE, True)
    shop.notify(MONDAY + MINUTE)
    assert receiver.kinds == []


def test_one_lock_that_breaks_every_source_is_one_cause(open_shop, receiver):
    shop = open_shop(project_of(source(), source("payments")))
    run = shop.start(MONDAY)
    for key in shop.project.tables:
        shop.build(run, key, MONDAY, status=Status.BROKE, message="Locked.")
    shop.journal.run_ended(run, MONDAY, False)
    shop.notify(MONDAY)
    assert receiver.titles == ["[shop] broke: bronze.orders broke"]


def test_a_run_that_fails_before_any_table_is_an_alert_without_the_password(open_shop, receiver):
    shop = open_shop(chain(target=Target("pg", "postgres", "postgresql://app:hun%40ter2@db/x")))
    shop.journal.run_ended(shop.start(MONDAY), MONDAY, False, 'db refused "hun@ter2" \x1b[2J')
    shop.notify(MONDAY)
    assert receiver.kinds == ["broke"]
    assert 'db refused "***" \ufffd[2J' in receiver.messages[0]["message"]


def test_an_open_alert_is_repeated_after_the_set_time_and_its_effects_are_not_news(shop, receiver):
    shop.run(MONDAY)
    shop.run(MONDAY + HOUR, {ORDERS: [DUPLICATES]})
    for hours in (24, 25, 26, 48, 52):
        shop.notify(MONDAY + hours * HOUR)
    assert receiver.kinds == ["blocked", "reminder, blocked", "reminder, blocked"]


def test_a_warning_in_a_green_run_is_one_alert_until_it_has_been_ignored_for_14_days(
    shop, receiver
):
    for day in range(14):
        shop.run(MONDAY + day * DAY, {FACTS: [NEGATIVE]})
    assert receiver.titles == ["[shop] warned: gold.facts has a warning (amount_is_positive)"]
    shop.run(MONDAY + 14 * DAY, {FACTS: [NEGATIVE]})
    assert receiver.kinds == ["warned", "ignored"]


def test_a_second_warning_on_the_same_table_is_news(shop, receiver):
    other = replace(NEGATIVE, rule="has_customer")
    for hour, results in enumerate([[NEGATIVE], [NEGATIVE, other], [other], [other, NEGATIVE]]):
        shop.run(MONDAY + hour * HOUR, {FACTS: results})
    assert receiver.kinds == ["warned"] * 3


def test_a_waiver_alerts_a_week_before_its_end_and_at_its_end(open_shop, receiver):
    waiver = Waiver("A new shop.", "ana@example.com", date(2026, 3, 11))
    shop, heard = open_shop(project_of(source(history=History(True, waiver=waiver)))), []
    for day in range(12):
        shop.run(MONDAY + day * DAY)
        heard.append(len(receiver.messages))
    assert heard == [0] * 3 + [1] * 7 + [2] * 2
    assert "ana@example.com" in receiver.messages[0]["message"]


def test_alerts_wait_for_a_receiver_that_is_down_and_show_as_undelivered(shop, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    receiver.is_up = False
    shop.run(MONDAY, FAILING)
    shop.notify(MONDAY + DAY)  # No reminder of what nobody has heard.
    shop.run(MONDAY + DAY)
    waiting = shop.trust(MONDAY + DAY).to_json()["undelivered"]
    assert [m["error"] for m in waiting] == [
        "receiver 1 (json://) is down or refused the message."
    ] * 2
    receiver.is_up = True
    assert shop.notify(MONDAY + DAY).undelivered == ()
    assert receiver.kinds == ["blocked", "recovered"]
    stored = b"".join(path.read_bytes() for path in shop.data.root.glob("journal*"))
    assert SECRET not in caplog.text and SECRET.encode() not in stored


def test_a_receiver_that_has_the_message_does_not_get_it_again_for_one_that_is_down(
    shop, receiver, monkeypatch
):
    with Receiver() as second:
        monkeypatch.setenv(ALERT_URLS, f"{receiver.url},{second.url}")
        second.is_up = False
        assert shop.run(MONDAY, FAILING).undelivered
        second.is_up = True
        shop.notify(MONDAY)
        assert receiver.kinds == second.kinds == ["blocked"]


def test_monitors_that_look_at_once_send_one_message(shop, receiver):
    shop.run(MONDAY)

    def look(_):
        with Journal.open(shop.data) as journal:
            notify(shop.project, journal, MONDAY + 3 * DAY)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(look, range(4)))
    assert receiver.kinds == ["stale"]


def test_a_monitor_whose_clock_is_a_little_behind_announces_no_recovery(shop, receiver):
    shop.run(MONDAY)
    for seconds in (1, -1, 2):
        shop.notify(MONDAY + 26 * HOUR + timedelta(seconds=seconds))
    assert receiver.kinds == ["warned"]


def test_a_message_whose_sender_was_killed_is_sent_when_its_claim_runs_out(shop, receiver):
    receiver.is_up = False
    shop.run(MONDAY, FAILING)
    receiver.is_up = True
    for left, heard in ((MINUTE, []), (-MINUTE, ["blocked"])):
        (delivery,) = shop.journal.alerts.read_deliveries()
        shop.journal.alerts.save_delivery(replace(delivery, claimed_until=datetime.now(UTC) + left))
        shop.notify(MONDAY)
        assert receiver.kinds == heard


def test_a_run_without_receivers_leaves_the_alert_to_a_monitor_that_has_them(
    shop, receiver, monkeypatch
):
    monkeypatch.delenv(ALERT_URLS)
    assert shop.run(MONDAY, FAILING).undelivered == ()
    monkeypatch.setenv(ALERT_URLS, receiver.url)
    shop.notify(MONDAY)
    assert receiver.kinds == ["blocked"]


def test_a_url_that_apprise_does_not_know_is_named_by_its_place(shop, monkeypatch):
    assert "No alert receiver" in receivers.check_receivers()[0]
    monkeypatch.setenv(ALERT_URLS, f"slak://{SECRET}")
    problem = f"receiver 1 (slak://) in {ALERT_URLS} is not a URL that apprise knows."
    assert receivers.check_receivers() == [problem]
    assert shop.run(MONDAY, FAILING).undelivered[0].error == problem


@pytest.mark.parametrize("separator", [" ", ",", ", ", "\n"])
def test_urls_are_split_only_between_urls(monkeypatch, separator):
    urls = ["a://host?to=x,y", "b://host"]
    monkeypatch.setenv(ALERT_URLS, separator.join(urls) + separator)
    assert alert_urls() == urls
