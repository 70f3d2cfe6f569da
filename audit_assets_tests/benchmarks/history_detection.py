"""How often the checks on history block a true day, and how often they catch a corrupted one.

    python -m audit_assets_tests.benchmarks.history_detection olist DATA_DIR
    python -m audit_assets_tests.benchmarks.history_detection shops
    python -m audit_assets_tests.benchmarks.history_detection speed

DATA_DIR/landing holds the Olist data as daily extracts, a folder for each source. They are read
and judged under the declarations of the Delivery Audit.
"""

import argparse
import json
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from audit_assets.checks.history.daily import check_days
from audit_assets.checks.history.past import Past
from audit_assets.checks.history.profiling import profile_batches
from audit_assets.checks.history.roles import infer_roles
from audit_assets.ingest.landing.files import scan
from audit_assets.ingest.loader.batches import Pending
from audit_assets.ingest.loader.loading import load
from audit_assets.project.loading import load_project
from audit_assets.settings import DELIVERY_AUDIT, DataDir
from audit_assets_tests.checks.history import shops
from audit_assets_tests.checks.history.replay import (
    NOW,
    Feed,
    arrival,
    connect,
    profiles_by_day,
    project_of,
    replay,
    source,
)

KINDS = ("cut", "missing", "scaled", "emptied", "resent", "canceled", "future", "thinned")
JOURNEY = ("purchased_at", "approved_at", "shipped_at", "delivered_at")


def olist_feeds(project):
    tables = {table.name: table for table in project.sources}
    return (
        Feed(
            tables["orders"],
            optional=("customer_id", *JOURNEY[1:], "promised_at"),
            status="status",
            events=JOURNEY,
        ),
        Feed(tables["order_items"], ("price", "freight"), ("freight", "seller_id")),
        Feed(tables["payments"], ("payment_value",), ("payment_type", "payment_installments")),
        Feed(tables["customers"], optional=("customer_city", "customer_state")),
    )


def load_olist(connection, project, data_dir):
    for table in project.sources:
        files = scan(DataDir(data_dir), table).files
        with tempfile.TemporaryDirectory() as scratch:
            load(
                connection,
                table,
                [Pending(file, number, file.day) for number, file in enumerate(files, 1)],
                into=table.name,
                set_aside_into="set_aside",
                timezone=project.timezone,
                loaded_at=NOW,
                scratch=Path(scratch),
                progress=lambda _: None,
            )
        connection.execute(f"alter table {table.name} drop column _batch_id")


def rates(tally):
    caught = [tally.caught(kind) for kind in KINDS]
    return " | ".join("-" if rate is None else f"{rate:.1%}" for rate in caught)


def show_alarms(tally):
    for title, days in (("blocked", tally.blocked), ("warned", tally.warned)):
        print(f"True days {title}: {len(days)} of {len(tally.days)}")
        for day in sorted(days):
            print(*(f"  {message}" for message in days[day]), sep="\n")


def olist(args):
    connection = connect()
    project = load_project(DELIVERY_AUDIT)
    load_olist(connection, project, args.data_dir)
    period = date(2017, 3, 1), date(2018, 8, 20)
    tally = replay(connection, olist_feeds(project), *period, every=args.every, project=project)
    show_alarms(tally)
    for case, tried in sorted(tally.tried.items()):
        missed = tally.missed[case]
        print(f"{1 - len(missed) / tried:7.1%} of {tried}", *case, *missed[:12])
    print(" | ".join(KINDS), rates(tally), sep="\n")


def synthetic(args):
    print("shop | true days blocked | warned |", " | ".join(KINDS))
    for name, shop in shops.SHOPS.items():
        connection = connect()
        shops.open_shop(connection, shop, days=392, seed=args.seed)
        first, last = (shops.START + timedelta(days=days) for days in (28, 391))
        options = {"every": args.every, "sends_empty_files": shop.sends_empty_files}
        tally = replay(connection, shops.FEEDS, first, last, **options)
        warned = len(tally.warned) / len(tally.days)
        print(f"{name} | {tally.false_alarms:.1%} | {warned:.1%} | {rates(tally)}")
        if args.verbose:
            show_alarms(tally)


def timed(title, action, times=3):
    best = (float("inf"), 0)
    for _ in range(times):
        wall, cpu = time.perf_counter(), time.process_time()
        value = action()
        best = min(best, (time.perf_counter() - wall, time.process_time() - cpu))
    print(f"{title}: {best[0] * 1000:,.1f} ms, {best[1] * 1000:,.1f} ms of CPU")
    return value


def speed(args):
    connection = connect()
    table = source("orders", group_by="status", event_time=JOURNEY)
    project = project_of(table)

    def generate(batches, rows):
        connection.execute(
            f"""create or replace table orders as
            select md5(i::varchar) as order_id, md5((-i)::varchar) as customer_id,
                ['created', 'approved', 'shipped', 'delivered'][i % 4 + 1] as status,
                to_timestamp(1704067200 + i * 86400 // {rows}) as purchased_at,
                case when i % 4 > 0 then purchased_at end as approved_at,
                case when i % 4 > 1 then purchased_at end as shipped_at,
                case when i % 4 > 2 then purchased_at end as delivered_at,
                (hash(i) % 50000 / 100)::decimal(12, 2) as amount,
                date '2024-01-01' + (i // {rows})::integer as _batch_day
            from range({batches * rows}) as numbers(i)"""
        )

    generate(60, 160_000)
    connection.execute(
        "create table staged as select *, dayofyear(_batch_day) _batch_id from orders"
    )
    columns = {row[0]: row[1] for row in connection.execute("describe staged").fetchall()}

    def profile():
        def query(sql):
            return connection.execute(sql).fetchall()

        return profile_batches(query, "staged", table, infer_roles(project, table, columns), NOW)

    stored = json.dumps(timed("Profile 9.6M rows in 60 batches", profile)[1].to_json())
    print(f"One profile: {len(stored)} bytes")
    generate(701, 500)
    profiles = timed(
        "Profile 701 batches of 500 rows",
        lambda: profiles_by_day(connection, project, table, "from orders"),
    )
    days = sorted(profiles)
    for new in (1, 600):
        past = Past([arrival(day, profiles[day], day >= days[-new]) for day in days])
        timed(
            f"Judge {new} new days of 701",
            lambda past=past: check_days(project, table, past, today=NOW.date(), now=NOW),
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--every", type=int, default=1, help="corrupt each N-th day; 0 for none")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="list the shops' false alarms")
    commands = parser.add_subparsers(required=True)
    real = commands.add_parser("olist")
    real.add_argument("data_dir", type=Path)
    real.set_defaults(run=olist)
    commands.add_parser("shops").set_defaults(run=synthetic)
    commands.add_parser("speed").set_defaults(run=speed)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
