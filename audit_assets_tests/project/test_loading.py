import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import pytest

from audit_assets.errors import Origin
from audit_assets.project.model import rules
from audit_assets.project.model.tables import Ages, Calendar
from audit_assets_tests.project.shop import (
    DAILY,
    LATEST,
    LATEST_YML,
    PROJECT,
    SOURCES,
    daily,
    load,
    model,
    on_total,
    problems,
    setting,
    write,
)


def test_tables_come_in_build_order_with_the_defaults(tmp_path):
    project = load(tmp_path)
    assert list(project.tables) == ["bronze.sales", "silver.latest", "gold.daily"]
    assert project.schedule == Calendar("0 6 * * *", "America/Sao_Paulo")
    (sales,) = project.sources
    assert (sales.grain, sales.history.enabled) == (("_batch_id", "_line"), True)
    assert model(project, "silver.latest").tracked == ("bronze.sales",)


def test_higher_layers_win_while_tags_accumulate_and_meta_merges(tmp_path):
    edits = {
        PROJECT: ("+release: true", "+release: true, +cadence: {a: 1}, +meta: {a: 1, b: 1}"),
        "models/gold/daily.yaml": "models: [{name: daily, config: {meta: {b: 2}, release: false}}]",
        DAILY: daily("select 1", "\ntags='own', meta={'c': 3}, cadence={'b': 2}"),
    }
    found = model(load(tmp_path, edits))
    assert (found.tags, found.meta) == (("shop", "mart", "own"), {"a": 1, "b": 2, "c": 3})
    assert not found.release
    assert found.settings["cadence"].value == {"b": 2}
    assert found.settings["cadence"].origin == Origin(DAILY, 2)


def test_a_folders_incremental_keys_pass_its_tables_by(tmp_path):
    project = load(tmp_path, {PROJECT: ("+tags: [shop]", "+on_schema_change: ignore")})
    assert [found.on_schema_change for found in project.models] == ["ignore", "fail"]


def test_words_that_old_yaml_would_convert_stay_text(tmp_path):
    edit = on_total("accepted_values: {values: [no, on, 010, 1:30, 1.10]}")
    rule = load(tmp_path, {LATEST_YML: edit}).tables["silver.latest"].rules[0]
    assert rule.test.values == ("no", "on", "010", "1:30", "1.10")


def test_dbts_spellings_are_read(tmp_path):
    sources = """\
        version: 2
        sources:
          - name: erp
            loaded_at_field: sold_at
            freshness: {error_after: {count: 2, period: day}}
            tables:
              - name: sales
                columns:
                  - {name: sold_at, data_type: timestamp}
                  - name: total
                    data_type: numeric(12, 2)
                    optional: true
                    tests:
                      - dbt_utils.accepted_range: {arguments: {min_value: 0.01}}
                      - dbt_utils.expression_is_true: {expression: "<> 5"}
                tests:
                  - dbt_utils.unique_combination_of_columns:
                      combination_of_columns: [sold_at, total]
        """
    edits = {SOURCES: sources, LATEST: "select * from {{ source('erp', 'sales') }}"}
    (sales,) = load(tmp_path, edits).sources
    assert sales.freshness.event == sales.freshness.arrival == Ages(None, timedelta(days=2))
    assert [rule.test for rule in sales.rules] == [
        rules.AcceptedRange("total", Decimal("0.01"), allow_null=True),
        rules.Expression("{{ 'total' | quote }} <> 5", allow_null=True),
        rules.Unique(("sold_at", "total")),
    ]


def test_only_strict_tests_of_every_row_make_a_grain(tmp_path):
    def edits(unique):
        properties = (
            f"models: [{{name: daily, columns: [{{name: a, tests: [not_null, {unique}]}}]}}]"
        )
        return {DAILY: "select 1 as a", "models/gold/daily.yml": properties}

    assert model(load(tmp_path, edits("unique"))).grain == ("a",)
    assert "no grain" in problems(tmp_path, edits("unique: {where: a > 0}"))[0]


def test_an_expired_waiver_loads(tmp_path):
    edit = on_total("not_null: {waiver: {reason: Late, owner: Data, until: 2020-01-01}}")
    rule = load(tmp_path, {LATEST_YML: edit}).tables["silver.latest"].rules[0]
    assert rule.waiver == rules.Waiver("Late", "Data", date(2020, 1, 1))


def test_an_sql_check_guards_the_most_downstream_table_it_reads(tmp_path):
    check = "select 1 from {{ ref('daily') }}, {{ ref('latest') }}"
    (rule,) = model(load(tmp_path, {"checks/agree.sql": check})).rules
    assert (rule.name, rule.reads) == ("agree", ("silver.latest",))


def test_only_the_chosen_target_is_evaluated(tmp_path, monkeypatch):
    monkeypatch.delenv("SHOP_URL", raising=False)
    edits = {PROJECT: setting("threads: 3\ntargets: {prod: {url: \"{{ env_var('SHOP_URL') }}\"}}")}
    assert load(tmp_path, edits).target.type == "duckdb"
    assert "SHOP_URL is not set" in problems(tmp_path, edits, "prod")[0]
    monkeypatch.setenv("SHOP_URL", "postgresql://localhost/shop")
    monkeypatch.setenv("AUDIT_ASSETS_MEMORY_LIMIT", "1GB")
    target = load(tmp_path, edits, "prod").target
    assert (target.type, target.threads, target.memory_limit) == ("postgres", 3, "1GB")
    assert load(tmp_path, edits, "trino://localhost/iceberg").target.type == "trino"


MACROS = "{% macro used() %}1{% endmacro %}{% macro unused() %}2{% endmacro %}"
BODY = "select {{ used() }}, {{ var('floor') }}, {{ config.get('cadence', 1) }}, {{ as_of }}"


@pytest.mark.parametrize(
    ("edits", "changes"),
    [
        ({DAILY: daily(BODY + ", 1")}, True),
        ({DAILY: daily(BODY, "cadence=2")}, True),
        ({DAILY: daily(BODY, "partition_by='day'")}, True),
        ({"macros/m.sql": MACROS.replace("1", "{% if flags.DEBUG %}3{% endif %}1")}, True),
        ({PROJECT: ("floor: 0", "floor: 1")}, True),
        ({PROJECT: ("America/Sao_Paulo", "UTC")}, True),
        ({PROJECT: ("[SP, RJ]", "[SP]")}, False),
        ({"macros/m.sql": MACROS.replace("2", "3")}, False),
        ({DAILY: daily("{# Why. #}" + BODY, "tags=['a'], description='Days.'")}, False),
        ({"checks/c.sql": "select 1 from {{ ref('daily') }}"}, False),
    ],
)
def test_the_code_version_follows_what_decides_the_rows(tmp_path, edits, changes):
    base = {"macros/m.sql": MACROS, DAILY: daily(BODY)}
    before = model(load(tmp_path, base)).code_version
    assert (model(load(tmp_path, base | edits)).code_version != before) == changes


def test_loading_writes_nothing_runs_nothing_and_imports_nothing_heavy(tmp_path):
    python = "raise SystemExit(9)\ndef model(dbt):\n    dbt.config(grain='a')"
    write(tmp_path, {"models/gold/scores.py": python})
    before = set(tmp_path.rglob("*"))
    script = (
        "import sys; from audit_assets.project.loading import load_project; load_project('.');"
        "print({'sqlglot', 'dagster', 'pandas', 'holidays'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"set()\n"
    assert set(tmp_path.rglob("*")) == before
