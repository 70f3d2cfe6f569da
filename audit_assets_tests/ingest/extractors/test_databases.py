"""What must hold on each kind of database: exact values, one snapshot, and reconciliation."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from audit_assets.ingest.extractors.database.connection import open_snapshot
from audit_assets.outcomes import AGREEMENT, Status, Verdict
from audit_assets.pipeline.runner import open_pipeline
from audit_assets.project.model.invocation import Invocation
from audit_assets_tests.ingest.extractors.erp import (
    SOURCE_FILE,
    list_landed,
    read_silver,
    run_after,
)
from audit_assets_tests.workspace import Workspace

ON_SERVER = pytest.mark.engines("postgres")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize(
        "empty_erp",
        ["sqlite", *(pytest.param(kind, marks=ON_SERVER) for kind in ("postgres", "mariadb"))],
        indirect=True,
    ),
]


@pytest.fixture
def workspace(tmp_path):
    """On DuckDB, since it is the origin that varies here."""
    return Workspace(tmp_path)


def pull_reporting(workspace, day):
    """Run, and give the outcome with how many rows were read again."""
    said, workspace.now = [], datetime(2026, 2, 3 + day, 6, tzinfo=UTC)
    with open_pipeline(
        workspace.project,
        workspace.data,
        Invocation(date(2026, 3, 1)),
        f"run{day}",
        clock=workspace.clock,
        progress=said.append,
    ) as pipeline:
        outcome = pipeline.build("bronze.orders")
    again = re.search(r"so ([\d,]+) of", " ".join(said))
    return outcome, again and int(again[1].replace(",", ""))


def test_values_are_exact(empty_erp, workspace):
    wide = "text" if empty_erp.kind == "sqlite" else "decimal(38,18)"
    local, instant, written = {
        "postgresql": ("timestamp", "timestamptz", "2026-02-02 10:00:00.000001-03"),
        "mysql": ("datetime(6)", "timestamp(6)", "2026-02-02 22:00:00.000001"),
        "sqlite": ("text", "text", "2026-02-02T10:00:00.000001-03:00"),
    }[empty_erp.kind]
    texts = ["NULL", "", "  ação ", "1e+10", '="007"', "a\nb", "#N/A"]
    empty_erp.execute(
        f"create table odd (id bigint, rate {wide}, price decimal(8,3), ratio double precision, "
        f"Note varchar(20), is_paid boolean, day date, sold_at {local}, paid_at {instant})",
        *(
            f"insert into odd values ({2**63 - 1 - n}, '12345678901234567890.123456789012345678', "
            f"1.234, 0.30000000000000004, '{text}', true, '2026-02-02', "
            f"'2026-02-02 23:59:59.999999', '{written}')"
            for n, text in enumerate(texts)
        ),
        "insert into odd (id) values (0)",
    )
    workspace.write(
        "models/bronze/odd.yml",
        """
        sources:
          - name: odd
            config:
              from: {database: "{{ env_var('ERP_URL') }}", table: odd, reconcile: [rate, price]}
            columns:
              - {name: id, data_type: integer}
              - {name: rate, data_type: "decimal(38,18)"}
              - {name: price, data_type: "decimal(8,3)"}
              - {name: ratio, data_type: double}
              - {name: note, data_type: text}
              - {name: is_paid, data_type: boolean}
              - {name: day, data_type: date}
              - {name: sold_at, data_type: timestamp}
              - {name: paid_at, data_type: timestamp}
        """,
    )
    files = "timezone: America/Sao_Paulo\nsources:\n  +format: {decimal: ',', date_order: dmy}"
    workspace.edit("audit_project.yml", "sources:", files)
    assert workspace.run().good().result("bronze.odd", AGREEMENT).verdict is Verdict.PASSED
    rows = workspace.rows(
        "select id, rate, price, ratio, note, is_paid, day, sold_at, paid_at from bronze.odd "
        "order by id desc"
    )
    numbers = Decimal("12345678901234567890.123456789012345678"), Decimal("1.234"), 0.1 + 0.2
    times = datetime(2026, 2, 3, 2, 59, 59, 999_999, UTC), datetime(2026, 2, 2, 13, 0, 0, 1, UTC)
    assert rows == [
        *(
            (2**63 - 1 - n, *numbers, t, True, date(2026, 2, 2), *times)
            for n, t in enumerate(texts)
        ),
        (0, *[None] * 8),
    ]


def test_what_a_cursor_misses_is_found_without_reading_the_table_again(erp, workspace):
    erp.sell(0, 3_000)
    erp.execute("insert into orders values ('maçã', 'new', 1, '2026-02-02 09:00:00', null)")
    run_after(workspace, 0).good()
    assert pull_reporting(workspace, 1)[1] is None
    erp.execute(
        # One row for another of the same amount, which neither the count nor the sum shows.
        "update orders set order_id = 'late' where order_id = 'o000007'",
        "update orders set status = 'paid', updated_at = '2026-02-02 09:00:01' "
        "where order_id = 'maçã'",
        "update orders set amount = amount + 0.01 where order_id = 'o000009'",
        "insert into orders values ('undated', 'new', 5, null, null)",
        "delete from orders where order_id = 'o000011'",
    )
    outcome, read_again = pull_reporting(workspace, 2)
    assert outcome.message == "4 new or changed rows, 2 deleted"
    assert 3 <= read_again < 200
    agreement = run_after(workspace, 3).good().result("bronze.orders", AGREEMENT)
    assert agreement.message.startswith("Agrees with orders in its database as of 2026-02-06 06:00")
    assert read_silver(workspace) == erp.read_orders()


def test_rows_read_again_are_not_loaded_twice_and_make_nothing_fresh(erp, workspace):
    erp.sell(0)
    first = run_after(workspace, 0).good()["bronze.orders"]
    landed, ledger = list_landed(workspace), workspace.contents("audit.ledger")
    again = run_after(workspace, 0, hour=7).good()["bronze.orders"]
    assert (again.status, again.data_at) == (Status.UNCHANGED, first.data_at)
    assert (list_landed(workspace), workspace.contents("audit.ledger")) == (landed, ledger)
    assert run_after(workspace, 5)["bronze.orders"].results[-1].verdict is Verdict.FAILED
    assert workspace.rows("select count(*), count(_extra) from bronze.orders") == [(40, 0)]


def test_a_write_during_a_pull_is_not_half_seen(erp, workspace):
    erp.sell(0)
    if erp.kind == "sqlite":
        erp.execute("pragma journal_mode = wal")
    source = workspace.project.tables["bronze.orders"]
    with open_snapshot(source, source.feed, workspace.root) as snapshot:
        erp.execute("delete from orders")
        assert sum(batch.num_rows for batch in snapshot.stream(["order_id"])) == 40


def test_a_query_keeps_its_colons_and_percent_signs(erp, workspace):
    erp.sell(0)
    query = "select * from orders where order_id like 'o00000%' and status <> 'a :b'; -- ten"
    workspace.edit(SOURCE_FILE, "table: orders", f'query: "{query}"')
    assert run_after(workspace, 0).good()["bronze.orders"].rows == 9
    erp.execute("delete from orders where order_id = 'o000002'")
    assert run_after(workspace, 1).good()["bronze.orders"].rows == 8


def test_a_key_of_two_columns_and_a_cursor_that_is_a_number(empty_erp, workspace):
    rows = ", ".join(f"('o{n // 3}', {n % 3}, {n}, 10)" for n in range(900))
    empty_erp.execute(
        "create table items (order_id char(8), line integer, version integer, price integer)",
        f"insert into items values {rows}",
    )
    workspace.write(
        "models/bronze/orders.yml",
        """
        sources:
          - name: orders
            config:
              from:
                database: "{{ env_var('ERP_URL') }}"
                table: items
                cursor: version
                key: [order_id, line]
                lookback: 5
            columns:
              - {name: order_id, data_type: text}
              - {name: line, data_type: integer}
              - {name: version, data_type: integer}
              - {name: price, data_type: integer}
        """,
    )
    run_after(workspace, 0).good()
    empty_erp.execute(
        "update items set version = 900, price = 11 where version = 4",
        "delete from items where version = 5",
    )
    outcome, read_again = pull_reporting(workspace, 1)
    assert (outcome.message, outcome.rows) == ("1 new or changed rows, 1 deleted", 899)
    assert read_again < 200


def test_a_missing_table_breaks_and_shows_no_secret(erp, workspace):
    erp.execute("drop table orders")
    outcome = workspace.run()["bronze.orders"]
    assert outcome.status is Status.BROKE
    assert re.search("orders.*(not|n't) exist|no such table", outcome.message)
    assert "pw" not in outcome.message


@pytest.mark.parametrize(
    ("stored", "declared", "values"),
    [
        ("date", "date", ("'2026-01-01'", "'2026-01-02'", "'2026-01-03'")),
        ("timestamp", "timestamp", tuple(f"'2026-01-01 10:00:0{n}'" for n in range(3))),
        ("decimal(4,1)", '"decimal(4,1)"', ("1.5", "2.5", "3.5")),
    ],
    ids=["date", "timestamp", "decimal"],
)
def test_a_changed_key_of_any_type_is_found(workspace, erp, stored, declared, values):
    erp.execute(
        "drop table orders",
        f"create table orders (order_id {stored} null, status varchar(9), amount decimal(12,2), "
        "updated_at timestamp null)",
        f"insert into orders values ({values[0]}, 'old', 1, '2026-01-20 10:00:00'), "
        f"({values[1]}, 'new', 2, '2026-02-02 10:00:00')",
    )
    workspace.edit(SOURCE_FILE, "order_id, data_type: text", f"order_id, data_type: {declared}")
    pull_reporting(workspace, 0)
    assert not pull_reporting(workspace, 0)[1]
    erp.execute(f"update orders set order_id = {values[2]} where status = 'old'")
    run_after(workspace, 0).good()
    assert workspace.rows("select status from silver.orders order by order_id") == [
        ("new",),
        ("old",),
    ]


def test_a_double_that_is_declared_decimal_is_read_without_its_noise(workspace, erp):
    erp.execute(
        "drop table orders",
        "create table orders (order_id varchar(9), status varchar(9), amount double precision, "
        "updated_at timestamp null)",
        "insert into orders values ('a', 'new', 0.30000000000000004, '2026-02-02 10:00:00'), "
        "('b', 'new', 0, '2026-02-02 10:00:00')",
    )
    run_after(workspace, 0).good()
    assert read_silver(workspace) == [("a", "new", Decimal("0.30")), ("b", "new", 0)]
