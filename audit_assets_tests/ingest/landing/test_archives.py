import gzip
import stat
import zipfile
from datetime import date
from decimal import Decimal

import pytest

from audit_assets.ingest.landing import archives, files, hashing
from audit_assets.project.model.formats import Limits
from audit_assets.settings import DataDir
from audit_assets_tests.ingest.containers import archive, old_workbook
from audit_assets_tests.ingest.formats.test_formats import parquet, workbook
from audit_assets_tests.ingest.harness import source_of

COLUMNS = "id text, total decimal(12,2)"
CSV = "id,total\nA1,10.00\n"
ROW = ("A1", Decimal("10.00"))


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SETTLE_NS", 0)
    data = DataDir(tmp_path)
    (data.landing / "orders").mkdir(parents=True)

    def scan(contents, **settings):
        for name, content in contents.items():
            (data.landing / "orders" / name).write_bytes(content)
        return files.scan(data, source_of(COLUMNS, **settings))

    return scan


def test_each_member_is_a_batch_in_its_own_format(read):
    members = {
        "a.csv": CSV,
        "b/": "",
        "b/c.CSV.GZ": gzip.compress(CSV.encode()),
        "b\\d.jsonl": '{"id": "A1", "total": 10}',
        "e.parquet": parquet(id=["A1"], total=[10]),
        "f.xlsx": workbook(["id", "total"], ["A1", 10]),
        "g.xls": old_workbook(["id", "total"], ["A1", 10]),
        "__MACOSX/._a.csv": "\0",
    }
    result = read({"o.ZIP": archive(members), "p.zip": archive({"a.csv": CSV})}, COLUMNS)
    assert result.rows == [ROW] * 7
    assert result.files[:3] == ["o.ZIP/a.csv", "o.ZIP/b/c.CSV.GZ", "o.ZIP/b/d.jsonl"]


def test_a_member_has_its_own_day_or_else_its_archive_s(scan):
    members = {"a_2026-03-01.csv": "1", "2026-03-02/b.csv": "2", "c.csv": "3"}
    found = scan({"week_2026-03-07.zip": archive(members), "x.zip": archive({"d.csv": "4"})})
    assert [file.day for file in found.files] == [*(date(2026, 3, d) for d in (2, 1, 7)), None]


def test_members_are_hashed_once_and_again_when_their_archive_changes(scan, monkeypatch):
    monkeypatch.setattr(hashing.Stamp, "is_older_than", lambda *_: True)
    first = scan({"o.zip": archive({"a.csv": CSV}), "a.csv": CSV.encode()})
    assert first.files[0].sha256 == first.files[1].sha256
    with monkeypatch.context() as patch:
        patch.delattr(archives.Archive, "hash_member")
        assert scan({}) == first
    assert scan({"o.zip": archive({"a.csv": CSV * 2})}).files[1].sha256 != first.files[1].sha256


def test_what_an_archive_holds_and_no_reader_takes_is_reported(scan):
    link = zipfile.ZipInfo("link.csv")
    link.external_attr = stat.S_IFLNK << 16
    members = [("a.ods", "x"), ("in.zip", archive({"a.csv": CSV})), (link, "a"), ("a.png", "x")]
    found = scan({"o.zip": archive(members), "empty.zip": archive({})})
    assert found.files == ()
    assert [text.split()[0].removeprefix("landing/orders/") for text in found.unread] == [
        *("empty.zip", "o.zip/a.ods", "o.zip/in.zip", "o.zip/link.csv")
    ]
    assert [text.split()[0] for text in found.notices] == ["landing/orders/o.zip/a.png"]


def test_members_picks_one_table_out_of_an_archive_of_several(read, refusal, scan):
    content = archive({"export/Orders_1.csv": CSV, "items.csv": "sku,price\nx,1\n"})
    assert "format.members" in refusal(content, COLUMNS, "o.zip")
    assert read(content, COLUMNS, "o.zip", members="orders*.csv").rows == [ROW]
    [unread] = scan({"o.zip": content}, members="pedidos*").unread
    assert "holds no file that matches format.members" in unread


@pytest.mark.parametrize("name", ["../a.csv", "b/../../a.csv", "/a.csv", "..\\a.csv", "C:\\a.csv"])
def test_a_path_that_leaves_the_archive_refuses_it(refusal, name):
    content = archive({"fine.csv": CSV, name: CSV})
    assert "has a path that leaves the archive" in refusal(content, COLUMNS, "o.zip")


def with_password():
    content = bytearray(archive({"a.csv": CSV}))
    content[content.index(b"PK\x01\x02") + 8] |= 1
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (archive({"a.csv": CSV})[:-30], "o.zip: it is not a whole zip archive"),
        (archive({"a.csv": CSV}, zipfile.ZIP_STORED).replace(b"10.00", b"90.00"), "Bad CRC"),
        (archive([("a.csv", CSV), ("./a.csv", CSV)]), "two members named 'a.csv'"),
        (archive({"a.csv": CSV}, zipfile.ZIP_BZIP2), "another method than Deflate"),
        (with_password(), "needs a password"),
        (archive({"a.csv": CSV + "A2,x\n"}), 'o.zip/a.csv line 3, column total: "x"'),
    ],
)
def test_a_fault_in_an_archive_is_refused(refusal, content, message):
    assert message in refusal(content, COLUMNS, "o.zip")


def test_the_limit_on_unpacked_size_is_for_all_members_together(read, refusal):
    content = archive({"a.csv": CSV, "b.csv": CSV})
    assert read(content, COLUMNS, "o.zip", limits=Limits(max_unpacked_bytes=2 * len(CSV))).rows
    limits = Limits(max_unpacked_bytes=2 * len(CSV) - 1)
    assert "format.max_unpacked_bytes" in refusal(content, COLUMNS, "o.zip", limits=limits)


def test_an_xls_is_left_unread_beside_its_conversion(scan):
    found = scan({"a.xls": b"old", "a.xlsx": b"new", "b.xls": b"other"})
    assert [file.name for file in found.files] == ["a.xlsx", "b.xls"]
    assert "a.xls is not read while a.xlsx is beside it" in found.unread[0]
