"""Receivers that are down, slow or half wrong, and services that take no recovery."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa
from apprise.plugins import N_MGR, opsgenie, pagerduty

from audit_assets.monitoring import outbox, receivers
from audit_assets.monitoring.alerts import RETRY_PAUSE, notify
from audit_assets.project.model.tables import Ages, Freshness
from audit_assets.redaction import ALERT_URLS
from audit_assets.state.alert_store import AlertKind, Notification
from audit_assets.state.journal import Journal
from audit_assets.state.journal_schema import DELIVERIES, MESSAGES
from audit_assets_tests.monitoring.receiver import Receiver
from audit_assets_tests.monitoring.shop import (
    DAY,
    DUPLICATES,
    FACTS,
    HOUR,
    KPIS,
    MINUTE,
    MONDAY,
    SILVER,
    chain,
)

FAILING = {SILVER: [DUPLICATES]}
SECOND = timedelta(seconds=1)


@pytest.fixture
def shop(open_shop):
    lasting = {"freshness": Freshness(Ages(30 * DAY, 60 * DAY))}
    return open_shop(chain(lasting, remind_after=30 * DAY))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(receivers, "ANSWER_SECONDS", 0.2)
    monkeypatch.setattr(outbox, "START_SECONDS", 0.1)


def watch(shop, start, end, step):
    """Look as a loop does, from `start` to `end` after the first run."""
    for count in range((end - start) // step + 1):
        result = notify(shop.project, shop.journal, MONDAY + start + count * step, RETRY_PAUSE)
    return result


def test_the_pauses_between_attempts_double(shop, receiver):
    receiver.is_up = False
    shop.run(MONDAY, FAILING)
    attempts = []
    for seconds in (14, 15, 29, 30, 59, 60, 119, 120):
        notify(shop.project, shop.journal, MONDAY + seconds * SECOND, RETRY_PAUSE)
        attempts.append(len(receiver.requests))
    assert attempts == [1, 2, 2, 3, 3, 4, 4, 5]
    shop.notify(MONDAY + 121 * SECOND)  # From here on, a watchdog started by cron waits too.
    assert len(receiver.requests) == 5


def test_the_good_target_beside_a_bad_one_gets_every_message_once(shop, receiver, monkeypatch):
    monkeypatch.setattr(N_MGR["ntfy"], "request_rate_per_sec", 0)
    url = f"ntfy://127.0.0.1:{receiver.server_port}/good/bad?mode=private&image=no"
    monkeypatch.setenv(ALERT_URLS, url)
    receiver.refuses = lambda message: message["topic"] == "bad"
    shop.run(MONDAY, FAILING)
    watch(shop, MINUTE, 5 * MINUTE, MINUTE)
    shop.run(MONDAY + HOUR)
    left = watch(shop, 2 * HOUR, 26 * HOUR, 2 * HOUR).undelivered
    assert receiver.kinds == ["blocked", "recovered"]
    assert "only some of its targets. It is not sent again" in left[0].error

    monkeypatch.setenv(ALERT_URLS, url.replace("/bad", ""))
    assert shop.notify(MONDAY + 26 * HOUR).undelivered == ()
    assert receiver.kinds[2:] == ["summary"]


def test_a_receiver_that_is_back_after_hours_gets_the_messages_in_order(shop, receiver):
    receiver.is_up = False
    shop.run(MONDAY, FAILING)
    watch(shop, HOUR, 5 * HOUR, HOUR)
    shop.run(MONDAY + 5 * HOUR + MINUTE)
    receiver.is_up = True
    assert watch(shop, 5 * HOUR + 2 * MINUTE, 5 * HOUR + 2 * MINUTE, HOUR).undelivered == ()
    assert receiver.kinds == ["blocked", "recovered"]


@pytest.mark.slow
def test_a_receiver_that_is_back_after_days_alone_gets_a_summary(shop, receiver, monkeypatch):
    with Receiver() as well:
        monkeypatch.setenv(ALERT_URLS, f"{receiver.url} {well.url}")
        receiver.is_up = False
        shop.run(MONDAY, FAILING)
        watch(shop, 2 * HOUR, 3 * DAY, 2 * HOUR)
        assert sum("] blocked" in request["title"] for request in receiver.requests) == 13
        given_up, _summary = shop.trust(MONDAY + 3 * DAY).undelivered
        assert "not sent again" in given_up.error
        receiver.is_up = True
        assert shop.notify(MONDAY + 3 * DAY + HOUR).undelivered == ()
        assert receiver.titles == ["[shop] summary, blocked: silver.orders is blocked"]
        assert well.kinds == ["blocked"]


def test_a_refused_alert_neither_holds_up_its_recovery_nor_follows_it(shop, receiver):
    receiver.refuses = lambda message: "blocked" in message["title"]
    shop.run(MONDAY, FAILING)
    assert shop.run(MONDAY + HOUR).undelivered == ()
    receiver.refuses = lambda message: False
    shop.notify(MONDAY + 3 * HOUR)
    assert receiver.kinds == ["recovered", "summary"]
    assert receiver.titles[1] == "[shop] summary: no alert is open"


def test_a_refused_recovery_never_follows_the_next_alert(shop, receiver):
    receiver.refuses = lambda message: "recovered" in message["title"]
    for hour, results in enumerate([FAILING, {}, FAILING]):
        shop.run(MONDAY + hour * HOUR, results)
    receiver.refuses = lambda message: False
    shop.notify(MONDAY + 5 * HOUR)
    assert receiver.kinds == ["blocked", "blocked", "summary, blocked"]


def test_a_receiver_that_never_answers_gets_five_copies_at_most(shop, receiver, impatient):
    receiver.answering.clear()
    (waiting,) = shop.run(MONDAY, FAILING).undelivered
    assert waiting.error == "receiver 1 (json://) did not answer in time."
    watch(shop, HOUR, 14 * HOUR, HOUR)
    assert sum("] blocked" in request["title"] for request in receiver.requests) == 5


def test_a_message_that_goes_unanswered_does_not_use_up_the_time_of_the_next(
    shop, receiver, impatient
):
    receiver.answering.clear()
    shop.run(MONDAY, FAILING)
    shop.run(MONDAY + HOUR)
    assert [request["type"] for request in receiver.requests] == ["failure", "success"]


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [4.5, 10])
def test_a_slow_receiver_gets_a_message_once_and_delays_no_other(
    shop, receiver, monkeypatch, seconds
):
    with Receiver() as quick:
        monkeypatch.setenv(ALERT_URLS, f"{receiver.url} {quick.url}")
        receiver.delay = seconds
        assert shop.run(MONDAY, FAILING).undelivered == ()
        shop.notify(MONDAY + HOUR)
        assert len(receiver.requests) == len(quick.requests) == 1
        assert quick.messages[0]["at"] < receiver.messages[0]["at"]


def check_old_message_is_sent_once(shop, receiver):
    shop.run(MONDAY)
    shop.journal.connection.execute(sa.schema.DropTable(DELIVERIES))
    shop.journal.alerts.enqueue(Notification(AlertKind.BROKE, "old", "body"), MONDAY - 9 * DAY)
    shop.journal.connection.execute(MESSAGES.update().values(error="Down.", tried_at=MONDAY))
    assert shop.trust(MONDAY).undelivered[0].error == "Down."
    assert not shop.journal.connection.has_table(DELIVERIES)

    def look(_):
        with Journal.open(shop.data) as journal:
            notify(shop.project, journal, MONDAY)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(look, range(4)))
    assert receiver.titles == ["old"]
    assert shop.trust(MONDAY).undelivered == ()


def test_senders_add_the_table_of_deliveries_once_and_send_an_old_message_once(shop, receiver):
    check_old_message_is_sent_once(shop, receiver)


@pytest.mark.parametrize(
    ("addresses", "url"),
    [
        (pagerduty.PAGERDUTY_API_LOOKUP, "pagerduty://key@token"),
        (opsgenie.OPSGENIE_API_LOOKUP, "opsgenie://key"),
    ],
)
def test_an_incident_service_gets_the_alert_and_no_recovery(
    shop, receiver, monkeypatch, addresses, url
):
    for region in addresses:
        monkeypatch.setitem(addresses, region, receiver.ping_url)
    receiver.body = b'{"requestId": "1"}'
    monkeypatch.setenv(ALERT_URLS, url)
    assert len(shop.run(MONDAY, FAILING).delivered) == 1
    recovered = shop.run(MONDAY + HOUR)
    assert recovered.delivered == recovered.undelivered == ()
    assert len(receiver.requests) == 1


def test_every_apprise_plugin_that_can_close_an_incident_is_known_as_an_incident_service():
    plugins = {p.__module__.rpartition(".")[2]: p.template_args for p in N_MGR.plugins()}
    closing = {
        name
        for name, arguments in plugins.items()
        if {"resolve", "close"} & set(arguments.get("action", {}).get("values", ()))
    }
    assert "pagerduty" in closing
    assert closing <= receivers._INCIDENT_SERVICES <= plugins.keys()


@pytest.mark.parametrize(
    ("url", "field", "expected"),
    [
        ("splunk://route@key", "message_type", ["CRITICAL", "CRITICAL", "RECOVERY"]),
        ("splunk://route@key?action=critical", "message_type", ["CRITICAL"] * 2),
        ("pagerduty://k@t?action=map&dedup=shop", "event_action", ["trigger"] * 2 + ["resolve"]),
        ("pagerduty://k@t?action=map", "event_action", ["trigger"] * 2),
    ],
)
def test_an_incident_with_a_fixed_key_is_closed_when_its_last_cause_is_gone(
    shop, receiver, monkeypatch, url, field, expected
):
    for region in pagerduty.PAGERDUTY_API_LOOKUP:
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, region, receiver.ping_url)
    monkeypatch.setattr(N_MGR["splunk"], "notify_url", receiver.ping_url)
    monkeypatch.setenv(ALERT_URLS, url)
    for hour, failing in enumerate([[FACTS], [FACTS, KPIS], [KPIS], []]):
        result = shop.run(MONDAY + hour * HOUR, {key: [DUPLICATES] for key in failing})
    assert [request[field] for request in receiver.requests] == expected
    assert result.undelivered == ()


def test_a_summary_of_nothing_opens_no_incident(shop, receiver, monkeypatch):
    for region in pagerduty.PAGERDUTY_API_LOOKUP:
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, region, receiver.ping_url)
    monkeypatch.setenv(ALERT_URLS, "pagerduty://key@token")
    receiver.is_up = False
    shop.run(MONDAY, FAILING)
    shop.run(MONDAY + HOUR)
    watch(shop, 2 * HOUR, 26 * HOUR, 2 * HOUR)
    receiver.is_up = True
    assert shop.notify(MONDAY + 28 * HOUR).undelivered == ()
    assert receiver.messages == []
