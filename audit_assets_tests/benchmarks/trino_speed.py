"""Times the Delivery Audit on a coordinator and a worker of its own.

python -m audit_assets_tests.benchmarks.trino_speed [--orders N]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from audit_assets_tests.benchmarks.peers.extracts import census
from audit_assets_tests.engines import postgres_server, trino_cluster
from audit_assets_tests.scenarios.test_olist import AS_OF, land_olist
from audit_assets_tests.workspace import Workspace

ORDERS_FOR_A_MILLION_EVENTS = 315_000


def cpu_seconds(cluster):
    """Of the two nodes, and of the commands that have ended."""
    ticks = 0
    for node in (cluster.coordinator, cluster.worker):
        fields = Path(f"/proc/{node.process.pid}/stat").read_text().rpartition(")")[2].split()
        ticks += int(fields[11]) + int(fields[12])
    commands = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ticks / os.sysconf("SC_CLK_TCK"), commands.ru_utime + commands.ru_stime


def measure(cluster, label, workspace, *options):
    started, before = time.monotonic(), cpu_seconds(cluster)
    run = workspace.start("run", *options)
    output = run.communicate()
    assert run.returncode == 0, output
    wall = time.monotonic() - started
    nodes, command = (now - then for now, then in zip(cpu_seconds(cluster), before, strict=True))
    events = workspace.value("select count(*) from bronze.orders")
    print(
        f"{label}: {events:,} events, {wall:.0f} s; CPU {nodes:.0f} s in Trino, {command:.0f} s in "
        f"the command; load average {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=ORDERS_FOR_A_MILLION_EVENTS)
    orders = parser.parse_args().orders
    with (
        postgres_server.running() as server,
        trino_cluster.started(server.new_database()) as cluster,
        tempfile.TemporaryDirectory() as folder,
    ):
        olist, shop = (Workspace(Path(folder, name), cluster.new_target()) for name in "ab")
        for workspace in (olist, shop):
            workspace.data.landing.mkdir(parents=True)
        land_olist(olist)
        measure(cluster, "Olist, first run", olist, "--as-of", AS_OF)

        generator = [sys.executable, "-m", "audit_assets_tests.benchmarks.peers.extracts"]
        extracts = shop.data.landing / "orders"
        subprocess.run([*generator, extracts, "--orders", str(orders)], check=True)
        last = max(extracts.glob("*.csv"))
        held = last.rename(Path(folder, last.name))
        measure(cluster, "Synthetic, first run", shop)
        held.rename(last)
        measure(cluster, "Synthetic, one more day", shop)
        measure(cluster, "Synthetic, nothing new", shop)
        built = shop.value("select count(*) from gold.fact_orders")
        assert built == census(sorted(extracts.glob("*.csv")))[0]


if __name__ == "__main__":
    main()
