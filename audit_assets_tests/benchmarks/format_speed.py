"""Loading the same order events from each file format, with each figure beside its target.

    python -m audit_assets_tests.benchmarks.format_speed [--rows N] [--sheet-rows N] [--only WORD]

Each reading is a process of its own that writes a database file and checkpoints it. `process` is
that whole process, imports included; `load` and `CPU` are the load alone. Every format must give
the checksum that plain CSV gives.
"""

import argparse
import gzip
import shutil
import tempfile
import time
import zipfile
from pathlib import Path
from typing import NamedTuple

import duckdb

from audit_assets.settings import DataDir
from audit_assets.sql.quoting import literal
from audit_assets_tests.benchmarks.ingest_speed import (
    MONEY,
    TEXTS,
    TIMES,
    TYPES,
    events,
    in_new_process,
    measure,
    ours,
)
from audit_assets_tests.ingest.sheets import build_parts

BLANK_LINES = 10_000_000


class Reading(NamedTuple):
    process: float
    load: float
    cpu: float
    peak: float
    checksum: tuple


def copy_events(path, rows, options="", columns="*"):
    with duckdb.connect() as con:
        con.execute("set enable_progress_bar = false")
        query = f"select {columns} from ({events(0, rows)})"
        con.execute(f"copy ({query}) to {literal(str(path))} {options}")


def write_json(path, rows):
    copy_events(path, rows, f"(format json, array {path.suffix == '.json'})")


def write_quoted_breaks(path, rows):
    """Every third row has an address of two lines, in a column that is not declared."""
    address = "if(status = 'shipped', 'Rua Augusta, 12' || chr(10) || city, null) as address"
    copy_events(path, rows, columns=f"order_id, {address}, * exclude (order_id)")


def write_blank_gzip(path, rows):
    copy_events(path, rows, "(compression none)")
    header, _, body = path.read_bytes().partition(b"\n")
    path.write_bytes(gzip.compress(header + b"\n" * (BLANK_LINES + 1) + body))


def write_workbook(path, rows):
    """As Excel stores it: shared strings, and times as day numbers with a date's style."""
    days = [f"epoch({name}) / 86400 + 25569" for name in TIMES]
    columns = ", ".join([*TEXTS, *days, *(f"{name}::double" for name in MONEY)])
    with duckdb.connect() as con:
        values = con.execute(f"select {columns} from ({events(0, rows)})").fetchall()
    masks = ["yyyy-mm-dd hh:mm:ss" if name in TIMES else "General" for name in TYPES]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        for name, xml in build_parts([list(TYPES), *values], masks).items():
            book.writestr(name, xml)


def read(write, name, rows, repeats):
    """Give the quickest of the readings of one file."""
    root = Path(tempfile.mkdtemp())
    try:
        (folder := DataDir(root).landing / "orders").mkdir(parents=True)
        in_new_process(write, folder / name, rows)
        readings = []
        for _ in range(repeats):
            started = time.perf_counter()
            figures = in_new_process(measure, ours, root, {})
            readings.append(Reading(time.perf_counter() - started, *figures))
        return min(readings)
    finally:
        shutil.rmtree(root)


def show(name, reading, verdict=""):
    print(
        f"{name:20} process {reading.process:6.2f} s  load {reading.load:6.2f} s"
        f"  CPU {reading.cpu:6.2f} s  peak {reading.peak:5,.0f} MB  {verdict}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--sheet-rows", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--only", default="", help="a word in the names of the cases to run")
    options = parser.parse_args()

    def compare(name, write, file, rows, judge):
        if options.only.lower() not in name.lower():
            return
        if rows not in plain:
            plain[rows] = read(copy_events, "orders.csv", rows, options.repeats)
            show(f"CSV, {rows:,} rows", plain[rows])
        reading = read(write, file, rows, options.repeats)
        assert reading.checksum == plain[rows].checksum, f"{name} gave other rows than CSV"
        show(name, reading, judge(reading, plain[rows]))

    def against_csv(target):
        return lambda own, csv: f"{own.process / csv.process:.2f}x CSV ({target})"

    def by_rows(own, _):
        return f"{options.sheet_rows / own.cpu:,.0f} rows a CPU second (target: at least 30,000)"

    def by_blanks(own, csv):
        return f"{(own.cpu - csv.cpu) * 1e6 / BLANK_LINES:.2f} CPU s a million (target: under 1)"

    plain, rows, untargeted = {}, options.rows, against_csv("no target")
    compare("JSON Lines", write_json, "orders.jsonl", rows, against_csv("target: at most 2"))
    compare("JSON Lines, gzip", write_json, "orders.jsonl.gz", rows, untargeted)
    compare("JSON array", write_json, "orders.json", rows, untargeted)
    compare("quoted line breaks", write_quoted_breaks, "orders.csv", rows, untargeted)
    compare("xlsx", write_workbook, "orders.xlsx", options.sheet_rows, by_rows)
    compare("gzip of blank lines", write_blank_gzip, "orders.csv.gz", 1_000, by_blanks)


if __name__ == "__main__":
    main()
