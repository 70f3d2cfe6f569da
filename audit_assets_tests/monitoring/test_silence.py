"""Ways in which a failure could go unheard, or be called over while it lasts."""

from dataclasses import replace

import pytest

from audit_assets.outcomes import RELEASE, Status
from audit_assets_tests.monitoring.shop import (
    DAY,
    DUPLICATES,
    FACTS,
    HOUR,
    KPIS,
    MINUTE,
    MONDAY,
    ORDERS,
    SILVER,
    chain,
    model,
    project_of,
    source,
)

LATER = MONDAY + HOUR


def partial_run(shop, at, *keys):
    run = shop.start(at)
    for key in keys:
        shop.build(run, key, at)
    shop.journal.run_ended(run, at, True)
    shop.notify(at)


def test_a_message_too_long_for_its_receiver_arrives_cut_and_holds_up_no_other(open_shop, receiver):
    shop = open_shop(project_of(source(), source("payments")))
    receiver.longest = 2_000
    wordy = [replace(DUPLICATES, message="Many keys repeat. " * 100)]
    shop.run(MONDAY, dict.fromkeys(shop.project.tables, wordy))
    assert shop.run(LATER).undelivered == ()
    assert receiver.kinds == ["blocked", "recovered"]
    assert receiver.messages[0]["message"].endswith("see `audit-assets status`.")


@pytest.mark.parametrize("overdue_first", [True, False])
def test_a_hung_run_is_not_excused_by_one_that_only_waited_for_its_lock(
    shop, receiver, overdue_first
):
    shop.start(MONDAY)
    at = LATER if overdue_first else MONDAY + MINUTE
    shop.notify(at)
    second = shop.start(at)
    shop.build(second, ORDERS, at, status=Status.BROKE, message="Locked.")
    shop.journal.run_ended(second, at, False)
    assert [incident.kind for incident in shop.notify(LATER).incidents] == ["hung", "broke"]
    assert not any("recovered" in message["message"] for message in receiver.messages)
    blocked = shop.run(LATER + MINUTE, {ORDERS: [DUPLICATES]})
    assert [incident.kind for incident in blocked.incidents] == ["blocked"]


@pytest.mark.parametrize(("ends_after", "kind"), [(2 * MINUTE, "broke"), (HOUR, "hung")])
def test_a_run_that_dies_after_a_retry_that_worked_is_an_alert(shop, receiver, ends_after, kind):
    run = shop.start(MONDAY)
    for _ in range(2):
        shop.build(run, ORDERS, MONDAY, status=Status.BROKE, message="Locked.")
    shop.build(run, ORDERS, MONDAY + MINUTE)
    shop.journal.run_ended(run, MONDAY + ends_after, False, "Its process died.")
    shop.notify(MONDAY + ends_after)
    assert receiver.kinds == [kind]


def test_with_no_schedule_or_deadline_a_table_never_built_is_missed_at_its_error_after(
    shop, receiver
):
    assert shop.notify(MONDAY).incidents == shop.notify(MONDAY + 50 * HOUR).incidents == ()
    shop.notify(MONDAY + 51 * HOUR)
    assert receiver.kinds == ["missed"]
    assert "its error_after, 2026-03-04 08:00 UTC; never built" in receiver.messages[0]["message"]


def test_a_failing_table_that_was_removed_is_not_said_to_pass(shop, receiver):
    shop.run(MONDAY, {KPIS: [DUPLICATES]})
    shop.project = project_of(source(), model(SILVER, ORDERS))
    shop.notify(LATER)
    assert receiver.titles[1] == "[shop] recovered: gold.kpis is no longer in the project"


def test_a_look_into_the_future_does_not_put_off_reminders(shop, receiver):
    shop.run(MONDAY, {ORDERS: [DUPLICATES]})
    shop.notify(MONDAY + 300 * DAY)
    heard = len(receiver.messages)
    for hours in (25, 26, 50):
        shop.notify(MONDAY + hours * HOUR)
    assert receiver.kinds[heard:] == ["reminder, blocked"] * 2


def test_a_reminder_of_lost_data_says_since_when_it_was_first_missed(shop, receiver):
    shop.run(MONDAY)
    shop.data.warehouse.unlink()
    shop.notify(LATER)
    shop.notify(LATER + DAY)
    assert "Since: 2026-03-02 07:00 UTC (24h ago)." in receiver.messages[1]["message"]


def test_a_table_left_behind_by_a_partial_run_says_so(shop, receiver):
    shop.run(MONDAY)
    partial_run(shop, LATER, ORDERS)
    answer = shop.trust(LATER + HOUR)
    assert answer.trusted and receiver.kinds == []
    assert answer.tables[SILVER].warnings == (
        "It was built before the last change to bronze.orders, 2026-03-02 07:00 UTC.",
    )
    shop.run(LATER + HOUR)
    run = shop.start(LATER + 2 * HOUR)
    shop.build(run, ORDERS, LATER + 2 * HOUR)
    assert not any(table.warnings for table in shop.trust(LATER + 2 * HOUR).tables.values())


def test_a_new_warehouse_is_trusted_only_as_far_as_it_is_rebuilt(shop, receiver):
    shop.run(MONDAY)
    shop.data.warehouse.unlink()
    shop.notify(LATER)
    shop.journal.note_warehouse({})
    partial_run(shop, LATER, ORDERS)
    assert shop.states(LATER) == ["trusted", "never_built", "never_built", "never_built"]
    assert receiver.kinds == ["broke"]
    shop.run(LATER + HOUR)
    assert shop.trust(LATER + HOUR).trusted and receiver.kinds == ["broke", "recovered"]


def test_a_warehouse_restored_from_an_older_copy_is_not_trusted(shop):
    shop.run(MONDAY)
    shop.run(LATER)
    shop.journal.note_warehouse({ORDERS: 2, SILVER: 3, FACTS: 2, KPIS: 2})
    assert shop.trust(LATER).trusted
    shop.journal.note_warehouse({ORDERS: 2, SILVER: 2, FACTS: 1, KPIS: 2})
    assert shop.states(LATER) == ["trusted", "trusted", "never_built", "trusted"]


def test_what_may_hold_retracted_rows_is_not_trusted_until_it_is_rebuilt(open_shop, receiver):
    shop = open_shop(chain())
    shop.run(MONDAY)
    shop.journal.note_retraction([*shop.project.tables, RELEASE], LATER)
    assert shop.states(LATER) == ["stale", "stale", "blocked", "blocked"]
    partial_run(shop, LATER + MINUTE, ORDERS)
    assert shop.states(LATER + MINUTE)[:2] == ["trusted", "stale"] and receiver.kinds == []
    shop.notify(LATER + HOUR)
    assert receiver.titles == ["[shop] stale: retracted rows can still be read"]
    shop.run(LATER + HOUR)
    assert shop.trust(LATER + HOUR).trusted and receiver.kinds == ["stale", "recovered"]


def test_after_a_retraction_readers_are_not_said_to_have_the_last_good_version(shop, receiver):
    shop.run(MONDAY)
    shop.journal.note_retraction(shop.project.tables, LATER)
    shop.run(LATER, {ORDERS: [DUPLICATES]})
    shop.notify(LATER + HOUR)
    assert receiver.kinds == ["blocked"]
    assert "Readers see: what a retraction has left" in receiver.messages[0]["message"]
