"""How a database's pulls go through the gate, the ledger and recovery."""

import shutil
import socket

import pytest

from audit_assets.errors import DeclarationError
from audit_assets.outcomes import AGREEMENT, READABLE, Status, Verdict
from audit_assets.pipeline import recovery
from audit_assets_tests.engines.postgres_server import free_port
from audit_assets_tests.ingest.extractors.erp import (
    SOURCE_FILE,
    Erp,
    list_landed,
    read_silver,
    run_after,
)
from audit_assets_tests.killing import kill_run, trace_run

KEY = "bronze.orders"
PAY = "update orders set status = '{}', updated_at = '2026-02-{:02} 12:00:00' where order_id = '{}'"
WHOLE = "        cursor: updated_at\n        key: order_id\n        lookback: 1h\n"
pytestmark = pytest.mark.slow


@pytest.fixture
def pulled(erp, workspace):
    erp.sell(0)
    run_after(workspace, 0).good()
    return erp


def accept(workspace, **options):
    with workspace.opened() as run:
        recovery.accept(run, KEY, "It is real", **options)


def retract(workspace, *names, **options):
    with workspace.opened() as run:
        recovery.retract(run, names, "It was wrong", **options)


@pytest.mark.contract
def test_models_follow_updates_and_deletions_row_by_row(pulled, workspace):
    pulled.execute(
        PAY.format("paid", 3, "o000001"), "delete from orders where order_id = 'o000002'"
    )
    outcomes = run_after(workspace, 1).good()
    assert "full" not in outcomes["silver.orders"].message
    assert (outcomes[KEY].rows, workspace.value(f"select count(*) from {KEY}")) == (39, 42)
    assert read_silver(workspace) == pulled.read_orders()


def test_a_row_that_changes_back_or_returns_is_followed(pulled, workspace):
    for day, status in enumerate(["paid", "new", "paid"], 1):
        pulled.execute(PAY.format(status, 3, "o000001"))
        run_after(workspace, day).good()
        assert read_silver(workspace) == pulled.read_orders()
    for day, (old, new) in enumerate([("o000002", "x"), ("x", "o000002"), ("o000002", "x")], 4):
        pulled.execute(f"update orders set order_id = '{new}' where order_id = '{old}'")
        run_after(workspace, day).good()
        assert read_silver(workspace) == pulled.read_orders()


@pytest.mark.parametrize(
    ("fault", "cure", "rule"),
    [
        ("amount = 'abc'", "amount = 1", READABLE),
        ("order_id = 'o000001'", "order_id = 'o000041'", "key_is_unique"),
        ("order_id = null", "order_id = 'o000041'", "key_is_present"),
    ],
)
def test_a_blocked_pull_leaves_nothing_and_mending_the_origin_cures_it(
    pulled, workspace, fault, cure, rule
):
    landed = list_landed(workspace)
    pulled.sell(1)
    pulled.execute(f"update orders set {fault} where rowid = 41")
    outcome = run_after(workspace, 1)[KEY]
    assert outcome.status is Status.BLOCKED
    assert outcome.message.startswith(rule)
    assert (list_landed(workspace), workspace.value(f"select count(*) from {KEY}")) == (landed, 40)
    pulled.execute(f"update orders set {cure} where rowid = 41")
    run_after(workspace, 1).good()
    assert read_silver(workspace) == pulled.read_orders()


@pytest.mark.parametrize("has_cursor", [True, False])
def test_a_mass_deletion_blocks_until_it_is_accepted(erp, workspace, has_cursor):
    if not has_cursor:
        workspace.edit(SOURCE_FILE, WHOLE, "")
    erp.sell(0, 200)
    run_after(workspace, 0).good()
    erp.execute("delete from orders where order_id > 'o000004'")
    outcome = run_after(workspace, 1)[KEY]
    assert "196 of its 200 rows are gone" in outcome.message
    assert len(read_silver(workspace)) == 200
    accept(workspace)
    erp.sell(2, 3)  # The origin does not wait for the person who accepts.
    assert run_after(workspace, 2).good()[KEY].rows == 7
    assert read_silver(workspace) == erp.read_orders()


def test_new_rows_do_not_hide_a_mass_deletion(pulled, workspace):
    pulled.execute("delete from orders")
    pulled.sell(1)
    assert run_after(workspace, 1).result(KEY, "deletions").verdict is Verdict.FAILED


def test_a_deletion_at_the_origin_is_a_reason_to_shrink(pulled, workspace):
    workspace.edit("models/silver/orders.sql", "config(", "config(never_shrinks=true, ")
    pulled.execute("delete from orders where order_id = 'o000002'")
    assert run_after(workspace, 1).good()["silver.orders"].rows == 39


def test_a_snapshot_in_another_order_is_nothing_new(erp, workspace):
    workspace.edit(SOURCE_FILE, WHOLE, "")
    erp.sell(0)
    run_after(workspace, 0).good()
    workspace.edit(SOURCE_FILE, "table: orders", "query: select * from orders order by amount")
    assert run_after(workspace, 1).good()[KEY].status is Status.UNCHANGED
    assert len(list_landed(workspace)) == 1


def test_full_check_every_puts_off_the_comparison_and_says_so(erp, workspace):
    workspace.edit(SOURCE_FILE, "lookback: 1h", "full_check_every: 3d")
    erp.sell(0)
    run_after(workspace, 0).good()
    erp.execute("delete from orders where order_id = 'o000002'")
    waiting = run_after(workspace, 2).good()
    assert waiting[KEY].rows == 40
    assert "Last compared" in waiting.result(KEY, AGREEMENT).message
    assert run_after(workspace, 3).good()[KEY].rows == 39


def test_a_cursor_from_the_future_hides_no_later_change(erp, workspace):
    workspace.edit(SOURCE_FILE, "lookback: 1h", "full_check_every: 30d")
    workspace.edit(SOURCE_FILE, "      from:", "      event_time: []\n      from:")
    erp.sell(0)
    erp.execute("update orders set updated_at = '2099-01-01 00:00:00' where rowid = 1")
    run_after(workspace, 0).good()
    erp.sell(1)
    assert run_after(workspace, 1).good()[KEY].rows == 80


def test_a_retracted_pull_stays_out_and_warns_until_it_is_reloaded(pulled, workspace):
    before = read_silver(workspace)
    pulled.execute(
        PAY.format("paid", 3, "o000001"), "delete from orders where order_id = 'o000002'"
    )
    run_after(workspace, 1).good()
    names = list_landed(workspace)[1:]
    retract(workspace, *names)
    agreement = run_after(workspace, 1).good().result(KEY, AGREEMENT)
    assert (agreement.verdict, agreement.failures) == (Verdict.WARNED, 2)
    assert read_silver(workspace) == before
    retract(workspace, *names, reload=True)
    assert run_after(workspace, 1).good().result(KEY, AGREEMENT).verdict is Verdict.PASSED
    assert read_silver(workspace) == pulled.read_orders()


def test_landing_alone_gives_a_new_warehouse_the_same_rows(pulled, workspace, new_workspace):
    pulled.execute(
        PAY.format("paid", 3, "o000001"), "delete from orders where order_id = 'o000002'"
    )
    run_after(workspace, 1).good()
    other = new_workspace()
    other.project_dir = workspace.project_dir
    shutil.copytree(workspace.data.landing, other.data.landing)
    assert run_after(other, 1).good()[KEY].status is Status.PUBLISHED
    assert list_landed(other) == list_landed(workspace)
    assert read_silver(other) == pulled.read_orders()


def test_a_newly_declared_column_is_filled_for_old_rows_too(pulled, workspace):
    workspace.edit(
        SOURCE_FILE, "    columns:", "    columns:\n      - {name: card, data_type: text}"
    )
    workspace.edit("models/silver/orders.sql", "select", "select card,")
    run_after(workspace, 1, full_refresh=True).good()
    assert workspace.rows("select count(*), count(card) from silver.orders") == [(40, 40)]


def test_versions_do_not_become_rows_when_from_is_removed(pulled, workspace):
    text = (workspace.project_dir / SOURCE_FILE).read_text()
    workspace.edit(SOURCE_FILE, text[text.index("    config:") : text.index("    columns:")], "")
    assert "every version" in run_after(workspace, 1)[KEY].message


def test_a_plan_pulls_and_keeps_nothing(pulled, workspace):
    pulled.execute(PAY.format("paid", 3, "o000001"))
    pulled.sell(1, 5)
    landed, ledger = list_landed(workspace), workspace.contents("audit.ledger")
    workspace.now = None
    shown = workspace.invoke("plan", "--json", "--select", KEY)
    assert '"rows_added": 5' in shown.output
    assert '"rows_changed": 1' in shown.output
    assert (list_landed(workspace), workspace.contents("audit.ledger")) == (landed, ledger)


def test_a_kill_at_any_step_of_a_pull_loses_and_repeats_nothing(pulled, workspace, new_workspace):
    pulled.execute(
        PAY.format("paid", 3, "o000001"), "delete from orders where order_id = 'o000002'"
    )
    pulled.sell(1, 5)

    def copy():
        other = new_workspace()
        other.project_dir, other.now = workspace.project_dir, workspace.now.replace(day=4)
        shutil.copytree(workspace.data.root, other.data.root, symlinks=True)
        return other

    whole = copy()
    steps = trace_run(whole, KEY)
    # Between two of these a kill finds the same things stored, and so has the same effect.
    lasting = [
        n
        for n, s in enumerate(steps, 1)
        if "pulls/" in s or "landing/" in s or s == "duckdb commit"
    ]
    assert len(lasting) > 15
    for step in lasting:
        killed = copy()
        kill_run(killed, step, only=[KEY])
        killed.run(KEY).good()
        assert list_landed(killed) == list_landed(whole), steps[step - 1]
        assert killed.contents(KEY) == whole.contents(KEY), steps[step - 1]


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
@pytest.mark.parametrize("hangs", [True, False])
def test_an_origin_that_is_down_or_hangs_breaks_and_may_be_retried(
    erp, workspace, monkeypatch, scheme, hangs
):
    workspace.edit(SOURCE_FILE, "lookback: 1h", "timeout: 1s")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if hangs else free_port()
        monkeypatch.setenv("ERP_URL", f"{scheme}://ana:s3cr3t@127.0.0.1:{port}/erp")
        outcome = workspace.run()[KEY]
    assert outcome.status is Status.BROKE
    assert ("no answer for 1 second" if hangs else "refused") in outcome.message


def test_a_password_is_in_no_output_and_no_stored_file(erp, workspace):
    url = f"postgresql://ana:s3cr3t@127.0.0.1:{free_port()}/erp"
    workspace.edit(SOURCE_FILE, "{{ env_var('ERP_URL') }}", url)
    run = workspace.command("run")
    assert run.returncode == 3
    said = [run.stdout, run.stderr, workspace.invoke("explain", KEY).output]
    assert "refused" in run.stdout + run.stderr
    assert not any("s3cr3t" in text for text in said)
    files = (path for path in workspace.data.root.rglob("*") if path.is_file())
    assert not [path for path in files if b"s3cr3t" in path.read_bytes()]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("key: order_id", "key: order", 'no column "order". Did you mean "order_id"'),
        ("        key: order_id\n", "", 'needs a "key"'),
        ("cursor: updated_at", "cursor: status", "Name a time or an integer"),
        ("lookback: 1h", "lookback: 60", "write lookback like 1h"),
        ("[amount]", "[status]", "exact sums"),
        ("table: orders", "tabel: orders", 'Did you mean "table"'),
        ("      from:", "      max_rejected: 1\n      from:", "sets no row aside"),
        ("      from:", "      extract: snapshot\n      from:", "Remove extract"),
    ],
)
def test_half_a_declaration_is_an_error(erp, workspace, old, new, message):
    workspace.edit(SOURCE_FILE, old, new)
    with pytest.raises(DeclarationError, match=message):
        workspace.run()


def test_another_database_is_read_whole(workspace, erp, tmp_path, monkeypatch):
    other = Erp(f"sqlite:///{tmp_path}/other.db")
    other.create_orders()
    for database in (erp, other):
        database.sell(0)
    erp.execute("update orders set status = 'masked'")
    run_after(workspace, 0).good()
    monkeypatch.setenv("ERP_URL", other.url)
    run_after(workspace, 0).good()
    assert read_silver(workspace) == other.read_orders()
