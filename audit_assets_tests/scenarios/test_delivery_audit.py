"""The Delivery Audit's own rules, on a handful of orders."""

import json
import random
from datetime import date
from decimal import Decimal

import pytest

from audit_assets.outcomes import Status

HEADER = "order_id,customer_id,status,purchased_at,delivered_at,promised_at,updated_at,amount"
GOLD = ("gold.fact_orders", "gold.order_findings", "gold.daily_kpis")


def at(day, hour=9):
    return f"2026-03-{day:02} {hour:02}:00:00" if day else ""


def order(order_id, status="created", bought=1, delivered=None, promised=5, updated="", amount=10):
    times = f"{at(bought)},{at(delivered, 11)},{at(promised, 0)},{updated}"
    return f"{order_id},c{order_id},{status},{times},{amount}"


def land_orders(workspace, day, *rows):
    workspace.land(f"orders/orders_2026-03-{day:02}.csv", HEADER, *rows)


def fact(workspace, columns):
    return workspace.rows(f"select {columns} from gold.fact_orders order by order_id")


def test_three_columns_of_one_file_are_enough(workspace):
    workspace.land(
        "orders/pedidos.csv", "Pedido;Situação;Data da Compra", "001;ENTREGUE;25/02/2026"
    )
    outcomes = workspace.run().good()
    assert outcomes["silver.payments"].status is Status.NOT_CONNECTED
    columns = (
        "order_id, status, order_date, flag_missing_delivery_date, flag_no_payment, flag_no_items"
    )
    assert workspace.released(f"select {columns} from gold.fact_orders") == [
        ("001", "delivered", date(2026, 2, 25), True, None, None)
    ]


@pytest.mark.parametrize("row", [order(""), order(" "), order("2", "teleported"), order("2", "")])
def test_a_blank_key_or_an_unknown_status_is_stopped_before_bronze(workspace, row):
    land_orders(workspace, 1, order("1"), row)
    assert workspace.run().failed == {"bronze.orders": "blocked"}
    assert not workspace.data.current_release.exists()


@pytest.mark.parametrize("days", [(1, 1), (1, 2), (2, 1)])
def test_the_last_event_wins_whatever_file_it_came_in(workspace, days):
    delivered = order("1", "delivered", delivered=1)
    created = order("1", "created")
    if days[0] == days[1]:
        land_orders(workspace, 1, delivered, created)
    else:
        land_orders(workspace, days[0], delivered)
        workspace.run().good()
        land_orders(workspace, days[1], created)
    workspace.run().good()
    assert fact(workspace, "status") == [("delivered",)]


def test_a_new_order_stamped_before_all_loaded_rows_reaches_gold(workspace):
    land_orders(workspace, 5, order("1", bought=5))
    workspace.run().good()
    land_orders(workspace, 6, order("2", bought=1))
    workspace.run().good()
    assert fact(workspace, "order_id") == [("1",), ("2",)]


def test_gold_follows_a_day_that_an_order_left_and_an_order_that_fell_overdue(workspace):
    land_orders(workspace, 1, order("1"), order("2", bought=2, promised=9))
    workspace.run(as_of=date(2026, 3, 5)).good()
    assert fact(workspace, "is_overdue") == [(False,), (False,)]

    outcomes = workspace.run(as_of=date(2026, 3, 6)).good()
    assert fact(workspace, "is_overdue") == [(True,), (False,)]
    assert outcomes["gold.fact_orders"].message == "rebuilt affected keys: 1 in, 1 out"

    land_orders(workspace, 2, order("1", bought=2, updated=at(3)))
    workspace.run(as_of=date(2026, 3, 6)).good()
    assert workspace.released("select order_date, orders from gold.daily_kpis") == [
        (date(2026, 3, 2), 2)
    ]


def test_a_source_that_connects_later_changes_every_order(workspace):
    land_orders(workspace, 1, order("1"), order("2", "Cancelled"), order("3", "canceled"))
    workspace.run().good()
    header = "order_id,payment_sequential,payment_value"
    workspace.land("payments/2026-03-01.csv", header, "1,1,10.01", "2,1,4.00", "2,2,4.00")
    workspace.run().good()
    assert fact(workspace, "flag_no_payment, flag_payment_mismatch, loss_amount") == [
        (False, False, 0),
        (False, True, 8),
        (True, False, 10),
    ]


def test_the_latest_batch_that_mentions_an_order_has_all_its_items(workspace):
    header = "order_id,order_item_id,price,freight"
    land_orders(workspace, 1, order("1"), order("2"))
    for day, rows in [
        (1, ["1,1,5.00,1.00", "1,2,5.00,"]),
        (3, ["1,1,7.00,0.50"]),
        (2, ["1,3,9.00,0"]),
    ]:
        workspace.land(f"order_items/2026-03-0{day}.csv", header, *rows)
        workspace.run().good()
    assert fact(workspace, "item_count, order_value") == [(1, Decimal("7.50")), (0, 10)]


def test_lateness_is_by_day_unless_the_project_says_by_time(workspace):
    workspace.copy_delivery_audit()
    land_orders(
        workspace, 6, order("1", "delivered", delivered=5), order("2", "delivered", delivered=6)
    )
    workspace.run().good()
    assert fact(workspace, "is_late, delivery_days") == [(False, 4), (True, 5)]
    workspace.edit("audit_project.yml", "+late_by: day", "+late_by: time")
    workspace.run().good()
    assert fact(workspace, "is_late") == [(True,), (True,)]


def test_days_end_at_midnight_in_the_projects_time_zone(workspace):
    workspace.copy_delivery_audit()
    workspace.edit("audit_project.yml", "timezone: UTC", "timezone: America/Sao_Paulo")
    workspace.land(
        "orders/2026-03-09.csv",
        "order_id,status,purchased_at,delivered_at,promised_at",
        "1,delivered,2026-03-02T02:59:59Z,2026-03-06T02:59:59Z,2026-03-05T03:00:00Z",
        "2,delivered,2026-03-02T03:00:00Z,2026-03-06T03:00:00Z,2026-03-06T02:59:59Z",
        "3,shipped,2026-03-02T12:00:00Z,,2026-03-10T02:59:59Z",
        "4,shipped,2026-03-02T12:00:00Z,,2026-03-10T03:00:00Z",
    )
    workspace.run(as_of=date(2026, 3, 10)).good()
    assert fact(workspace, "day(order_date), is_late, is_overdue") == [
        (1, False, False),
        (2, True, False),
        (2, None, True),
        (2, None, False),
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("from joined", "from joined where status <> 'canceled'"),
        ("orders.amount + ", "2 * orders.amount + "),
    ],
)
def test_gold_that_drops_orders_or_money_does_not_reconcile(workspace, old, new):
    workspace.copy_delivery_audit()
    workspace.edit("models/gold/fact_orders.sql", old, new)
    land_orders(workspace, 1, order("1"), order("2", "canceled"))
    assert workspace.run().result("gold.fact_orders", "reconciles_with_silver").blocks


def random_files(rng):
    """Within one file, lines of the same key have the same money, or the file would be blocked."""

    def an_order(day):
        status = rng.choice(["created", "shipped", "delivered", "canceled"])
        delivered, updated = rng.choice([None, 4, 6]), rng.choice(["", at(7)])
        number = rng.randrange(5)
        return order(number, status, rng.randint(1, 3), delivered, 5, updated, number + day)

    for day in (7, 8):
        ids = rng.sample(range(6), 3)
        yield f"orders/2026-03-0{day}.csv", [HEADER, *(an_order(day) for _ in range(6))]
        items = [f"{i},{n},{rng.randint(1, 3)}" for i in ids for n in range(rng.randint(1, 2))]
        yield f"order_items/2026-03-0{day}.csv", ["order_id,order_item_id,price", *items]
        payments = [f"{i},{rng.randint(1, 2)},{i + day}" for i in ids * 2]
        yield (
            f"payments/2026-03-0{day}.csv",
            ["order_id,payment_sequential,payment_value", *payments],
        )
        yield (
            f"customers/2026-03-0{day}.csv",
            ["customer_id,uf", *(f"c{i},{rng.choice('AB')}" for i in ids)],
        )


@pytest.mark.parametrize("seed", range(3))
def test_any_split_repetition_and_order_of_files_ends_as_one_full_build(new_workspace, seed):
    rng = random.Random(seed)
    files = list(random_files(rng))
    first = files.pop(rng.choice([0, 4]))
    rng.shuffle(files)
    stepwise, at_once = new_workspace(), new_workspace()
    for number, (name, lines) in enumerate([first, *files]):
        stepwise.land(name, *lines)
        stepwise.land(name.replace(".csv", " copy.csv"), *lines)
        at_once.land(name, *lines)
        if rng.random() < 0.6:
            stepwise.run(as_of=date(2026, 3, 1 + number)).good()
    stepwise.run().good()
    at_once.run().good()
    assert stepwise.contents(*GOLD) == at_once.contents(*GOLD)


@pytest.mark.parametrize(("amount", "revenue", "loss"), [("", None, None), (10, 10, 0)])
def test_money_that_the_extracts_lack_is_not_shown_as_zero(workspace, amount, revenue, loss):
    land_orders(workspace, 1, order(1, amount=amount))
    kpis = json.loads(workspace.invoke("run", "--json").stdout)["kpis"]
    assert (kpis["Revenue"], kpis["Loss"]) == (revenue, loss)
