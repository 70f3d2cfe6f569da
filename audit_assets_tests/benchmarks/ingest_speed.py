"""Loading synthetic order events, against a bare typed `read_csv` plus hashing.

    python -m audit_assets_tests.benchmarks.ingest_speed [--rows N] [--files N] [--big-gb N]

Each reading is a process of its own that writes a database file and checkpoints it. Imports are not
timed. The sides take turns, and must agree on a checksum of all values.
"""

import argparse
import hashlib
import multiprocessing
import resource
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import duckdb

from audit_assets.engines.duckdb.columns import column_definitions
from audit_assets.ingest.landing.files import scan
from audit_assets.ingest.loader.loading import load
from audit_assets.settings import DataDir
from audit_assets.sql.quoting import literal, literals
from audit_assets_tests.ingest.harness import LOADED_AT, pending_of, source_of

TEXTS = ("order_id", "city", "status")
TIMES = ("purchased_at", "approved_at", "shipped_at", "delivered_at", "updated_at")
IDS = {"order_id"}
MONEY = ("amount", "freight")
TYPES = (
    dict.fromkeys(TEXTS, "text")
    | dict.fromkeys(TIMES, "timestamp")
    | dict.fromkeys(MONEY, "decimal(12,2)")
)
BYTES_A_ROW = 144


def events(first, count):
    return f"""
        select md5(i::varchar) as order_id,
            ['São Paulo', 'Maceió', 'Recife', 'Curitiba'][i % 4 + 1] as city,
            ['created', 'shipped', 'delivered'][i % 3 + 1] as status,
            t as purchased_at, t + interval 1 hour as approved_at,
            if(i % 3 > 0, t + interval 1 day, null) as shipped_at,
            if(i % 3 > 1, t + interval 5 day, null) as delivered_at,
            t + interval 6 day as updated_at,
            (hash(i) % 300000 / 100)::decimal(12,2) as amount,
            (hash(i + 1) % 9000 / 100)::decimal(12,2) as freight
        from (select i, timestamp '2026-01-01' + to_seconds(hash(i) % 5000000) as t
              from range({first}, {first + count}) as r (i))"""


def write_files(root, rows, files, brazilian=False):
    folder = DataDir(root).landing / "orders"
    folder.mkdir(parents=True)
    columns = [*TEXTS, *(f"strftime({name}, '%d/%m/%Y %H:%M:%S') as {name}" for name in TIMES)]
    columns += [
        rf"regexp_replace(replace({name}::varchar, '.', ','), '(\d)(\d{{3}},)', '\1.\2') as {name}"
        for name in MONEY
    ]
    with duckdb.connect() as con:
        con.execute("set enable_progress_bar = false")
        for number in range(files):
            path = folder / f"orders_{number:03}.csv"
            query = events(number * (rows // files), rows // files)
            if brazilian:
                query = f"select {', '.join(columns)} from ({query})"
            con.execute(f"copy ({query}) to {literal(str(path))} (delimiter '{',;'[brazilian]}')")
            if brazilian:
                path.write_text(path.read_text("utf-8"), "cp1252", newline="\r\n")


def bare(con, data, ids=None):
    paths = sorted((data.landing / "orders").iterdir())

    def digest(path):
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256")

    with ThreadPoolExecutor() as pool:
        list(pool.map(digest, paths))
    columns = ", ".join(f"{name}: '{kind}'" for name, kind in TYPES.items())
    rows = (
        f"from read_csv([{literals(map(str, paths))}],"
        f" auto_detect=false, header=true, columns={{{columns}}})"
    )
    if ids:
        types = TYPES | dict.fromkeys(TEXTS, "VARCHAR")
        con.execute(f"create table t ({column_definitions(types, ids)}); insert into t {rows}")
    else:
        con.execute(f"create table t as {rows}")


def bare_with_our_storage(con, data):
    bare(con, data, IDS)


def ours(con, data):
    source = source_of(", ".join(f"{name} {kind}" for name, kind in TYPES.items()))
    load(
        con,
        source,
        pending_of(scan(data, source).files),
        into="t",
        set_aside_into="aside",
        timezone="UTC",
        loaded_at=LOADED_AT,
        scratch=data.state,
        progress=lambda message: None,
        ids=IDS,
    )


def measure(side, root, config):
    data = DataDir(root)
    with duckdb.connect(data.warehouse, config=config) as con:
        con.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        started, cpu = time.perf_counter(), time.process_time()
        side(con, data)
        con.execute("checkpoint")
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        values = ", ".join([*TEXTS, *MONEY, *(f"epoch_us({name})" for name in TIMES)])
        [checksum] = con.execute(f"select count(*), sum(hash({values})) from t").fetchall()
    data.warehouse.unlink()
    shutil.rmtree(data.state, ignore_errors=True)
    return seconds, cpu, peak, checksum


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=9_600_000)
    parser.add_argument("--files", type=int, default=60)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--big-gb", type=float, default=2, help="one file, under a 1 GB limit")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        clean, brazilian, big = (Path(folder) / name for name in ("clean", "brazilian", "big"))
        in_new_process(write_files, clean, options.rows, options.files)
        in_new_process(write_files, brazilian, options.rows, options.files, True)
        cases = {
            "bare": (bare, clean),
            "bare, plain id": (bare_with_our_storage, clean),
            "clean": (ours, clean),
            "Brazilian": (ours, brazilian),
        }
        readings = {name: [] for name in cases}
        for _ in range(options.repeats):
            for name, (side, root) in cases.items():
                readings[name].append(in_new_process(measure, side, root, {}))
        assert len({reading[3] for case in readings.values() for reading in case}) == 1
        medians = {
            name: [statistics.median(reading[n] for reading in case) for n in range(3)]
            for name, case in readings.items()
        }
        for name, (seconds, cpu, peak) in medians.items():
            print(
                f"{name:15} {seconds:6.2f} s ({seconds / medians['bare'][0]:.2f}x)"
                f"  CPU {cpu:6.2f} s ({cpu / medians['bare'][1]:.2f}x)  peak {peak:,.0f} MB"
            )
        if options.big_gb:
            shutil.rmtree(clean)
            shutil.rmtree(brazilian)
            rows = int(options.big_gb * 1e9 / BYTES_A_ROW)
            in_new_process(write_files, big, rows, 1)
            size = next(big.rglob("*.csv")).stat().st_size / 1e9
            seconds, _, peak, checksum = in_new_process(measure, ours, big, {"memory_limit": "1GB"})
            assert checksum[0] == rows
            print(f"one file of {size:.2f} GB, limit 1 GB: {seconds:.1f} s, peak {peak:,.0f} MB")


if __name__ == "__main__":
    main()
