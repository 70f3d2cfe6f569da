from datetime import timedelta

import pytest

from audit_assets.project.model.calendars import holiday_name
from audit_assets_tests.checks.history import shops
from audit_assets_tests.checks.history.replay import connect, replay

pytestmark = pytest.mark.slow

KINDS = ("cut", "missing", "scaled", "emptied", "resent", "canceled", "future")


def tally_of(name, every):
    connection = connect()
    shops.open_shop(connection, shops.SHOPS[name], days=105, seed=7)
    first, last = (shops.START + timedelta(days=days) for days in (35, 104))
    empty = shops.SHOPS[name].sends_empty_files
    return replay(connection, shops.FEEDS, first, last, every=every, sends_empty_files=empty)


@pytest.mark.parametrize("name", shops.SHOPS)
def test_true_days_of_a_synthetic_shop_are_let_in(name):
    tally = tally_of(name, every=0)
    assert len(tally.days) == 70
    assert len(tally.blocked) <= (1 if name.startswith("5 a day") else 0), tally.blocked
    assert len(tally.warned) <= 1, tally.warned


@pytest.mark.parametrize("name", ["30 a day", "weekdays only"])
def test_corrupted_days_of_a_synthetic_shop_are_caught(name):
    tally = tally_of(name, every=11)
    assert {case[0] for case in tally.tried} >= set(KINDS)
    missed = [(case, day) for case, days in tally.missed.items() for day in days]
    missed = [(case, day) for case, day in missed if case[0] in KINDS]
    # A shop this small can have a true holiday of one order, or of none.
    assert [m for m in missed if not (m[0][0] == "cut" and holiday_name("BR", m[1]))] == []
