"""A synthetic shop. A day's orders depend on its date alone, so any day can be written again."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache

ORDERS_BY_WEEKDAY = (150, 145, 140, 135, 120, 90, 100)
LONGEST_JOURNEY = timedelta(days=25)
# State: its share of the orders, its usual days in transit, its first postcode prefix.
STATES = {
    "SP": (42, 2, 1000), "RJ": (14, 4, 20000), "MG": (12, 3, 30000), "RS": (7, 4, 90000),
    "PR": (6, 3, 80000), "BA": (6, 6, 40000), "SC": (4, 4, 88000), "PE": (4, 6, 50000),
    "CE": (3, 7, 60000), "AM": (2, 8, 69000),
}  # fmt: skip
PAYMENT_TYPES = ("pix", "credit_card", "boleto")

Row = dict[str, object]


@dataclass(frozen=True)
class Order:
    id: str
    state: str
    postcode: str
    promised_at: datetime
    journey: tuple[tuple[str, datetime], ...]
    """Each status it reaches, and when."""
    items: tuple[tuple[Decimal, Decimal], ...]
    payments: tuple[Decimal, ...]
    payment_type: str
    fault: str = ""

    def as_of(self, day: date) -> Row:
        """The order as an extract taken that evening shows it."""
        steps = [(status, at) for status, at in self.journey if at.date() <= day]
        times = dict(steps)
        if self.fault == "no_delivery_time":
            times.pop("delivered", None)
        if self.fault == "shipped_early" and "shipped" in times:
            times["shipped"] = times["approved"] - timedelta(minutes=5)
        return {
            "order_id": self.id,
            "customer_id": f"C-{self.id}",
            "status": steps[-1][0],
            "purchased_at": times["created"],
            "approved_at": times.get("approved"),
            "shipped_at": times.get("shipped"),
            "delivered_at": times.get("delivered"),
            "promised_at": self.promised_at,
            "updated_at": steps[-1][1],
        }


def _money(amount: float) -> Decimal:
    return Decimal(round(amount * 100)) / 100


def _make_journey(rng: random.Random, day: date, transit: int) -> tuple[tuple[str, datetime], ...]:
    created = datetime.combine(day, time()) + timedelta(seconds=rng.randrange(86_400))
    approved = created + timedelta(minutes=rng.randrange(10, 900))
    shipped = approved + timedelta(minutes=rng.randrange(240, 3_000))
    delivered = shipped + timedelta(hours=round(min(transit * rng.lognormvariate(0, 0.4), 18) * 24))
    times = {"created": created, "approved": approved, "shipped": shipped, "delivered": delivered}
    steps = tuple(times.items())
    fate = rng.random()
    if fate < 0.025:
        return (*steps[:2], ("canceled", shipped))
    if fate < 0.032:
        return (*steps[:2], ("unavailable", shipped))
    if fate < 0.040:
        return steps[:3]  # lost on the way, and so overdue one day
    if fate < 0.044:
        return (*steps, ("canceled", delivered + timedelta(days=2)))
    return steps


def _make_order(rng: random.Random, day: date, number: int) -> Order:
    state = rng.choices(list(STATES), [share for share, _, _ in STATES.values()])[0]
    _, transit, postcode = STATES[state]
    items = tuple(
        (_money(rng.lognormvariate(4.2, 0.7)), _money(rng.uniform(6, 12) + 2 * transit))
        for _ in range(rng.choices((1, 2, 3), (82, 14, 4))[0])
    )
    total = sum((price + freight for price, freight in items), Decimal(0))
    voucher = min(Decimal(10), total)
    order = Order(
        f"SYN-{day:%y%m%d}-{number:03}",
        state,
        f"{postcode + rng.randrange(900):05}",
        datetime.combine(day, time()) + timedelta(days=transit + 4),
        _make_journey(rng, day, transit),
        items,
        (total - voucher, voucher) if rng.random() < 0.05 else (total,),
        rng.choices(PAYMENT_TYPES, (45, 45, 10))[0],
    )
    faulty = (
        replace(order, fault="no_delivery_time"),
        replace(order, fault="shipped_early"),
        replace(order, items=()),
        replace(order, payments=()),
        replace(order, payments=(total + Decimal("7.50"),)),
    )
    draw = rng.randrange(250)
    return faulty[draw] if draw < len(faulty) else order


@cache
def orders_of(day: date) -> tuple[Order, ...]:
    rng = random.Random(day.toordinal())
    count = round(ORDERS_BY_WEEKDAY[day.weekday()] * rng.uniform(0.9, 1.1))
    return tuple(_make_order(rng, day, number) for number in range(1, count + 1))


def make_extracts(day: date, opened: date) -> Iterator[tuple[str, list[Row]]]:
    """Yield each source's rows for one day, of a shop that took its first order on `opened`."""
    first = max(opened, day - LONGEST_JOURNEY)
    recent = (o for n in range((day - first).days + 1) for o in orders_of(first + timedelta(n)))
    yield "orders", [o.as_of(day) for o in recent if any(at.date() == day for _, at in o.journey)]
    new = orders_of(day)
    items: list[Row] = [
        {"order_id": o.id, "order_item_id": n, "price": f"{price:.2f}", "freight": f"{freight:.2f}"}
        for o in new
        for n, (price, freight) in enumerate(o.items, 1)
    ]
    yield "order_items", items
    payments: list[Row] = [
        {
            "order_id": o.id,
            "payment_sequential": n,
            "payment_type": o.payment_type if n == 1 else "voucher",
            "payment_value": f"{value:.2f}",
        }
        for o in new
        for n, value in enumerate(o.payments, 1)
    ]
    yield "payments", payments
    customers: list[Row] = [
        {
            "customer_id": f"C-{o.id}",
            "customer_zip_code_prefix": o.postcode,
            "customer_state": o.state,
        }
        for o in new
    ]
    yield "customers", customers
