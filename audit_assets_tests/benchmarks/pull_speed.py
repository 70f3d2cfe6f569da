"""Times a first pull of synthetic orders from PostgreSQL against the driver's own bare fetch.

python -m audit_assets_tests.benchmarks.pull_speed --rows 5000000
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import psycopg

from audit_assets_tests.engines.postgres_server import running
from audit_assets_tests.workspace import Workspace

SOURCE = """
sources:
  - name: orders
    config:
      freshness: {reason: A benchmark}
      from:
        database: "{{ env_var('ERP_URL') }}"
        table: orders
        cursor: updated_at
        key: order_id
        reconcile: [amount]
    columns:
      - {name: order_id, data_type: integer}
      - {name: customer_id, data_type: text}
      - {name: status, data_type: text}
      - {name: amount, data_type: "decimal(12,2)"}
      - {name: purchased_at, data_type: timestamp}
      - {name: updated_at, data_type: timestamp}
"""
FILL = """
create table orders as
select n as order_id, md5((n %% 900000)::text) as customer_id,
    (array['created', 'paid', 'shipped', 'delivered'])[1 + n %% 4] as status,
    (10 + random() * 300)::numeric(12, 2) as amount, at as purchased_at, at as updated_at
from generate_series(1, %(rows)s) as n,
    lateral (select (n * 7919::bigint %% %(rows)s) / %(rows)s::float as share) as mixed,
    lateral (select now() - share * interval '1000 days' as at) as times
"""
FETCH = """
import os, psycopg
with psycopg.connect(os.environ["ERP_URL"]) as connection, connection.cursor("bare") as cursor:
    connection.execute("set DateStyle = ISO")
    cursor.execute("select * from orders")
    while cursor.fetchmany(20_000):
        pass
"""
PULL = """
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from audit_assets.engines.opening import open_engine
from audit_assets.ingest.extractors.choice import run_extractor
from audit_assets.ingest.extractors.pulls import PullRequest
from audit_assets.project.loading import load_project
from audit_assets.settings import DataDir, Settings
project = load_project(Settings.resolve().project_dir, None)
with tempfile.TemporaryDirectory() as name, open_engine(DataDir(Path(name)), project) as engine:
    folder, now = Path(name), datetime.now(UTC)
    source = project.sources[0]
    run_extractor(PullRequest(project, source, {}, folder, folder, 1, now, engine, [], str))
"""


def measure(title, arguments, environment):
    started = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    process = os.posix_spawn(
        sys.executable, [sys.executable, *arguments], environment, file_actions=quiet
    )
    _, status, usage = os.wait4(process, 0)
    assert status == 0, title
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{title}: {seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:,.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows = parser.parse_args().rows
    with running() as server, tempfile.TemporaryDirectory() as folder:
        url, workspace = server.new_database(), Workspace(Path(folder))
        workspace.write("models/bronze/orders.yml", SOURCE)
        environment, run = workspace.environment(ERP_URL=url), ["-m", "audit_assets", "run"]
        with psycopg.connect(url, autocommit=True, cursor_factory=psycopg.ClientCursor) as erp:
            erp.execute(FILL, {"rows": rows})
            erp.execute("create index on orders (updated_at)")
            erp.execute("vacuum analyze orders")
            measure("The driver's bare fetch", ["-c", FETCH], environment)
            measure("The first pull, into landing files", ["-c", PULL], environment)
            measure("The first run: pull, load and audit", run, environment)
            measure("A run that finds nothing new, with its full check", run, environment)
            erp.execute("delete from orders where order_id in (7, 70, 700)")
            measure("A run that finds three deletions", run, environment)


if __name__ == "__main__":
    main()
