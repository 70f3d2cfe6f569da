from click.testing import CliRunner

from audit_assets.cli import main
from audit_assets_tests.project.shop import DAILY, LATEST_YML, daily, on_total, write


def invoke(root, edits, *arguments, receivers=""):
    project = str(write(root / "shop", edits))
    options = ["--project", project, "--data-dir", str(root / "data")]
    result = CliRunner().invoke(
        main, [*arguments, *options], env={"AUDIT_ASSETS_ALERT_URLS": receivers}
    )
    assert not (root / "data").exists()
    return result


def test_validate_lists_waivers_and_reasons_as_written(tmp_path):
    edits = {
        LATEST_YML: on_total("not_null: {waiver: {reason: Late, owner: Data, until: 2020-01-01}}"),
        DAILY: daily("select 1", "allow_empty='[red]Closed[/] on Sundays'"),
    }
    result = invoke(tmp_path, edits, "validate")
    assert result.exit_code == 0
    assert "1 source, 2 models, 3 declared checks" in result.stdout
    assert "not_null_total is no longer waived" in result.stdout
    assert "may be empty: [red]Closed[/] on Sundays" in result.stdout
    assert "No alert receiver is set" in result.stdout


def test_validate_exits_2_on_a_mistake(tmp_path):
    result = invoke(tmp_path, {LATEST_YML: ("unique_key", "unique_ky")}, "validate")
    assert result.exit_code == 2
    assert "latest.yml line 7" in result.stderr


def test_validate_names_a_receiver_that_nothing_could_be_sent_to(tmp_path):
    shown = invoke(tmp_path, {}, "validate", receivers="slakc://secret").stdout
    assert "receiver 1 (slakc://)" in shown
    assert "secret" not in shown


def test_validate_refuses_what_a_server_target_could_not_run(tmp_path):
    target = ("--target", "postgresql://127.0.0.1/shop")
    assert invoke(tmp_path, {}, "validate", *target).exit_code == 0
    edits = {DAILY: daily("select hash(sale_id) as day from {{ ref('latest') }}")}
    assert invoke(tmp_path, edits, "validate").exit_code == 0
    result = invoke(tmp_path, edits, "validate", *target)
    assert (result.exit_code, f"{DAILY} line 1" in result.stderr) == (2, True)


def test_explain_shows_origins_sql_and_checks(tmp_path):
    shown = " ".join(invoke(tmp_path, {}, "explain", "latest").stdout.split())
    assert "unique_key sale_id models/silver/latest.yml line 7" in shown
    assert "on_schema_change fail default" in shown
    assert 'from "bronze"."sales"' in shown
    assert "from <new rows of bronze.sales>" in shown
    assert "non_empty:" in shown
    assert "blocks, error_if >1%" in shown


def test_explain_suggests_the_table_that_was_meant(tmp_path):
    result = invoke(tmp_path, {}, "explain", "dayly")
    assert (result.exit_code, "gold.daily" in result.stderr) == (2, True)
