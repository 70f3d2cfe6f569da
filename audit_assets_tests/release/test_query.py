import csv
import io
import json
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from audit_assets_tests.release import shop


def rows(workspace, sql, *options):
    result = workspace.invoke("query", sql, "--format", "json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_float=Decimal)


@contextmanager
def held_by_another_program(workspace):
    code = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    command = [sys.executable, "-c", code, workspace.data.warehouse]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        try:
            yield
        finally:
            holder.communicate(b"\n")


@pytest.mark.parametrize(
    "sql",
    [
        "select * from gold.takings",
        'from "GOLD"."Takings"',
        "from takings",
        "from memory.gold.takings",
        "with a as (from gold.takings), b as (from a) from b",
        "with takings as (from takings) from takings",
        "select (select count(*) from gold /* here */ . takings) from bronze.shelves",
        "select 1 union all select 1 where exists (from silver.sales)",
        "pivot gold.takings on till using sum(total)",
        "summarize gold.takings",
        "from query_table('gold.takings')",
        "from query('from bronze.sales')",
    ],
)
def test_an_untrusted_table_is_refused_however_it_is_named(blocked, sql):
    result = blocked.invoke("query", sql)
    assert (result.exit_code, result.stdout) == (1, "")
    for said in ("blocked since 20", "total is at least 0", "--allow-untrusted"):
        assert said in result.stderr


@pytest.mark.parametrize(
    "sql",
    [
        "with takings as (select 1 as n) from takings",
        "select 1 as n from bronze.shelves as takings where 'gold.takings' <> '' -- gold.takings",
        "select count(*) as n from failures.bronze__sales__accepted_range_total;",
        "select count(*) as n from audit.ledger where kind = 'format'",
    ],
)
def test_what_is_not_in_doubt_can_be_read_while_a_table_is_blocked(blocked, sql):
    assert rows(blocked, sql) == [{"n": 1}]


def test_the_command_that_a_failed_check_prints_gives_the_offending_rows(workspace):
    result = shop.blocked(workspace).run().result("bronze.sales", "accepted_range_total")
    assert [row["total"] for row in rows(workspace, f"select * from {result.stored_in}")] == [-5]


def test_allowing_untrusted_gives_the_last_good_version_and_a_warning(blocked):
    sql = "select sale_id from gold.takings order by 1"
    result = blocked.invoke("query", sql, "--allow-untrusted", "--format", "csv")
    assert (result.exit_code, result.stdout) == (0, "sale_id\na\nb\n")
    assert result.stderr.startswith("Warning: gold.takings cannot be trusted")


def test_a_stale_table_is_refused(workspace):
    workspace.now = datetime.now(UTC) - timedelta(days=3)
    result = shop.opened(workspace).invoke("query", "from gold.takings")
    assert result.exit_code == 1
    assert "stale since" in result.stderr


def test_before_any_run_there_is_nothing_to_allow_and_nothing_is_created(workspace):
    result = shop.declare(workspace).invoke("query", "from takings", "--allow-untrusted")
    assert result.exit_code == 1
    assert "`audit-assets run` builds it" in result.stderr
    assert workspace.invoke("query", "from audit.ledger").exit_code == 2
    assert not workspace.data.root.exists()


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("", "one SQL statement"),
        ("select 1; select 2", "one SQL statement"),
        ("selec 1", "syntax error"),
        ("select nope from bronze.shelves", "nope"),
        ("select cast(aisle as integer) from bronze.shelves", "Conversion Error"),
        ("from gold.taking", "Did you mean gold.takings?"),
        ("from sales", "bronze.sales or silver.sales"),
        ("from failures.nope", "no table failures.nope"),
        ("show tables", "status` lists the tables"),
        ("from information_schema.tables", "status` lists the tables"),
        ("delete from bronze.shelves", "not DELETE"),
        ("with a as (delete from bronze.shelves returning *) from a", "not DELETE"),
        ("create table t as pivot bronze.shelves on aisle", "not CREATE"),
        ("copy (select 1) to '{root}/out.csv'", "not COPY"),
        ("attach '{root}/out.duckdb'", "not ATTACH"),
        ("install json", "not INSTALL"),
        ("set threads = 1", "not SET"),
        ("from warehouse.bronze.sales, bronze.shelves", "no table"),
        ("from '{root}/published/current/takings/all.parquet'", "no files"),
        ("from read_csv('{root}/landing/sales/second.csv')", "no files"),
        ("from read_duckdb('{root}/warehouse.duckdb', table_name = 'sales')", "no files"),
    ],
)
def test_anything_but_one_sound_select_of_tables_is_bad_usage(blocked, sql, said):
    result = blocked.invoke("query", sql.format(root=blocked.data.root), "--format", "csv")
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr
    assert not list(blocked.data.root.glob("out.*"))


@pytest.mark.parametrize(
    "sql",
    [
        "from query_table(['gold.takings'])",
        "from query('from takings')",
        "from histogram(gold.takings, till)",
        "from query_table('gold.' || 'takings')",
        "pivot gold.takings on till using histogram(total)",
    ],
)
def test_a_table_can_be_given_to_a_function_by_name(good, sql):
    assert len(rows(good, sql)) == 2


def test_no_setting_shows_the_password_of_a_proxy(good, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://ana:hunter22@127.0.0.1:9")
    settings = rows(good, "select name, value from duckdb_settings()")
    assert "http_proxy" in [setting["name"] for setting in settings]
    assert "hunter22" not in str(settings)


def test_a_candidate_left_by_a_killed_run_cannot_be_read(workspace):
    shop.blocked(workspace).rows(
        "create table gold._unaudited_1 as select 1; create table failures._unaudited_2 as select 1"
    )
    for table in ("gold._unaudited_1", "failures._unaudited_2"):
        assert workspace.invoke("query", f"from bronze.shelves, {table}").exit_code == 2


def test_released_tables_come_from_the_release_also_in_a_join_and_need_no_lock(workspace):
    shop.opened(workspace).rows("delete from gold.takings")
    sql = "select count(*) as n from gold.takings join silver.sales using (sale_id)"
    assert rows(workspace, sql) == [{"n": 2}]
    workspace.edit("audit_project.yml", "timezone:", "lock_timeout: 1s\ntimezone:")
    with held_by_another_program(workspace):
        assert rows(workspace, "select count(*) as n from gold.takings as sales") == [{"n": 2}]
        waited = workspace.invoke("query", sql)
    assert waited.exit_code == 3
    assert "is held by" in waited.stderr


def test_a_release_of_a_newer_format_or_a_damaged_one_is_not_read(workspace):
    manifest = shop.opened(workspace).data.current_release / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 9'))
    result = workspace.invoke("query", "from gold.takings", "--allow-untrusted")
    assert (result.exit_code, "Upgrade" in result.stderr) == (2, True)
    manifest.write_text("{")
    result = workspace.invoke("query", "from gold.takings", "--allow-untrusted")
    assert (result.exit_code, "is damaged" in result.stderr) == (3, True)


@pytest.mark.contract
def test_every_engine_gives_the_release_the_warehouse_and_the_failures(workspace):
    shop.blocked(workspace)
    sql = """
        select (select sum(total) from gold.takings) as released,
            (select count(*) from silver.sales a join silver.sales b using (sale_id)) as joined,
            (select total from failures.bronze__sales__accepted_range_total) as offending
    """
    expected = {"released": Decimal(shop.LARGE) + Decimal("10.10"), "joined": 2, "offending": -5}
    assert rows(workspace, sql, "--allow-untrusted") == [expected]


def test_json_keeps_every_digit_and_every_column(good):
    sql = """
        select total, total, [total] as list, {'at': sold_at} as nest, 'nan'::double as odd,
            null as nothing, 'é"' as text, true as yes, sold_at::date as day
        from gold.takings where sale_id = 'b'
    """
    large = Decimal(shop.LARGE)
    assert rows(good, sql) == [
        {"total": large, "total_1": large, "list": [large], "odd": "nan", "nothing": None}
        | {"nest": {"at": "2026-03-03T08:00:00-03:00"}, "text": 'é"', "yes": True}
        | {"day": "2026-03-03"}
    ]
    assert rows(good, "from gold.takings where false") == []
    rates = rows(good, "select unnest([0.25, -0.25])::decimal(2, 2) as rate")
    assert rates == [{"rate": 0.25}, {"rate": -0.25}]


def test_json_keeps_nested_values_that_python_has_no_type_for(good):
    sql = """
        select [interval 1 month] as a, [['infinity'::date], null] as b, [0.1::float] as c,
            map {1: {'it''s': '2026-01-01 00:00:00.123456789'::timestamp_ns}, 2: null} as d,
            [(1, interval 1 year), null] as e
    """
    assert rows(good, sql) == [
        {"a": ["1 month"], "b": [["infinity"], None], "c": [Decimal("0.1")]}
        | {"d": {"1": {"it's": "2026-01-01T00:00:00.123456789"}, "2": None}}
        | {"e": [[1, "1 year"], None]}
    ]


def test_rows_keep_their_order_across_chunks(good):
    found = rows(good, "select range as n from range(5000) order by n desc")
    assert [row["n"] for row in found] == list(range(4999, -1, -1))


def test_output_is_the_same_in_any_time_zone_and_locale(good):
    sql = "select sold_at, total, 'ação' as word from gold.takings order by 1 limit 1"
    elsewhere = {"TZ": "Asia/Tokyo", "PYTHONIOENCODING": "latin-1"}
    result = good.command("query", sql, "--format", "csv", env=elsewhere, encoding="utf-8")
    assert result.stdout == "sold_at,total,word\n2026-03-01T23:30:00-03:00,10.10,ação\n"


def test_csv_keeps_text_from_becoming_a_formula_and_leaves_numbers_alone(good):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t1", " =1", '=HYPERLINK("x","y")']
    plain = ["-3", "-1.234,50", "a;b", "two\nlines", "a-b"]
    cells = ", ".join(f"'{text}' as c{n}" for n, text in enumerate(risky + plain))
    sql = f"""select -1.50 as "=name", -1e-9 as tiny, {cells}, '' as empty, null as nothing"""
    output = good.invoke("query", sql, "--format", "csv").stdout
    header, row = csv.reader(io.StringIO(output))
    assert header[0] == "'=name"
    assert row == ["-1.50", "-1e-09", *(f"'{text}" for text in risky), *plain, "", ""]
    assert '"a;b"' in output
    assert output.endswith(',"",\n')


def test_csv_has_no_formula_for_a_spreadsheet_that_splits_at_semicolons(good):
    sql = "select 1 as n, unnest(['a;=1+1;', 'a; @b', 'a\n=1', 'a;\"=1', '=1;=2']) as text"
    output = good.invoke("query", sql, "--format", "csv").stdout
    cells = [cell for row in csv.reader(io.StringIO(output), delimiter=";") for cell in row]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.strip().startswith(("=", "@"))]


def test_a_table_is_aligned_and_cannot_steer_the_terminal(good):
    sql = "from (values ('a' || chr(27) || '[2J', 1), (null, 100)) as t (name, n)"
    assert good.invoke("query", sql).stdout == "name     n\na\ufffd[2J    1\nnull   100\n"


def test_a_result_too_large_for_memory_starts_at_once_and_ends_with_its_reader(good):
    with good.start("query", "from range(100000000000)", "--format", "csv") as process:
        try:
            assert [process.stdout.readline() for _ in range(2)] == ["range\n", "0\n"]
            process.stdout.close()
            assert process.wait(60) == 0
        finally:
            process.kill()
