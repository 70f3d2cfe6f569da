"""Damages small synthetic files at random, and checks that each gives rows or a refusal.

    python -m audit_assets_tests.benchmarks.fuzz --seconds 600

A round lands a hundred files and parses them under random settings. It also loads the first few,
which is much slower. Its number is its seed, so `--first 17 --rounds 1 --keep DIR` repeats round 17
and keeps its files. A round that hangs ends the process with every thread's stack.
"""

import argparse
import faulthandler
import gzip
import itertools
import re
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter, deque
from contextlib import closing
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import cache
from pathlib import Path
from random import Random

import duckdb
import xlwt

from audit_assets.errors import FileRefusedError
from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.landing.files import scan_folder
from audit_assets.ingest.loader.opening import FileOpener
from audit_assets.project.model.rules import Threshold
from audit_assets_tests.ingest.containers import archive, old_workbook, unpack
from audit_assets_tests.ingest.formats.test_formats import workbook
from audit_assets_tests.ingest.harness import load_pending, pending_of, source_of

FILES_IN_A_ROUND, FILES_LOADED = 100, 5
HANG_SECONDS = 60
COLUMNS = (
    "id text, day date, total decimal(12,2), note text?",
    "id integer, day timestamp, total double, note boolean?",
    "id text, day text, total text",
    "total decimal(12,2)",
)
SETTINGS = (
    *({"header": False}, {"quote": "none"}, {"ends_before": "Fonte"}, {"delimiter": ";"}),
    *({"decimal": ","}, {"date_order": "dmy"}, {"encoding": "utf-16"}, {"encoding": "cp850"}),
    *({"aliases": {"total": ("total (2)", "Total #", "a.b")}}, {"sheet": "Orders"}),
    *({"records": "data.orders[*]"}, {"epoch": "ms"}, {"truncate_fractions": True}),
)
RECORD = '{"id": 1, "day": "2026-03-25", "total": 1.5, "a": {"b": [1, null, "é"]}}'
TEXTS = (
    ("csv", 'id,day,total,note\n1,2026-03-25,1.50,"a ""b"", c"\n2,2026-03-26,-2,"x\ny"\n'),
    (
        "csv",
        "Relatório\r\nid;day;total\r\n1;25/03/2026;1.234,50\r\nTotal;;1.234,50\r\nFonte: x\r\n",
    ),
    ("csv", "1,25/03/2026,10.00\n2,26/03/2026,20.00\n\nFonte: x\n"),
    ("xls", 'id\tday\ttotal\ttotal\n1\t25 mar 2026\tR$ 1,5\t"a" b\n'),
    ("jsonl", f"{RECORD}\n{RECORD}\n"),
    ("json", f"[{RECORD},\n {RECORD}]"),
    ("json", f'{{"data": {{"orders": [{RECORD}, {RECORD}]}}, "next": null}}'),
)
TOKENS = (
    *'",;\t|\n\r\0\\ {}[]:<>&\x1a\x0c\ufeff\ufffd\u2028²٣😀',
    *('""', '\\"', "\r\n", "sep=;\n", "id", "total", "Total", "Fonte", "null", "NaN", "\\ud800"),
    *(
        "-1",
        "0",
        "1e999",
        "1e-999",
        "9" * 40,
        "9" * 5_000,
        "0000-00-00",
        "9999-12-31 23:59:59-12:00",
    ),
    *("0001-01-01T00:00+14:00", "1048576", "XFD1", "A1:A1048576", "_xD800_", "[h]:mm", "&#0;"),
    *("s", "b", "d", "e", "n", "str", "inlineStr", "P99999999999D", "[" * 3_000, "<a>" * 3_000),
)


@cache
def make_workbooks():
    rows = [["Vendas"], ["id", "day", "total", "note"], [1, date(2026, 3, 25), 1.5, True]]
    rows += [[None, "26/03/2026", 2, "ação"]]
    parts = unpack(workbook(*rows, [3, 46106, "=1+2"], edit=lambda s: s.merge_cells("A3:A4")))
    del parts["docProps/core.xml"]  # It holds the time.
    last = [3, 46106, xlwt.Formula("1+2")]
    old = old_workbook(*rows, last, edit=lambda sheet: sheet.merge(2, 3, 0, 0))
    return parts, old


def damage(content, random):
    for _ in range(random.choice((0, 1, 1, 1, 2, 3, 8))):
        start = random.randint(0, len(content))
        end = start + random.choice((0, 1, 1, 2, 4, 30))
        token = random.choice(TOKENS).encode()
        words = list(re.finditer(rb'(?<==")[^"]*|[\w./-]+', content))
        match random.randrange(6):
            case 0 | 1 if words:
                start, end = random.choice(words).span()
            case 2:
                token = content[start:end] * random.choice((0, 2, 50))
            case 3:
                token = random.randbytes(end - start)
            case 4 if random.random() < 0.3:
                token, end = b"", len(content)
        content = content[:start] + token + content[end:]
    return content


def overwrite(content, random):
    """Change bytes in place, since any shift makes a binary file unreadable at once."""
    changed, used = bytearray(content), [at for at, byte in enumerate(content) if 0 < byte < 255]
    for _ in range(random.choice((1, 1, 2, 4, 16))):
        at = max(random.choice(used) + random.randint(-3, 0), 0)
        changed[at] = random.choice((0, 1, 2, 127, 128, 254, 255, random.randrange(256)))
    return bytes(changed[: random.randrange(len(changed))] if random.random() < 0.05 else changed)


def make_file(random):
    """Return an extension and a content."""
    parts, old = make_workbooks()
    kind = random.choice(("text",) * 4 + ("xml", "xml", "xlsx", "xls", "xls", "zip", "gz"))
    if kind == "xml":
        name = random.choice([*parts, *["xl/worksheets/sheet1.xml"] * len(parts)])
        return "xlsx", archive(parts | {name: damage(parts[name], random)})
    if kind in ("xlsx", "xls"):
        return kind, overwrite(archive(parts) if kind == "xlsx" else old, random)
    extension, text = random.choice(TEXTS)
    encoding = random.choice(("utf-8",) * 5 + ("utf-8-sig", "utf-16", "cp1252"))
    content = damage(text.encode(), random)
    if encoding != "utf-8":
        content = content.decode(errors="replace").encode(encoding, "replace")
    if kind == "zip":
        return kind, overwrite(archive({f"a.{extension}": content, "b/c.csv": text}), random)
    if kind == "gz":
        return "csv.gz", overwrite(gzip.compress(content, mtime=0), random)
    return extension, content


def run_round(con, seed, folder):
    """Count the files that are read and those that are refused. Any other error is raised."""
    random, landing = Random(seed), folder / "landing"
    landing.mkdir(parents=True)
    for number in range(FILES_IN_A_ROUND):
        extension, content = make_file(random)
        (landing / f"{number:02}.{extension}").write_bytes(content)
    chosen = random.sample(SETTINGS, random.choice((0, 0, 1, 2)))
    source = source_of(random.choice(COLUMNS), **{k: v for s in chosen for k, v in s.items()})
    if random.random() < 0.5:
        source = replace(source, max_rejected=Threshold(Decimal(100)))
    counts, scan = Counter(), scan_folder(landing, source, folder / "hashes.json")
    with closing(FileOpener(con, source, HeaderMatcher(source), folder)) as opener:
        for item in pending_of(scan.files):
            try:
                if item.batch_id <= FILES_LOADED:
                    load_pending(con, source, [item], folder, "America/Sao_Paulo")
                else:
                    reader = opener.open(item)
                    deque(itertools.chain(reader.records(), reader.notes()), maxlen=0)
                counts["read"] += 1
            except (FileRefusedError, UnreadableError):
                counts["refused"] += 1
            except Exception as error:
                error.add_note(f"Round {seed}, file {item.file.name}")
                raise
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    counts, end = Counter(), time.monotonic() + options.seconds
    with duckdb.connect() as con:
        for seed in itertools.islice(itertools.count(options.first), options.rounds):
            if time.monotonic() > end:
                break
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            with tempfile.TemporaryDirectory() as folder:
                print(f"round {seed}", end="\r", file=sys.stderr)
                try:
                    counts += run_round(con, seed, Path(folder))
                except Exception:
                    traceback.print_exc(limit=-4)
                    counts["crashed"] += 1
                if options.keep:
                    shutil.copytree(Path(folder) / "landing", options.keep / str(seed))
            counts["rounds"] += 1
    print(
        ", ".join(f"{counts[what]:,} {what}" for what in ("rounds", "read", "refused", "crashed"))
    )
    return 1 if counts["crashed"] else 0


if __name__ == "__main__":
    sys.exit(main())
