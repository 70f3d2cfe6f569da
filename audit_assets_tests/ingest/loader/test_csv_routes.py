"""Quoted line breaks and blank lines are read the same in place, rewritten, and by Python alone."""

import csv
import gzip
import io
import random
from decimal import Decimal

import pytest

from audit_assets.ingest.formats import line_check
from audit_assets.ingest.formats.delimited import DelimitedFile
from audit_assets.ingest.loader import bulk
from audit_assets.ingest.loader.worker import Worker
from audit_assets.project.model.rules import Threshold
from audit_assets_tests.ingest.loader.routes import load_in_python, observe

COLUMNS = "id text, note text, n integer"
ANY_NUMBER = Threshold(Decimal(10_000))
NOTES = [
    "a",
    "",
    "São\nPaulo",
    "a\r\nb",
    "\n",
    "\n\na\n\n",
    'say "hi"\n"',
    "a,b;c\nd,e;f,g",
    "\r\n1",
]


def write_rows(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def make_rows(rng, count):
    return [
        [f"A{n}", rng.choice(NOTES), rng.choice([n, n, n, "x", f"{n}\n"]), rng.choice(NOTES)]
        for n in range(count)
    ]


def read_in_python(read, *arguments, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Worker, "_route", load_in_python)
        return observe(read, *arguments, **settings).loaded


@pytest.mark.parametrize("seed", range(6))
def test_files_with_quoted_line_breaks_are_read_in_place(read, monkeypatch, seed):
    rng, files = random.Random(seed), {}
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    for name in ("a.csv", "b.csv", "c.csv", "d.csv.gz"):
        rows = [["id", "note", "n", "more"], *make_rows(rng, rng.choice([1, 40]))]
        end = rng.choice(["\n", "\r\n"])
        text = write_rows(rows, delimiter=",;"[seed % 2], lineterminator=end, quoting=quoting)
        content = text.removesuffix(rng.choice(["", end])).encode(rng.choice(["utf-8", "cp1252"]))
        files[name] = gzip.compress(content) if name.endswith(".gz") else content
    settings = {"max_rejected": ANY_NUMBER if seed % 3 else None, "encoding": "cp1252"}
    with monkeypatch.context() as patch:
        patch.setattr(DelimitedFile, "plan_direct_scan", lambda _: None)
        expected = observe(read, files, COLUMNS, **settings).loaded
    in_python = read_in_python(read, files, COLUMNS, **settings)
    # Among the rows that are set aside, DuckDB spells an empty cell as null.
    assert repr(expected).replace('":null', '":""') == repr(in_python)
    monkeypatch.setattr(line_check, "BLOCK", 100)
    monkeypatch.delattr(Worker, "_load_rewritten")
    assert observe(read, files, COLUMNS, **settings).loaded == expected


@pytest.mark.parametrize(
    "record",
    [
        'A7,"a\rb",1\nA8,"c\nd",x',
        'A7,"a\r""\nb",1\nA8,c,x',
        'A7,"a,1\nA8,b,2\nA9,c",3',
        'A7,"Rua A, 1, fundos\nCentro, Recife",3',
        'A7,"a\nb" c,1',
        'A7,a"\nb",1',
        'A7,"a\nb",1,2',
        'A7,"a\nb',
        'A7,"a\\"",1\nA8,",\\"b",2',
        'A7,"a\n\0",1',
        'Total,"\n",3',
        f'A7,"{"a" * 90}\n{"b" * 90}\n{"c" * 90}",1',
    ],
)
def test_a_doubtful_line_break_is_met_alike(read, monkeypatch, record):
    monkeypatch.setattr(line_check, "BLOCK", 100)
    content = f"id,note,n\nA1,a,1\nA2,b,2\n{record}\n"
    quick = observe(read, content, COLUMNS, max_rejected=ANY_NUMBER).loaded
    assert quick == read_in_python(read, content, COLUMNS, max_rejected=ANY_NUMBER)


def test_lines_are_counted_by_streaming_windows(read, monkeypatch):
    plans, insert = [], bulk.BulkInsert.insert

    def explained(self, con, *arguments):
        query = f"explain select {self._line()} from ({self._select_typed()})"
        plans.append(con.execute(query).fetchall()[0][1].lower().replace("_", " "))
        return insert(self, con, *arguments)

    monkeypatch.setattr(bulk.BulkInsert, "insert", explained)
    rows = "".join(f'A{n},"a\nb",1\n' for n in range(5_000))
    assert read(f"id,note,n\n{rows}", COLUMNS).lines == list(range(2, 10_002, 2))
    [plan] = plans
    assert plan.count("window") == plan.count("streaming window") > 0


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last", ["", "Fonte: ERP", "Some words at the end\n\n"])
def test_blank_lines_are_counted_without_becoming_records(read, monkeypatch, end, last):
    blanks = "\n" * 6_000
    content = f'id,note,n\n{blanks}A1,"a\n\nb",1\n\nA2,b,2\n{blanks}{last}'.replace("\n", end)
    expected, split, read_record = (
        read_in_python(read, content, COLUMNS),
        [],
        DelimitedFile._read_record,
    )
    monkeypatch.setattr(
        DelimitedFile, "_read_record", lambda *given: split.append(1) or read_record(*given)
    )
    assert observe(read, content, COLUMNS).loaded == expected
    assert len(split) < 1_000


@pytest.mark.parametrize("first", ['"a\nb"', '"a\r\nb"', "a"])
def test_a_file_with_no_header_may_begin_with_a_line_break(read, first):
    content = f'A1,{first},1\r\nA2,"c\nd",2\r\nA3,e,3\r\nA4,f,4\r\nA5,g,5\r\nA6,h,6\r\n'
    quick = observe(read, content, COLUMNS, header=False).loaded
    assert quick == read_in_python(read, content, COLUMNS, header=False)
