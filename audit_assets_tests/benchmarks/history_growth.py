"""How a daily run of the Delivery Audit grows with history, timed through the real command.

    python -m audit_assets_tests.benchmarks.history_growth [--engine E] [--events N] [--olist]

The events are synthetic, two for each order. One warehouse gets them in 50 daily files, and another
gets 500 days of the same size. The two then take turns to load seven more days. The first builds
any indexes, and is left out of the result. The seventh audits whole tables. PostgreSQL has its
stock memory settings and fsync on. Trino has a 1 GB coordinator and an 8 GB worker.
"""

import argparse
import os
import resource
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import duckdb
import pytest

from audit_assets.checks.by_key import FULL_AUDIT_EVERY
from audit_assets.release.kpis import compute_totals
from audit_assets_tests.engines import postgres_server, trino_cluster
from audit_assets_tests.scenarios.test_olist import AS_OF, assert_the_figures, land_olist
from audit_assets_tests.workspace import Workspace

HISTORIES = (50, 500)
TARGET = 1.5


@contextmanager
def started(engine):
    """Gives the function that makes a target, and the one that reads the server's CPU ticks."""
    with postgres_server.running() as server:
        server.stop()
        server.start(durable=True)
        if engine == "postgres":
            pid = (server.folder / "data/postmaster.pid").read_text().split()[0]
            yield server.new_database, lambda: family_ticks(pid)
            return
        with trino_cluster.started(server.new_database(), large=True) as cluster:
            nodes = (cluster.coordinator.process.pid, cluster.worker.process.pid)
            yield cluster.new_target, lambda: sum(ticks(node, slice(13, 15)) for node in nodes)


def ticks(process, fields):
    return sum(map(int, Path(f"/proc/{process}/stat").read_text().split()[fields]))


def family_ticks(pid):
    """Of a process's children, ended or not."""
    while True:  # again if a child ends meanwhile
        ended = ticks(pid, slice(15, 17))
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        with suppress(FileNotFoundError, ProcessLookupError):
            alive = sum(ticks(child, slice(13, 15)) for child in children)
            if ended == ticks(pid, slice(15, 17)):
                return ended + alive


def land_day(workspace, day, orders):
    """The orders bought that day, and what became of those bought the day before."""
    path = workspace.land(f"orders/orders_{day}.csv")
    duckdb.sql(f"""
        copy (
            select md5((date '{day}' - age) || ' ' || i) as order_id,
                if(age = 0, 'created', if(i % 50 = 0, 'canceled', 'delivered')) as status,
                date '{day}' - age + to_seconds(hash(i) % 80000) as purchased_at,
                if(status = 'delivered' and i % 199 > 0, purchased_at + interval 1 day, null)
                    as delivered_at,
                purchased_at + to_days(if(i % 13 = 0, 0, 3)) as promised_at,
                (hash(order_id) % 30000 / 100)::decimal(12, 2) as amount
            from range({orders}) as r (i), (values (0), (1)) as v (age)
        ) to '{path}'""")


def run(workspace, as_of):
    process = workspace.start("run", "--as-of", as_of)
    output = process.communicate()
    assert process.returncode == 0, output


def timed(server_ticks, title, workspace, as_of):
    """Gives the seconds that passed, and those of CPU in the server and in the command."""

    def read():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        server = server_ticks() / os.sysconf("SC_CLK_TCK")
        return time.monotonic(), server, usage.ru_utime + usage.ru_stime

    before = read()
    run(workspace, as_of)
    seconds = [now - then for now, then in zip(read(), before, strict=True)]
    print(f"{title}: {describe(seconds)}; load average {os.getloadavg()[0]:.1f}", flush=True)
    return seconds


def describe(seconds):
    return "{:.1f} s; CPU {:.1f} s in the server and {:.1f} s in the command".format(*seconds)


def verify(shop, as_of):
    """The same files must give the same days and the same KPIs on DuckDB."""
    reference = Workspace(shop.root / "on_duckdb")
    reference.data.root.mkdir(parents=True)
    reference.data.landing.symlink_to(shop.data.landing)
    run(reference, as_of)
    days = "select * from gold.daily_kpis order by order_date"
    assert shop.rows(days) == reference.rows(days)
    ours, theirs = (compute_totals(each.data, each.project).values() for each in (shop, reference))
    assert list(map(float, ours)) == pytest.approx(list(map(float, theirs)), rel=1e-12)


def compare(shops, server_ticks, orders):
    """`shops` has a workspace for each number of days of history."""
    names = {days: f"{2 * orders * days:,} events" for days in shops}
    day = datetime.now(UTC).date() - timedelta(FULL_AUDIT_EVERY)
    for days, shop in shops.items():
        for age in range(days):
            land_day(shop, day - timedelta(age), orders)
        timed(server_ticks, f"{names[days]}, first build", shop, day)
    samples = {days: [] for days in shops}
    for number in range(1, FULL_AUDIT_EVERY + 1):
        day += timedelta(1)
        for days, shop in shops.items():
            land_day(shop, day, orders)
            samples[days].append(timed(server_ticks, f"{names[days]}, day {number}", shop, day))
    usual, weekly = [], []
    for days, shop in shops.items():
        _, *by_key, whole = samples[days]
        seconds = [median(each) for each in zip(*by_key, strict=True)]
        print(f"One more day after {names[days]}, median of {len(by_key)}: {describe(seconds)}")
        usual.append(seconds[0])
        weekly.append(seconds[0] * (FULL_AUDIT_EVERY - 1) + whole[0])
        verify(shop, day)
    print(
        f"With ten times the history: {usual[1] / usual[0]:.2f} times as long, and "
        f"{weekly[1] / weekly[0]:.2f} times with the whole audit spread in "
        f"(target: at most {TARGET}). The KPIs are DuckDB's."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=("postgres", "trino"), default="postgres")
    parser.add_argument("--events", type=int, default=1_000_000, help="in the shorter history")
    parser.add_argument("--olist", action="store_true", help="also time a first build of Olist")
    options = parser.parse_args()
    with started(options.engine) as (new_target, server), tempfile.TemporaryDirectory() as folder:
        if options.olist:
            olist = Workspace(Path(folder, "olist"), new_target())
            land_olist(olist)
            timed(server, "Olist", olist, AS_OF)
            assert_the_figures(olist.released)
        if options.events:
            shops = {days: Workspace(Path(folder, str(days)), new_target()) for days in HISTORIES}
            compare(shops, server, options.events // HISTORIES[0] // 2)


if __name__ == "__main__":
    main()
