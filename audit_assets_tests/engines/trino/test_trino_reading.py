"""A reader's statement runs in Trino, and gives what it gives on DuckDB."""

import json
import shutil

import pytest

from audit_assets.release.query import open_query
from audit_assets_tests.release import shop
from audit_assets_tests.workspace import Workspace

pytestmark = pytest.mark.engines("trino")


@pytest.fixture(scope="module")
def on_trino(new_workspace):
    return shop.opened(new_workspace())


@pytest.fixture(scope="module")
def on_duckdb(tmp_path_factory):
    return shop.opened(Workspace(tmp_path_factory.mktemp("duckdb")))


def rows(workspace, sql):
    result = workspace.invoke("query", sql, "--format", "json", "--allow-untrusted")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_float=str)


def test_a_release_with_no_files_is_trusted(on_trino):
    for arguments in (["status"], ["query", "from gold.takings"]):
        result = on_trino.invoke(*arguments)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    "sql",
    [
        "select count(*), sum(total), sum(1), max(sold_at), null from gold.takings;",
        "select 'é' as \"É\", till, till, sold_at::date from Takings order by total desc -- last",
        'with t as (from "takings") select takings.till from t join takings using (till) '
        "join silver.sales s on s.sale_id = t.sale_id order by 1 limit 1",
        "from gold.takings where false",
        "describe gold.takings",
        "select distinct table_name from audit.ledger where table_name like 'gold%'",
    ],
)
def test_only_the_result_comes_to_this_machine(on_trino, on_duckdb, monkeypatch, sql):
    def copied(engine, select):
        raise AssertionError(f"A table was copied: {select}")

    monkeypatch.setattr("audit_assets.engines.trino.engine.TrinoEngine.to_local", copied)
    assert rows(on_trino, sql) == rows(on_duckdb, sql)


@pytest.mark.parametrize(
    "sql",
    [
        "select north from (pivot gold.takings on till using sum(total)) order by 1",
        "select {'id': sale_id} as nested from takings order by sale_id",
        "with takings as (from takings where till = 'north') select sale_id from takings",
        "from bronze.shelves where _line in (select count(*) from audit.ledger)",
    ],
)
def test_what_cannot_be_translated_is_answered_from_a_copy(on_trino, on_duckdb, sql):
    assert rows(on_trino, sql) == rows(on_duckdb, sql)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("select hash(till) from takings", "`HASH(till)` cannot be given DuckDB's meaning"),
        ("summarize gold.takings", "Trino cannot run this statement."),
        ("pivot gold.takings on till using sum(total)", "Trino cannot run this statement."),
    ],
)
def test_a_large_table_is_not_copied_but_the_reason_is_given(on_trino, monkeypatch, sql, reason):
    monkeypatch.setattr("audit_assets.engines.trino.in_place.MOST_ROWS_COPIED", 1)
    result = on_trino.invoke("query", sql)
    assert (result.exit_code, result.stdout) == (2, "")
    assert reason in result.stderr
    assert "would copy 2 rows" in result.stderr


@pytest.mark.parametrize("sql", ["from gold.takings", "from gold.takings where total > 0"])
def test_a_result_is_streamed_and_never_held_in_a_table(on_trino, sql):
    data, project, now = on_trino.data, on_trino.project, on_trino.clock()
    with open_query(data, project, sql, now, allow_untrusted=False, option="") as answer:
        ask = answer.connection.execute
        assert ask("select sum(estimated_size) from duckdb_tables()").fetchall() == [(0,)]
        assert sorted(ask(f"select sale_id from {answer.view}").fetchall()) == [("a",), ("b",)]


def test_a_released_table_is_read_at_the_releases_snapshot(on_trino):
    count = "select count(*) as n from gold.takings"
    on_trino.land("sales/second.csv", shop.HEADER, "c,2026-03-04 08:00:00,north,5.00")
    on_trino.run("bronze.sales", "silver.sales", "gold.takings").good()
    assert on_trino.value(count) == 3
    assert rows(on_trino, count) == [{"n": 2}]
    assert len(rows(on_trino, "from gold.takings")) == 2


def test_the_demos_gold_is_duckdbs_in_every_cell(workspace, tmp_path):
    local = Workspace(tmp_path)
    assert local.command("demo").returncode == 0
    shutil.copytree(local.data.landing, workspace.data.landing)
    workspace.run(as_of=local.clock().date()).good()
    for model in local.project.released:
        everything = f"from {model.key} order by all"
        assert workspace.released(everything) == local.released(everything) != []
