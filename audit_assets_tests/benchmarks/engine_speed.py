"""The Delivery Audit on one engine, timed through the real command.

    python -m audit_assets_tests.benchmarks.engine_speed [--engine E] [--events N] [--olist]

PostgreSQL is Debian's, on loopback, with its stock memory settings and fsync on. The events are
synthetic: two for each order, in 50 daily files; one more day is then loaded by itself.
"""

import argparse
import os
import resource
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from audit_assets_tests.engines.postgres_server import running
from audit_assets_tests.scenarios.test_olist import AS_OF, assert_the_figures, land_olist
from audit_assets_tests.workspace import Workspace

DAYS = 50


@contextmanager
def targets(engine):
    if engine == "duckdb":
        yield None, lambda: None
        return
    with running() as server:
        server.stop()
        server.start(durable=True)
        if engine == "postgres":
            yield server, server.new_database
        else:
            from audit_assets_tests.engines import trino_cluster

            with trino_cluster.targets(server) as factory:
                yield server, factory


def land_day(workspace, number, orders):
    """The orders bought that day, and the deliveries of those bought the day before."""
    (day,) = duckdb.sql(f"select current_date - {DAYS - number}").fetchall()[0]
    path = workspace.land(f"orders/orders_{day}.csv")
    duckdb.sql(f"""
        copy (
            select md5(({number} - late) || ' ' || i) as order_id,
                if(late = 1, 'delivered', 'created') as status,
                date '{day}' - late + to_seconds(hash(i) % 80000) as purchased_at,
                if(late = 1, purchased_at + interval 1 day, null) as delivered_at,
                purchased_at + interval 3 day as promised_at,
                (hash(i + 1) % 30000 / 100)::decimal(12, 2) as amount
            from range({orders}) as r (i), (values (0), (1)) as v (late)
        ) to '{path}'""")


def cpu_seconds(server):
    """Of the commands that have ended, and of PostgreSQL's processes, ended or not."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    if server is None:
        return usage.ru_utime + usage.ru_stime, 0
    pid = (server.folder / "data/postmaster.pid").read_text().split()[0]
    return usage.ru_utime + usage.ru_stime, family_ticks(pid) / os.sysconf("SC_CLK_TCK")


def family_ticks(pid):
    def ticks(process, fields):
        return sum(map(int, Path(f"/proc/{process}/stat").read_text().split()[fields]))

    while True:  # again if a child ends meanwhile
        ended = ticks(pid, slice(15, 17))
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        with suppress(FileNotFoundError, ProcessLookupError):
            alive = sum(ticks(child, slice(13, 15)) for child in children)
            if ended == ticks(pid, slice(15, 17)):
                return ended + alive


def timed(server, title, workspace, *options):
    started, before = time.monotonic(), cpu_seconds(server)
    done = workspace.command("run", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    here, there = (now - then for now, then in zip(cpu_seconds(server), before, strict=True))
    print(
        f"{title}: {time.monotonic() - started:.1f} s; CPU {here:.1f} s in the command and "
        f"{there:.1f} s in PostgreSQL; load average {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=("duckdb", "postgres", "trino"), default="postgres")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--olist", action="store_true")
    options = parser.parse_args()
    with targets(options.engine) as (server, new_target), tempfile.TemporaryDirectory() as folder:
        if options.olist:
            olist = Workspace(Path(folder, "olist"), new_target())
            land_olist(olist)
            timed(server, "Olist", olist, "--as-of", AS_OF)
            assert_the_figures(olist.released)
        if options.events:
            shop, orders = (
                Workspace(Path(folder, "events"), new_target()),
                options.events // DAYS // 2,
            )
            for number in range(-1, DAYS - 1):
                land_day(shop, number, orders)
            timed(server, f"{options.events:,} events", shop)
            land_day(shop, DAYS - 1, orders)
            timed(server, "one more day", shop)
            land_day(shop, DAYS, orders)
            timed(server, "and another", shop)
            timed(server, "nothing new", shop)
            assert shop.released("select count(*) from gold.fact_orders") == [
                ((DAYS + 3) * orders,)
            ]


if __name__ == "__main__":
    main()
