import json
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from audit_assets.ingest.landing.files import scan
from audit_assets.ingest.loader import bulk, file_load, loading, worker
from audit_assets.project.model.rules import Threshold
from audit_assets.project.model.tables import BATCH_COLUMNS
from audit_assets.settings import DataDir
from audit_assets_tests.ingest.harness import LOADED_AT, load_pending, pending_of, source_of

COLUMNS = "id text, n integer"
TWO_BAD_OF_FOUR = "id,n\na,1\nb,x\nc\nd,4\n"


def landed(root, **files):
    data = DataDir(root)
    (data.landing / "orders").mkdir(parents=True)
    for name, content in files.items():
        (data.landing / "orders" / f"{name}.csv").write_text(content)
    return pending_of(scan(data, source_of(COLUMNS)).files)


def tables(con):
    return [name for (name,) in con.execute("show tables").fetchall()]


def test_the_table_has_the_declared_columns_then_the_batch_s_even_with_no_file(con, read):
    assert read({}, COLUMNS).loaded.batches == ()
    described = [row[:2] for row in con.execute("describe t").fetchall()]
    assert described == [("id", "VARCHAR"), ("n", "BIGINT"), *BATCH_COLUMNS.items()]


@pytest.mark.parametrize("value", ["1", " 1"], ids=["typed by the engine", "typed in Python"])
def test_each_row_says_where_it_came_from(con, read, value):
    read(f"id,n\na,{value}\n", COLUMNS, "o_2026-02-03.csv")
    expected = ("a", 1, 1, date(2026, 2, 3), "o_2026-02-03.csv", 2, LOADED_AT, None)
    assert con.execute("from t").fetchall() == [expected]


def test_bad_rows_under_the_limit_are_set_aside(read):
    result = read(TWO_BAD_OF_FOUR, COLUMNS, max_rejected=Threshold(Decimal(2)))
    assert (result.rows, result.lines) == ([("a", 1), ("d", 4)], [2, 5])
    assert [(*row[:6], json.loads(row[6])) for row in result.set_aside] == [
        (1, "orders.csv", 3, "n", "x", "is not an integer", {"id": "b", "n": "x"}),
        (1, "orders.csv", 4, None, None, "has 1 field where the header has 2", ["c"]),
    ]


def test_no_table_is_left_for_rows_set_aside_when_there_are_none(con, read):
    read("id,n\na,1\n", COLUMNS, max_rejected=Threshold(Decimal(2)))
    assert tables(con) == ["t"]


@pytest.mark.parametrize("limit", [Threshold(Decimal(1)), Threshold(Decimal(49), is_percent=True)])
def test_the_limit_is_for_each_file_and_one_refusal_loads_nothing(con, refusal, limit):
    files = {"a.csv": "id,n\n" + "a,1\n" * 100, "b.csv": TWO_BAD_OF_FOUR}
    message = refusal(files, COLUMNS, max_rejected=limit)
    assert f"Bad rows in b.csv: 2 of 4, which reaches max_rejected ({limit})" in message
    assert tables(con) == []


def test_a_refusal_stays_short_however_much_is_wrong(refusal):
    content = "id,n\n" + "".join(f"a,x{n}\n" for n in range(9_000))
    lines = refusal({f"{n}.csv": content for n in range(7)}, COLUMNS).splitlines()
    assert lines[0].startswith("0.csv line 2, column n")
    assert lines[1].startswith("Bad rows in 0.csv: at least 9,000")
    assert (len(lines), lines[-1]) == (11, "Files refused besides these: 2.")


@pytest.mark.parametrize("change", ["id,n\nz,7\nz,8\nz,9\n", "id,n\nz", None])
def test_a_file_that_changes_while_it_is_read_waits(con, tmp_path, monkeypatch, change):
    pending = landed(tmp_path, a="id,n\na,1\n", b="id,n\nb,2\n")
    path, insert = pending[0].file.path, bulk.BulkInsert.insert

    def insert_after_change(*arguments):
        path.write_text(change) if change else path.unlink(missing_ok=True)
        return insert(*arguments)

    monkeypatch.setattr(bulk.BulkInsert, "insert", insert_after_change)
    result = load_pending(con, source_of(COLUMNS), pending, tmp_path)
    assert (result.rows, result.lines, result.loaded.waiting) == ([("b", 2)], [2], (pending[0],))


def test_lack_of_memory_is_not_blamed_on_the_file(tmp_path):
    pending = landed(tmp_path, a="id,n\n" + "an order of some length,1\n" * 200_000)
    with duckdb.connect(config={"memory_limit": "1MB", "temp_directory": ""}) as con:
        with pytest.raises(duckdb.OutOfMemoryException):
            load_pending(con, source_of(COLUMNS), pending, tmp_path)
        assert tables(con) == []


def test_lines_are_right_when_workers_and_statements_share_the_files(read, monkeypatch):
    monkeypatch.setattr(loading, "_BYTES_WORTH_A_WORKER", 1)
    monkeypatch.setattr(worker, "_GROUP_FILES", 3)
    files = {
        f"{n}.csv": "id,n\n"
        + "".join(
            "\n" if n % 3 == 0 and line == 5 else f"{n}.csv,{' ' * (line % 999 == 0)}{line}\n"
            for line in range(2, 700 * n)
        )
        for n in range(10)
    }
    result = read(files, COLUMNS)
    assert len(result.rows) == 700 * 45 - 2 * 9 - 3
    assert result.rows == list(zip(result.files, result.lines, strict=True))


@pytest.mark.parametrize(
    ("encoding", "row"),
    [
        ("utf-8", "Maceió,2026-03-25 10:00:00,2026-03-25,1234.50,3,true"),
        ("utf-8", '"a, b",2026-03-25T10:00:00.5-03:00,NULL,,3,0'),
        ("cp1252", "Maceió;25/03/2026 10:00;25/3/26;-R$ 1.234,50;3;Sim"),
        ("utf-16", "a\t3/25/2026 1:00:00 PM\t03/25/2026\t($1,234.50)\t3\tno"),
    ],
)
def test_usual_files_share_one_streaming_statement(read, monkeypatch, encoding, row):
    plans, insert = [], bulk.BulkInsert.insert

    def explained(self, con, *arguments):
        plans.append(con.execute(f"explain {self._select_typed()}").fetchall()[0][1])
        return insert(self, con, *arguments)

    monkeypatch.setattr(bulk.BulkInsert, "insert", explained)
    monkeypatch.setattr(
        file_load.FileLoad, "take", lambda *_: pytest.fail("a row was left to Python")
    )
    header = next(char for char in "\t;," if char in row).join("abcdef")
    files = {f"{n}.csv": f"{header}\n{row}\n".encode(encoding) for n in range(20)}
    columns = "a text, b timestamp, c date, d decimal(12,2), e integer, f boolean"
    assert len(read(files, columns, zone="America/Sao_Paulo").rows) == 20
    [plan] = plans
    # Any other window holds every row in memory, and does not promise their order.
    assert "streaming window" in plan.lower().replace("_", " ")


def test_clean_csv_needs_no_heavy_import(tmp_path):
    landed(tmp_path, a="id,n\na,1\n")
    script = """
import sys, duckdb, pathlib
from audit_assets.ingest.landing.files import scan
from audit_assets.settings import DataDir
from audit_assets_tests.ingest.harness import load_pending, pending_of, source_of
data, source = DataDir(pathlib.Path(sys.argv[1])), source_of("id text, n integer")
print(load_pending(duckdb.connect(), source, pending_of(scan(data, source).files), data.state).rows)
print({"pandas", "pyarrow", "numpy", "openpyxl"} & set(sys.modules))
"""
    command, root = [sys.executable, "-c", script, tmp_path], Path(__file__).parents[3]
    assert subprocess.check_output(command, cwd=root, text=True) == "[('a', 1)]\nset()\n"
