"""Declarations that would run, and give other rows than a full build or than was meant."""

from dataclasses import replace

import pytest

from audit_assets.project.model.invocation import Bindings
from audit_assets.project.templating.templates import render_model
from audit_assets_tests.project.shop import (
    DAILY,
    LATEST_YML,
    PROJECT,
    RUN,
    daily,
    load,
    model,
    on_total,
    problems,
)

PATCHED = "materialized='incremental', unique_key='day'"
KEYS = "{% call affected_keys() %}select day from {{ changes(ref('latest')) }}{% endcall %}\n"


@pytest.mark.parametrize(
    ("select", "advice"),
    [
        ("select * from silver.latest", "{{ ref('silver.latest') }}"),
        ('select * from "Silver"."latest" as silver', "{{ ref('silver.latest') }}"),
        ("select * from {{ ref('latest') }}, bronze.sales", "{{ source('sales') }}"),
        ("select * from {{ source('sales') }} join bronze.sales using (a)", "source('sales')"),
        ("select * from ref('latest')", "{{ ref(...) }}"),
        ("select * from {{ this }}", "under {% if is_incremental() %}"),
    ],
)
def test_a_table_that_the_build_cannot_follow_is_refused(tmp_path, select, advice):
    (problem,) = problems(tmp_path, {DAILY: daily(select)})
    assert problem.startswith(DAILY)
    assert advice in problem


@pytest.mark.parametrize(
    "select",
    [
        "select 'from silver.latest', '{{ this }}' -- from bronze.sales",
        "select 1 /* it's from\nsilver.latest */",
        "select 1, silver.latest from {{ ref('latest') }} as silver",
    ],
)
def test_a_tables_name_may_stand_in_text_in_a_comment_or_for_a_column(tmp_path, select):
    assert "gold.daily" in load(tmp_path, {DAILY: daily(select)}).tables


def test_a_check_cannot_name_a_table_by_hand_and_so_miss_its_candidate(tmp_path):
    edits = {
        "checks/low.sql": "select * from {{ ref('daily') }} join gold.daily using (day)",
        LATEST_YML: on_total('expression: "total <= (select max(total) from bronze.sales)"'),
    }
    in_file, in_yaml = problems(tmp_path, edits)
    assert in_file.startswith("checks/low.sql line 1: This SQL names gold.daily")
    assert in_yaml.startswith(f"{LATEST_YML} line 12: This SQL names bronze.sales")


def test_affected_keys_cannot_be_rebuilt_from_changes_alone(tmp_path):
    body = KEYS + "select day, sum(total) from {{ changes(ref('latest')) }} group by day"
    (problem,) = problems(tmp_path, {DAILY: daily(body, PATCHED)})
    assert "earlier rows would be lost" in problem


def test_affected_keys_include_those_that_a_row_left(tmp_path):
    body = KEYS + "from {{ ref('latest') }} where day in (from {{ changes(ref('latest')) }})"
    project = load(tmp_path, {DAILY: daily(body, PATCHED)})
    bindings = replace(Bindings(True), changes=lambda key: "added", touched=lambda key: "both")
    compiled = render_model(project, model(project), RUN, bindings)
    assert compiled.affected_keys == "select day from both"
    assert compiled.sql.endswith("(from added)")


def test_a_config_set_that_would_do_nothing_is_refused(tmp_path):
    body = "{% if is_incremental() %}{{ config.set('never_shrinks', true) }}{% endif %} select 1"
    (problem,) = problems(tmp_path, {DAILY: daily(body, PATCHED)})
    assert "config.set() would do nothing" in problem


def test_gold_may_be_configured_before_it_has_a_model_but_not_misspelled(tmp_path):
    assert list(load(tmp_path / "a", {DAILY: None}).tables) == ["bronze.sales", "silver.latest"]
    (key,) = problems(tmp_path / "b", {DAILY: None, PROJECT: ("+release", "+releas")})
    assert 'Did you mean "release"' in key
    (folder,) = problems(tmp_path / "c", {DAILY: None, "models/glod/daily.sql": daily("select 1")})
    assert 'Did you mean "glod"' in folder


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("event_time='day'", "event_time would do nothing"),
        ("history={'day_column': 'day', 'reason': 'Too small'}", "has a reason, but is on"),
    ],
)
def test_half_a_setting_for_history_is_refused(tmp_path, config, said):
    (problem,) = problems(tmp_path, {DAILY: daily("select 1", f"unique_key='day', {config}")})
    assert problem.startswith(DAILY)
    assert said in problem
