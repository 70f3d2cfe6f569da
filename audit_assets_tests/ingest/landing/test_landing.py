import hashlib
import os
import sys
import time
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest

from audit_assets.errors import BrokeError
from audit_assets.ingest.landing import files, hashing
from audit_assets.ingest.landing.files import day_of, scan, unread_files
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets_tests.ingest.harness import source_of

SOURCE = source_of("id text")


@pytest.fixture
def data(tmp_path):
    return DataDir(tmp_path)


def land(data, name, content="id\n1\n"):
    path = data.landing / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


def test_a_source_with_no_folder_has_no_files(data):
    assert scan(data, SOURCE) == files.Scan((), ())


def test_files_just_written_are_found_in_order_with_their_hashes(data):
    land(data, "orders/b.CSV.GZ", "x" * 2**21)
    land(data, "orders/2026-03-01/a.jsonl")
    (data.landing / "orders/2026-03-01/loop").symlink_to(data.landing / "orders")
    found = scan(data, SOURCE)
    assert [(file.name, file.size, file.day) for file in found.files] == [
        ("2026-03-01/a.jsonl", 5, date(2026, 3, 1)),
        ("b.CSV.GZ", 2**21, None),
    ]
    assert all(f.sha256 == hashlib.sha256(f.path.read_bytes()).hexdigest() for f in found.files)
    assert found.notices == ()


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("orders_2026-03-01.csv", date(2026, 3, 1)),
        ("orders20260301.csv", date(2026, 3, 1)),
        ("orders_20260301235959.csv", date(2026, 3, 1)),
        ("2026-01-01/orders_2026_03_01.csv", date(2026, 3, 1)),
        ("2026/03/01/orders.csv", date(2026, 3, 1)),
        ("year=2026/month=3/day=1/part.parquet", date(2026, 3, 1)),
        ("orders_2026-02-30.csv", None),
        ("orders_920260301.csv", None),
    ],
)
def test_a_file_s_day_is_in_its_name_or_its_folders(name, day):
    assert day_of(name) == day


def test_temporary_files_are_ignored_and_unreadable_ones_reported(data):
    for name in ("~$a.xlsx", ".a.csv", "a.csv.part", "a.csv~", ".git/a.csv", "_SUCCESS", "a.ods"):
        land(data, f"orders/{name}")
    (data.landing / "orders/gone.csv").symlink_to("nowhere")
    os.mkfifo(data.landing / "orders/pipe.csv")
    found = scan(data, SOURCE)
    assert found.files == ()
    assert [notice.split(" is not read")[0] for notice in found.unread] == [
        f"landing/orders/{name}" for name in ("a.ods", "gone.csv", "pipe.csv")
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file open")
def test_a_file_waits_while_it_is_open_for_writing_but_not_for_reading(data):
    path = land(data, "orders/a.csv")
    with path.open("a"):
        found = scan(data, SOURCE)
    assert found.files == ()
    assert "a.csv is still being written" in found.notices[0]
    with path.open():
        assert len(scan(data, SOURCE).files) == 1


def test_a_file_that_grows_while_it_is_watched_waits(data, monkeypatch):
    path = land(data, "orders/a.csv")
    monkeypatch.setattr(time, "sleep", lambda seconds: path.write_text("id\n1\n2\n"))
    found = scan(data, SOURCE)
    assert (found.files, len(found.notices)) == ((), 1)


def test_a_file_is_hashed_once_unless_the_cache_is_damaged(data, monkeypatch):
    land(data, "orders/a.csv")
    monkeypatch.setattr(hashing, "_COARSE_TICK_NS", hashing._FINE_TICK_NS)
    first, hashed, real = scan(data, SOURCE), [], hashing._hash
    monkeypatch.setattr(hashing, "_hash", lambda path: hashed.append(path) or real(path))
    assert (scan(data, SOURCE), hashed) == (first, [])
    [cache] = (data.state / "hashes").iterdir()
    cache.write_text(cache.read_text().replace(first.files[0].sha256, "0" * 64))
    assert (scan(data, SOURCE), len(hashed)) == (first, 1)


def test_hashing_ahead_spares_the_scan_and_leaves_errors_and_changes_to_it(data, monkeypatch):
    monkeypatch.setattr(hashing, "_COARSE_TICK_NS", hashing._FINE_TICK_NS)
    land(data, "orders/a.csv")
    changing, broken = land(data, "orders/b.csv"), replace(SOURCE, name="broken")
    land(data, "broken")
    with files.hashing_ahead(data, [broken, SOURCE]):
        pass
    hashed, real = [], hashing._hash
    monkeypatch.setattr(hashing, "_hash", lambda path: hashed.append(path) or real(path))
    changing.write_text("id\n2\n")
    digests = [hashlib.sha256(text).hexdigest() for text in (b"id\n1\n", b"id\n2\n")]
    assert ([file.sha256 for file in scan(data, SOURCE).files], hashed) == (digests, [changing])
    with pytest.raises(BrokeError, match="is not a folder"):
        scan(data, broken)


def test_a_rewrite_of_the_same_size_and_time_is_noticed(data):
    path = land(data, "orders/a.csv")
    before, status = scan(data, SOURCE), path.stat()
    path.write_text("id\n2\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert scan(data, SOURCE).files[0].sha256 != before.files[0].sha256


def test_a_hash_taken_in_the_tick_of_a_write_is_not_kept(tmp_path):
    cache, stamps = hashing.HashCache(tmp_path / "cache"), {"a": hashing.Stamp(1, 7, 7, 1)}
    cache.save(stamps, {"a": "early"}, read_at_ns=8)
    assert cache.known(stamps) == {}
    cache.save(stamps, {"a": "late"}, read_at_ns=10**9)
    assert cache.known(stamps) == {"a": "late"}


def test_files_that_no_source_reads_are_reported(data):
    for name in (
        "orders/a.csv",
        "Order/a.csv",
        "Order/b.csv",
        "orders_2026-03-01.csv",
        "README.md",
    ):
        land(data, name)
    project = Project(name="shop", root=Path(), tables={SOURCE.key: SOURCE})
    assert unread_files(data, project) == (
        "No source reads landing/Order/a.csv (and 1 more in that folder)."
        " Did you mean landing/orders/?",
        "No source reads landing/orders_2026-03-01.csv. Did you mean landing/orders/?",
    )
