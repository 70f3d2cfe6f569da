"""What an edit of the dbt project can do, and what it cannot do round the gate."""

import json
import os
import time
from pathlib import Path

import pytest
from filelock import FileLock

from audit_assets.outcomes import Verdict
from audit_assets_tests.dbt.shop import IN_DBT, TOKEN, dump_kept_copy, reload

pytestmark = pytest.mark.dbt


def test_a_changed_var_is_planned_blocked_and_accepted(shop, guarded):
    shop.edit("dbt_project.yml", "tax: 0.1", "tax: 0.2")
    before = guarded.contents(*IN_DBT), dump_kept_copy(guarded)
    assert "changed since it was loaded" in guarded.run()["dbt.sales"].message

    reload(guarded)
    guarded.edit("audit_project.yml", "\nmodels:\n", "\nmodels:\n  gold: {+restatement: {}}\n")
    planned = guarded.invoke("plan", "--json")
    assert planned.exit_code == 1
    assert json.loads(planned.stdout)["tables"]["dbt.sales"]["columns"] == {"gross": 2}
    result = guarded.run().result("dbt.sales", "restatement")
    assert (result.verdict, result.failures) == (Verdict.FAILED, 2)
    assert "var tax" in result.message
    assert (guarded.contents(*IN_DBT), dump_kept_copy(guarded)) == before

    assert guarded.invoke("accept", "dbt.sales", "--reason", "a new law").exit_code == 0
    guarded.run().good()
    assert guarded.released("select gross::varchar from gold.total") == [("26.40",)]


def test_no_statement_writes_outside_the_build_and_no_secret_is_shown_or_stored(shop, guarded):
    hooks = {
        "copies": "copy {{ this }} to 'leak.csv'",
        "exports": "export database 'leak'",
        "attaches": "attach 'leak.duckdb'",
        "inserts": "insert into rates.main.rate values (3)",
        "signs_in": "select sign_in()",
    }
    for name, hook in hooks.items():
        shop.write(
            f"models/marts/{name}.sql", f'{{{{ config(post_hook="{hook}") }}}} select 1 as n'
        )
    shop.edit("models/staging/stg_customers.sql", "shout(name)", "name")
    files = shop.hash_files()
    reload(guarded)
    outcomes = guarded.run()
    for name in ("copies", "exports", "attaches"):
        assert "would write outside the private build" in outcomes[f"dbt.{name}"].message
    assert "read-only" in outcomes["dbt.inserts"].message
    assert "Refused ***" in outcomes["dbt.signs_in"].message
    assert outcomes.result("dbt.stg_customers", "names_are_shouted").verdict is Verdict.FAILED
    assert shop.hash_files() == files
    for folder in (guarded.data.root, guarded.project_dir):
        stored = [Path(here, name) for here, _, names in os.walk(folder) for name in names]
        assert not [path for path in stored if TOKEN.encode() in path.read_bytes()]


def test_a_view_that_dbt_creates_but_nobody_can_read_is_rejected(shop, guarded):
    shop.write(
        "models/staging/odd.sql", "select name::integer as n from {{ ref('stg_customers') }}"
    )
    reload(guarded)
    outcomes = guarded.run()
    assert "Could not convert string 'ANA'" in outcomes["dbt.odd"].message
    assert outcomes["dbt.orders"].status == "held"


def test_a_test_that_dbt_did_not_run_has_not_passed(shop, guarded):
    dbt = guarded.project.dbt.settings.executable
    wrapper = shop.root / "partial-dbt"
    wrapper.write_text(f'#!/bin/sh\nexec "{dbt}" "$@" --exclude amount_is_not_negative\n')
    wrapper.chmod(0o755)
    guarded.edit("audit_project.yml", dbt, str(wrapper))
    outcomes = guarded.run()
    assert outcomes.result("dbt.orders", "amount_is_not_negative").verdict is Verdict.ERRORED
    assert "release.current" not in outcomes


def test_dbt_ends_when_its_run_is_killed(shop, guarded):
    started = shop.root / "started"
    waiting = f"open({str(started)!r}, 'w').close(); __import__('time').sleep(300)"
    shop.edit("plugins/greeting.py", "cursor.execute(", f"{waiting}; cursor.execute(")
    run = guarded.start("run")
    while not started.exists():
        assert run.poll() is None
        time.sleep(0.1)
    run.kill()
    run.communicate()
    with FileLock(guarded.data.state / "dbt" / "lock", timeout=60):  # dbt holds it while it lives.
        assert guarded.value("select count(*) from dbt.orders") == 3


def test_a_database_that_cannot_be_copied_is_validated_but_not_run(guarded):
    guarded.edit("audit_project.yml", "  project_dir:", "  target: lake\n  project_dir:")
    for file in ("models/sources.yml", "models/gold/total.sql"):
        (guarded.project_dir / file).unlink()
    listed = guarded.invoke("validate")
    assert listed.exit_code == 0
    assert "the source bronze.orders has no freshness rule" in listed.stdout
    assert "from: {table: schema.name}" in listed.stdout
    assert guarded.invoke("run").exit_code == 2


def test_macros_follow_the_users_file_and_a_hooks_rows_are_not_lost(shop, guarded):
    shop.execute(
        "create macro raw.vat(x, rate := 2) as x * rate; "
        "create table raw.events as select 1 as id; "
        "create macro gone() as table select 1 as n"
    )
    shop.write("models/events.yml", "sources: [{name: log, schema: raw, tables: [{name: events}]}]")
    events = "{{ source('log', 'events') }}"
    hook = "insert into raw.events select max(id) + 1 from raw.events"
    shop.write(
        "models/marts/taxed.sql",
        f'{{{{ config(pre_hook="{hook}") }}}} select raw.vat(id) as n from {events}',
    )
    reload(guarded)
    guarded.run().good()
    shop.execute("create or replace macro raw.vat(x, rate := 3) as x * rate; drop macro table gone")
    guarded.run().good()
    assert guarded.rows("select n from dbt.taxed order by n") == [(3,), (6,), (9,)]
    shop.execute("insert into raw.events values (7)")
    assert "a hook has also written" in guarded.run()["dbt.taxed"].message


def test_a_model_that_reads_the_file_of_an_external_model_is_refused(shop, guarded):
    shop.execute(f"copy (select 1 as n) to '{shop.folder}/totals.parquet'")
    shop.write("models/marts/totals.sql", "{{ config(materialized='external') }} select 2 as n")
    shop.write("models/marts/old.sql", "select n from read_parquet('totals.parquet')")
    reload(guarded)
    assert "the file of the external model totals" in guarded.run()["dbt.old"].message
