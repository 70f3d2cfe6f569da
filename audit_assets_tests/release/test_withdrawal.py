import shutil

import pytest

import audit_assets
from audit_assets.outcomes import RELEASE, Status
from audit_assets.pipeline.recovery import retract
from audit_assets_tests.release.damage import flip_a_bit, read_manifest, remove_checksums
from audit_assets_tests.sales import declare_model, declare_sales, land_sales, sale


def declare(workspace, *released):
    for name in ("kept", "dropped"):
        select = "select sale_id, total from {{ source('sales') }}"
        config = {"materialized": "table", "unique_key": "sale_id", "release": name in released}
        declare_model(workspace, f"gold.{name}", select, **config)


@pytest.fixture
def shop(workspace):
    declare_sales(workspace)
    declare(workspace, "kept", "dropped")
    land_sales(workspace, 1, sale("a", 1))
    land_sales(workspace, 2, sale("b", 2))
    workspace.run().good()
    return workspace


def assert_only_one_is_released(shop):
    assert list(read_manifest(shop)["tables"]) == ["gold.kept"]
    assert not (shop.data.current_release / "dropped").exists()
    assert shop.released("select count(*) from gold.kept") == [(2,)]


@pytest.mark.contract("postgres")
@pytest.mark.parametrize("only", [(), ("bronze.sales",)])
def test_with_no_released_model_left_any_run_withdraws_the_release(shop, only):
    declare(shop)
    shop.run(*only).good()
    assert not shop.data.current_release.exists()
    declare(shop, "kept")
    shop.run().good()
    assert_only_one_is_released(shop)


def test_a_renamed_project_withdraws_the_release_of_its_old_name(shop):
    declare(shop)
    shop.edit("audit_project.yml", "name: shop", "name: store\nrenamed_from: shop")
    shop.run().good()
    assert not shop.data.current_release.exists()


def test_a_release_that_was_restored_as_a_folder_is_withdrawn(shop):
    real = shop.data.current_release.resolve()
    shop.data.current_release.unlink()
    shutil.copytree(real, shop.data.current_release)
    declare(shop)
    shop.run().good()
    assert not shop.data.current_release.exists()


@pytest.mark.slow
@pytest.mark.parametrize("way", ["command", "job", "one asset"])
def test_every_way_to_start_a_run_withdraws_it(shop, way):
    import dagster as dg

    declare(shop)
    definitions = audit_assets.build_definitions(shop.project_dir, shop.data.root)
    if way == "command":
        result = shop.command("run")
        assert (result.returncode, "Withdrawn from" in result.stderr) == (0, True)
    elif way == "job":
        definitions.resolve_job_def("audit_pipeline").execute_in_process()
    else:
        job = definitions.resolve_implicit_global_asset_job_def()
        job.execute_in_process(asset_selection=[dg.AssetKey(["gold", "kept"])])
    assert not shop.data.current_release.exists()


@pytest.mark.contract
def test_one_of_two_is_withdrawn_with_one_new_release(shop):
    declare(shop, "kept")
    assert shop.run()[RELEASE].status is Status.PUBLISHED
    assert_only_one_is_released(shop)
    assert len(list(shop.data.releases.iterdir())) == 2
    assert shop.run()[RELEASE].status is Status.UNCHANGED


@pytest.mark.parametrize("files", ["intact", "damaged", "without checksums"])
def test_a_blocked_run_withdraws_one_of_two_and_links_only_what_it_verified(shop, files):
    file = shop.data.current_release / "kept/all.parquet"
    inode = file.stat().st_ino
    if files == "damaged":
        flip_a_bit(file)
    elif files == "without checksums":
        remove_checksums(shop)
    declare(shop, "kept")
    land_sales(shop, 3, sale("c", 3, "plenty"))
    assert shop.run().failed == {"bronze.sales": "blocked"}
    assert_only_one_is_released(shop)
    assert (file.stat().st_ino == inode) == (files == "intact")


@pytest.mark.parametrize("released", [(), ("kept",)])
def test_a_retraction_withdraws_what_is_not_released_before_any_run(shop, released):
    declare(shop, *released)
    with shop.opened() as run:
        retract(run, ["2"], "Wrong")
    assert not (shop.data.current_release / "dropped").exists()
    assert shop.data.current_release.exists() == bool(released)


def test_where_the_rest_cannot_be_kept_a_run_waits_and_a_retraction_withdraws_all(shop):
    remove_checksums(shop)
    land_sales(shop, 3, sale("c", 3))
    shop.run("bronze.sales", "gold.kept").good()
    declare(shop, "kept")
    shop.run("bronze.sales").good()
    assert shop.released("select count(*) from gold.kept") == [(2,)]
    with shop.opened() as run:
        retract(run, ["2"], "Wrong")
    assert not shop.data.current_release.exists()
