"""What each tool answers, asked in this process."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from audit_assets.agents.messages import Call, Limits
from audit_assets.agents.worker import answer_call
from audit_assets.engines.opening import open_engine
from audit_assets.pipeline.rollback import roll_back
from audit_assets.project.model.assets import Fault, Watch, Watched
from audit_assets.settings import Settings
from audit_assets.sql.quoting import literal
from audit_assets.state.asset_store import AssetStore
from audit_assets.state.journal import Journal
from audit_assets.state.manifest import current_release
from audit_assets_tests.release import shop

ROOMY = Limits(rows=100, bytes=10_000, seconds=60)


def call(workspace, tool, limits=ROOMY, on_event=lambda event: None, **arguments):
    settings = Settings(workspace.project_dir, workspace.data, workspace.target)
    request = Call(settings=settings, limits=limits, tool=tool, arguments=arguments)
    return answer_call(request, on_event)


def ask(*given, **named):
    outcome = call(*given, **named)
    assert outcome.kind == "answer", outcome.text
    return json.loads(outcome.text)


def refusal(*given, **named):
    outcome = call(*given, **named)
    assert outcome.kind == "error", outcome.text
    return outcome.text


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def test_tables_gives_descriptions_built_types_and_grain(good):
    answer = ask(good, "tables")
    tables = by_name(answer["tables"])
    takings, view = tables["gold.takings"], tables["silver.sales"]
    assert (answer["release"], answer["cut"]) == (current_release(good.data).release, False)
    assert (takings["description"], takings["grain"]) == ("One row per sale.", ["sale_id"])
    assert (takings["read_from"], view["read_from"]) == ("release", "warehouse")
    total = {"name": "total", "type": "DECIMAL(20,2)", "description": "With tax."}
    assert takings["columns"][-1] == total
    assert by_name(view["columns"])["sold_at"]["type"] == "TIMESTAMP WITH TIME ZONE"


def test_tables_says_why_a_table_is_not_trusted(blocked):
    tables = by_name(ask(blocked, "tables")["tables"])
    assert (tables["bronze.shelves"]["trusted"], tables["gold.takings"]["trusted"]) == (True, False)
    assert "total is at least 0" in tables["gold.takings"]["reasons"][0]


def test_a_long_list_of_tables_leaves_out_the_columns_until_one_is_named(good):
    small = Limits(rows=100, bytes=100, seconds=60)
    answer = ask(good, "tables", small)
    assert (answer["cut"], [table["columns"] for table in answer["tables"]]) == (True, [None] * 4)
    (takings,) = ask(good, "tables", small, name="Takings")["tables"]
    assert len(takings["columns"]) == 4
    assert "gold.takings" in refusal(good, "tables", name="gold.taking")


def test_status_has_all_that_the_command_gives(blocked):
    answer, printed = ask(blocked, "status"), json.loads(blocked.invoke("status", "--json").stdout)
    assert {key: answer[key] for key in printed} == printed | {"now": answer["now"]}
    assert answer["release"] == current_release(blocked.data).release


def test_before_any_run_there_is_no_release_and_nothing_is_created(workspace):
    answer = ask(shop.declare(workspace), "tables")
    assert (answer["release"], answer["data_age"]) == (None, None)
    assert answer["notes"] == ["There is no release."]
    assert by_name(answer["tables"])["bronze.shelves"]["columns"][0]["type"] == "BIGINT"
    assert "never built" in refusal(workspace, "query", sql="from takings")
    assert "no table" in refusal(workspace, "query", sql="from nothing")
    assert not workspace.data.root.exists()


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("from gold.takings", "total is at least 0"),
        ("from bronze.shelves, silver.sales", "silver.sales cannot be trusted"),
        ("from query_table('takings')", "gold.takings cannot be trusted"),
        ("from failures.bronze__sales__accepted_range_total", "did not pass the audit"),
        ("from query('from audit.ledger')", "did not pass the audit"),
        ("from read_parquet('{root}/published/current/takings/all.parquet')", "no files"),
        ("copy bronze.shelves to '{root}/warehouse.duckdb'", "not COPY"),
    ],
)
def test_nothing_untrusted_is_read_and_no_way_round_is_offered(blocked, sql, said):
    text = refusal(blocked, "query", sql=sql.format(root=blocked.data.root))
    assert said in text
    assert "allow" not in text


def test_values_survive_a_parser_that_has_only_doubles(good):
    sql = """
        select total, sold_at, 9007199254740991, -9007199254740993, 0.1::float, 'nan'::double,
            [{'n': 2::hugeint << 100, 'd': 0.10}], interval 1 month, 'https://a:b@c?token=d', null
        from takings where sale_id = 'b'
    """
    (row,) = ask(good, "query", sql=sql)["rows"]
    assert row[:4] == [shop.LARGE, "2026-03-03T08:00:00-03:00", 2**53 - 1, "-9007199254740993"]
    assert row[4:7] == [0.1, "nan", [{"n": str(2**101), "d": "0.10"}]]
    assert row[7:] == ["1 month", "https://a:b@c?token=d", None]


@pytest.mark.parametrize(
    ("sql", "rows", "limit"),
    [
        ("from range(3) order by 1 desc", [[2], [1], [0]], None),
        ("from range(5000) order by 1 desc", [[4999], [4998], [4997]], "rows"),
        ("from range(1000000000000)", [[0], [1], [2]], "rows"),
        ("select repeat('é', 50) as a from range(3)", [["é" * 50]], "bytes"),
        ("select repeat('é', 100) as a", [], "bytes"),
    ],
)
def test_a_result_says_so_if_and_only_if_it_is_cut(good, sql, rows, limit):
    answer = ask(good, "query", Limits(rows=3, bytes=200, seconds=60), sql=sql)
    assert (answer["rows"], answer["cut"]) == (rows, limit is not None)
    assert (f"by the limit on {limit}" if limit else "read no table") in answer["notes"][0]


def test_an_error_is_bounded_too(good):
    assert len(refusal(good, "query", sql="select error(repeat('x ', 50000))")) < 10_000


def test_an_answer_has_the_release_and_the_age_of_what_it_read(workspace):
    workspace.now = datetime.now(UTC) - timedelta(minutes=5)
    first = current_release(shop.opened(workspace).data).release
    workspace.now = None
    workspace.land("sales/second.csv", shop.HEADER, "c,2026-03-04 08:00:00,north,5.00")

    def run_meanwhile(event):
        if current_release(workspace.data).release == first:
            workspace.run().good()

    sql = "select count(*) from silver.sales"
    stored = ask(workspace, "query", on_event=run_meanwhile, sql=sql)
    released = ask(workspace, "query", sql="select count(*) from takings")
    assert (stored["rows"], stored["release"]) == ([[3]], None)
    assert "not from a release: silver.sales" in stored["notes"][0]
    assert (released["release"], released["notes"]) == (current_release(workspace.data).release, [])
    assert stored["data_at"] == released["data_at"]

    joined = ask(workspace, "query", sql="from takings, shelves")
    old = by_name(joined["tables"])["bronze.shelves"]["data_at"]
    assert joined["data_at"] == old < released["data_at"]
    assert "retracted" in joined["notes"][-1]

    with workspace.opened() as run:
        roll_back(run, None, "Wrong till")
    held = ask(workspace, "query", sql="select count(*) from takings")
    assert (held["rows"], held["release"], held["data_at"]) == ([[2]], first, old)
    stored = ask(workspace, "query", sql=sql)
    assert (stored["rows"], stored["release"]) == ([[3]], None)
    assert "not rolled back" in stored["notes"][-1]
    for answer in (held, stored, ask(workspace, "tables"), ask(workspace, "status")):
        assert "Wrong till" in " ".join(answer["notes"])


def test_a_table_that_is_not_connected_is_not_taken_for_zero(workspace):
    shop.declare(workspace).edit(
        "models/tables.yml", "name: shelves", "name: shelves\n    config: {optional: true}"
    )
    workspace.run("bronze.shelves").good()
    answer = ask(workspace, "query", sql="select count(*) from shelves")
    assert (answer["rows"], answer["data_age"]) == ([[0]], None)
    assert "not connected" in answer["notes"][-1]


def test_during_a_run_the_release_is_read_and_the_warehouse_is_left_alone(good):
    with open_engine(good.data, good.project):
        assert ask(good, "query", sql="select count(*) from takings")["rows"] == [[2]]
        assert "goes first" in refusal(good, "query", sql="from silver.sales")
        answer = ask(good, "tables")
    assert "only their declared columns" in answer["notes"][0]
    assert len(by_name(answer["tables"])["gold.takings"]["columns"]) == 4


def test_a_folder_with_only_dagster_assets_has_their_trust_and_no_rows(workspace):
    now = datetime.now(UTC)
    assets = {
        "dagster.orders": Watched(built_at=now - timedelta(hours=3)),
        "dagster.refunds": Watched(
            built_at=now, faults=(Fault("broke", "No answer from db://ana:hunter22@erp", now),)
        ),
    }
    with Journal.open(workspace.data) as journal:
        AssetStore(journal).save_watch(Watch(now, now, assets=assets))
    answer, status = ask(workspace, "tables"), ask(workspace, "status")
    found = {t["name"]: (t["trusted"], t["read_from"]) for t in answer["tables"]}
    assert found == {"dagster.orders": (True, None), "dagster.refunds": (False, None)}
    assert (status["trusted"], status["release"], status["data_age"][:2]) == (False, None, "3h")
    for text in (str(answer), str(status)):
        assert "db://ana:***@erp" in text
        assert "hunter22" not in text
    assert "cannot read Dagster assets" in refusal(workspace, "query", sql="from dagster.orders")


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("from query('from read_' || 'duckdb(''warehouse.duck' || 'db'')')", "not plain"),
        ("from query($$from read_duckdb('warehouse.duckdb')$$)", "no files"),
        ("pivot query('from read_' || 'duckdb(''x'')') on till", "not plain"),
        ("from json_execute_serialized_sql(json_serialize_sql('select 1'))", "cannot be called"),
        ("from enable_logging()", "cannot be called"),
        ("from pg_catalog.pg_tables", "status` lists the tables"),
        ("from read_parquet({file})", "no files"),
        ("with unused as (from takings) from {file}", "no files"),
        ("pivot {file} on till using sum(total)", "no files"),
        ("from query_table([{file}])", "no files"),
    ],
)
def test_no_file_can_be_read_round_the_judgment_or_the_checksums(good, sql, said):
    file = literal(str(good.data.current_release.resolve() / "takings" / "all.parquet"))
    assert said in refusal(good, "query", sql=sql.format(file=file))


@pytest.mark.parametrize("sql", ["from query('from takings')", "pivot takings on till"])
def test_a_table_that_is_plainly_named_can_be_given_to_a_function(good, sql):
    assert ask(good, "query", sql=sql)["rows"]
