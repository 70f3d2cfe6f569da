import shutil

import pytest

import audit_assets
from audit_assets.engines.changes import LedgerRecord
from audit_assets.errors import UsageError
from audit_assets.monitoring.alerts import notify
from audit_assets.monitoring.trust import assess_trust
from audit_assets.pipeline import recovery
from audit_assets.state.journal import Journal
from audit_assets.state.manifest import current_release
from audit_assets_tests.killing import kill_run
from audit_assets_tests.sales import declare_model, declare_sales, land_sales, sale


@pytest.fixture
def shop(workspace):
    declare_sales(workspace)
    code = "select sale_id from {{ source('sales') }}"
    declare_model(workspace, "gold.ids", code, unique_key="sale_id", release=True)
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    return workspace


def released(shop):
    return sorted(row[0] for row in shop.released("select sale_id from gold.ids"))


def is_trusted(shop):
    return assess_trust(shop.project, shop.data, shop.clock()).trusted


def lose_journal(shop):
    for path in shop.data.root.glob("journal.sqlite*"):
        path.unlink()


def back_up(shop):
    backup = shutil.copy(shop.data.warehouse, shop.root / "backup")
    return lambda: shutil.copy(backup, shop.data.warehouse)


@pytest.mark.parametrize("keeps_journal", [True, False])
@pytest.mark.parametrize("loss", ["deleted", "no bytes", "older"])
def test_a_lost_warehouse_replaces_no_release_until_someone_chooses(shop, loss, keeps_journal):
    restore_older = back_up(shop)
    archived, _ = land_sales(shop, 2, sale("b")), land_sales(shop, 3, sale("wrong"))
    shop.run().good()
    with shop.opened() as run:
        recovery.retract(run, ["sales_2026-03-03.csv"], "Wrong")
    shop.run().good()
    archived.unlink()
    losses = {"deleted": shop.data.warehouse.unlink, "older": restore_older}
    losses.get(loss, lambda: shop.data.warehouse.write_bytes(b""))()
    if not keeps_journal:
        lose_journal(shop)
    assert loss == "older" or not is_trusted(shop)

    for only in ((), ("gold.ids", "release.current")):
        outcomes = shop.run(*only)
        assert set(outcomes.failed.values()) == {"blocked"}
        assert all(
            "--start-anew" in o.message and "come back" in o.message for o in outcomes.values()
        )
    assert released(shop) == ["a", "b"]
    assert not is_trusted(shop)

    shop.run("bronze.sales", start_anew=True).good()
    shop.run().good()
    assert released(shop) == ["a", "wrong"]
    assert is_trusted(shop)


def test_restoring_the_latest_backup_ends_the_block(shop):
    restore = back_up(shop)
    shop.data.warehouse.unlink()
    assert shop.run().failed
    restore()
    shop.run().good()
    assert is_trusted(shop)


def test_a_backup_that_lacks_only_unreleased_files_is_behind_too(shop):
    restore = back_up(shop)
    file = land_sales(shop, 2, sale("b"))
    shop.run("bronze.sales").good()
    file.unlink()
    restore()
    assert "bronze.sales" in shop.run()["bronze.sales"].message
    shop.run(start_anew=True).good()


def test_a_withdrawn_release_does_not_come_back_with_a_new_warehouse(shop):
    with shop.opened() as run:
        assert recovery.retract(run, ["1"], "Wrong").withdrew_release
    shop.data.warehouse.unlink()
    assert "--start-anew" in shop.run()["bronze.sales"].message
    assert current_release(shop.data) is None


@pytest.mark.contract
def test_a_ledger_that_was_emptied_is_blocked_on_every_engine(shop):
    with shop.opened() as run:
        run.engine.publish(
            [], [LedgerRecord(r.kind, r.table, r.key, None) for r in run.engine.records()]
        )
    lose_journal(shop)
    assert "gone or empty" in shop.run()["bronze.sales"].message


@pytest.mark.slow
@pytest.mark.contract
def test_kills_between_the_record_of_a_release_and_its_switch_block_nothing(shop):
    for day in (2, 3):
        land_sales(shop, day, sale(f"s{day}"))
        kill_run(shop, "^os.symlink")
    shop.run().good()
    assert released(shop) == ["a", "s2", "s3"]


@pytest.mark.slow
def test_the_command_exits_1_on_a_lost_warehouse_and_0_when_it_starts_anew(shop):
    declare_model(shop, "gold.alone", "select 1 as id", unique_key="id")
    shop.data.warehouse.unlink()
    assert shop.invoke("run").exit_code == 1
    assert shop.invoke("run", "--start-anew").exit_code == 0


def test_another_project_can_neither_write_nor_trust_the_data_folder(shop):
    def read_files():
        files = (path for path in shop.data.root.rglob("*") if path.is_file())
        return {
            path: path.read_bytes() for path in files if not path.name.endswith(("-shm", "-wal"))
        }

    shop.edit("audit_project.yml", "name: shop", "name: other")
    before = read_files()
    for words in (
        ["run"],
        ["run", "--start-anew"],
        ["status"],
        ["batches"],
        ["query", "from gold.ids"],
        ["retract", "1", "--reason", "Wrong"],
        ["accept", "bronze.sales", "--reason", "Real"],
    ):
        result = shop.invoke(*words)
        assert (result.exit_code, 'renamed_from: "shop"' in result.output) == (2, True), words
    with pytest.raises(UsageError):
        audit_assets.read("gold.ids", project_dir=shop.project_dir, data_dir=shop.data.root)
    with pytest.raises(UsageError):
        shop.run()
    with Journal.open(shop.data) as journal, pytest.raises(UsageError):
        notify(shop.project, journal, shop.clock())
    assert read_files() == before


@pytest.mark.contract
def test_the_warehouse_alone_knows_its_project(shop):
    lose_journal(shop)
    shutil.rmtree(shop.data.published)
    shop.edit("audit_project.yml", "name: shop", "name: other")
    assert 'belongs to the project "shop"' in shop.run()["bronze.sales"].message
    shop.edit("audit_project.yml", "name: other", "name: shop")
    shop.run().good()


@pytest.mark.contract("postgres")
def test_a_project_that_is_renamed_on_purpose_takes_its_data_along(shop):
    shop.edit("audit_project.yml", "name: shop", "name: other\nrenamed_from: shop")
    assert shop.run().good()["gold.ids"].status == "unchanged"
    shop.edit("audit_project.yml", "renamed_from: shop", "")
    shop.run().good()
    assert current_release(shop.data).project == "other"
    shop.edit("audit_project.yml", "name: other", "name: shop")
    with pytest.raises(UsageError):
        shop.run()


def test_a_project_that_built_nothing_owns_nothing(workspace):
    assert workspace.run().failed
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()


@pytest.mark.parametrize("folder", ["landing", "landing/sales"])
def test_a_landing_folder_that_is_a_dangling_link_breaks_the_run(shop, folder):
    shutil.rmtree(shop.data.root / folder)
    (shop.data.root / folder).symlink_to(shop.root / "unmounted")
    outcomes = shop.run()
    assert outcomes.failed == {"bronze.sales": "broke"}
    assert "unmounted" in outcomes["bronze.sales"].message


def test_a_backup_that_lacks_a_retraction_is_behind_though_no_run_passed_since(shop):
    land_sales(shop, 2, sale("wrong"))
    shop.run().good()
    restore, unreadable = back_up(shop), land_sales(shop, 3, "c,no time,north,1.00")
    with shop.opened() as run:
        recovery.retract(run, ["2"], "Wrong")
    assert shop.run().failed == {"bronze.sales": "blocked"}
    unreadable.unlink()
    restore()
    for _ in range(2):
        assert "retractions of bronze.sales" in shop.run()["bronze.sales"].message
    assert not is_trusted(shop)
    shop.run(start_anew=True).good()
    shop.run().good()


def test_a_project_that_releases_nothing_is_blocked_on_a_lost_warehouse_too(workspace):
    declare_sales(workspace)
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    workspace.data.warehouse.unlink()
    for _ in range(2):
        assert "is gone or empty" in workspace.run()["bronze.sales"].message
    workspace.run(start_anew=True).good()
    workspace.run().good()
