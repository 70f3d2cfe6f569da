"""Seeded, synthetic daily order extracts in the Delivery Audit's columns.

    python -m audit_assets_tests.benchmarks.peers.extracts DIR [--orders N] [--days N]

An order appears again each time it moves, about 3.2 times in all. The last file is yesterday's.
"""

import argparse
import shutil
import tempfile
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import accumulate
from pathlib import Path

import duckdb

from audit_assets.sql.quoting import literal

WEEKLY_RHYTHM = (1.15, 1.12, 1.08, 1.04, 0.98, 0.78, 0.85)

# `fate` is in thousandths: 0-19 canceled, 20-24 unavailable, 25-26 canceled after delivery,
# 27-29 delivered with no date, 30-34 shipped "before" approval, 35-39 never delivered.
ORDERS = """
create table orders as
with drawn as (
    select
        n,
        day + to_seconds(draw(n, 1, 43200) + draw(n, 2, 43200)) as purchased_at,
        draw(n, 3, 1000) as fate
    from (select day, unnest(range(first, last)) as n from days)
)
select
    lower(lpad(hex(scramble(n, 0)), 16, '0')) as order_id,
    'C' || (1000000 + draw(n, 4, 9000000)) as customer_id,
    fate,
    draw(n, 5, 100) < 32 as is_seen_unpaid,
    purchased_at,
    purchased_at + to_seconds(300 + draw(n, 6, 20000)) as approved_at,
    approved_at + to_seconds(14400 + draw(n, 7, 150000)) as shipped_at,
    shipped_at + to_seconds(43200 + draw(n, 8, 350000)) as delivered_at,
    date_trunc('day', purchased_at) + to_days(5 + draw(n, 9, 6)) as promised_at,
    cast(15 * exp(draw(n, 10, 100000) / 30000) as decimal(18, 2)) as amount,
    cast(5 + draw(n, 11, 4000) / 100 as decimal(18, 2)) as freight
from drawn
"""

# Each kind of event: its status, the orders that have it, its time, and the timestamps it shows.
EVENT_KINDS = (
    ("created", "is_seen_unpaid or approved_at::date > purchased_at::date", "purchased_at", 0),
    ("approved", "true", "approved_at", 1),
    ("canceled", "fate < 20", "shipped_at", 1),
    ("unavailable", "fate between 20 and 24", "shipped_at", 1),
    ("shipped", "fate >= 25", "shipped_at", 2),
    ("delivered", "fate >= 25 and fate not between 35 and 39", "delivered_at", 3),
    ("canceled", "fate in (25, 26)", "delivered_at + interval 1 day", 3),
)
SHOWN = {
    "approved_at": "approved_at",
    "shipped_at": "if(fate between 30 and 34, approved_at - interval 2 minute, shipped_at)",
    "delivered_at": "if(fate between 27 and 29, null, delivered_at)",
}


def yesterday() -> date:
    return datetime.now(UTC).date() - timedelta(days=1)


def day_of(extract: Path) -> date:
    return date.fromisoformat(extract.stem.split("_")[1])


def generate(folder: Path, orders: int, days: int, last_day: date, seed: int = 1) -> list[Path]:
    """Write one file a day into `folder`, and return them oldest first."""
    calendar = [last_day - timedelta(days=back) for back in reversed(range(days))]
    weights = list(accumulate(WEEKLY_RHYTHM[day.weekday()] for day in calendar))
    ends = [round(orders * weight / weights[-1]) for weight in weights]
    files = [folder / f"orders_{day}.csv" for day in calendar]
    folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as spill,
        duckdb.connect(config={"temp_directory": spill}) as db,
    ):
        db.execute("set enable_progress_bar = false")
        db.execute(f"create macro scramble(n, salt) as hash(hash(n * 16 + salt) // 2 + {seed:d})")
        db.execute("create macro draw(n, salt, size) as (scramble(n, salt) % size::ubigint)::int")
        db.execute(
            "create table days as select unnest(?)::timestamp as day, "
            "unnest(?) as first, unnest(?) as last",
            [calendar, [0, *ends[:-1]], ends],
        )
        db.execute(ORDERS)
        db.execute(f"create table events as {_events()} order by updated_at, order_id")
        for day, file in zip(calendar, files, strict=True):
            db.execute(
                f"copy (from events where updated_at >= timestamp '{day}' "
                f"and updated_at < timestamp '{day + timedelta(days=1)}') to {literal(str(file))}"
            )
    return files


def cached(cache: Path, orders: int, days: int, last_day: date) -> list[Path]:
    """The same files, generated once for each size and date. Other dates' are removed."""
    size = f"{orders}-orders-{days}-days"
    folder = cache / f"{size}-to-{last_day}"
    if not folder.is_dir():
        for stale in cache.glob(f"{size}-*"):
            shutil.rmtree(stale)
        unfinished = cache / f"{size}-unfinished"
        generate(unfinished, orders, days, last_day)
        unfinished.rename(folder)
    return sorted(folder.glob("orders_*.csv"))


def census(files: Sequence[Path]) -> tuple[int, int]:
    """How many orders and events the files hold. Reading them also fills the page cache."""
    with duckdb.connect() as db:
        db.execute("set enable_progress_bar = false")
        return db.execute(
            "select count(distinct order_id), count(*) from read_csv(?, all_varchar = true)",
            [[str(file) for file in files]],
        ).fetchone()


def _events() -> str:
    selects = []
    for status, condition, time, known in EVENT_KINDS:
        journey = ", ".join(
            f"{value if step < known else 'null::timestamp'} as {name}"
            for step, (name, value) in enumerate(SHOWN.items())
        )
        selects.append(
            f"select order_id, customer_id, '{status}' as status, purchased_at, {journey}, "
            f"promised_at, {time} as updated_at, amount, freight from orders where {condition}"
        )
    return f"from ({' union all '.join(selects)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--orders", type=int, default=3_000_000)
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if min(options.orders, options.days) < 1 or options.seed < 0:
        parser.error("--orders and --days are at least 1, and --seed at least 0")
    files = generate(options.folder, options.orders, options.days, yesterday(), options.seed)
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    print(f"{len(files)} synthetic files, {megabytes:,.1f} MB, in {options.folder}")


if __name__ == "__main__":
    main()
