"""Each mistake gives exactly one problem, with its file, its line and the way out."""

import pytest

from audit_assets_tests.project.shop import (
    DAILY,
    LATEST,
    LATEST_YML,
    PROJECT,
    SOURCES,
    daily,
    load,
    on_total,
    problems,
    setting,
)

FRESH = "models:\n  +freshness: {warn_after: 26h, error_after: 50h}"
FORMAT = 'format: {date_order: dmy, decimal: ","}'
OTHER = "{{ config(grain='a') }} select 1 as a"
WARN = "severity: warn, reason: Known gaps"


def fresh(rule):
    return FRESH, f"models:\n  +freshness: {rule}"


MISTAKES = [
    (LATEST_YML, ("unique_key", "unique_ky"), 7, 'Did you mean "unique_key"?'),
    (LATEST_YML, ("data_tests", "data_test"), 11, 'Did you mean "data_tests"?'),
    (LATEST_YML, ("min_value", "max_val"), 13, 'Did you mean "max_value"?'),
    (LATEST_YML, ("latest_by: sold_at", "on_schema_change: fial"), 8, 'Did you mean "fail"?'),
    (LATEST_YML, ("latest_by: sold_at", "unique_key: total"), 8, "twice, here and on line 7"),
    (LATEST_YML, ("latest_by: sold_at", "release: no"), 8, "true or false"),
    (LATEST_YML, ("      unique_key: sale_id\n", "      grain: sale_id\n"), 6, "no unique_key"),
    (LATEST_YML, ("sale_id", "a, b"), 7, "Write several as [a, b]"),
    (LATEST_YML, ("strategy: merge", "strategy: append"), 6, "latest_by would do nothing"),
    (LATEST_YML, on_total("not_null: {config: {serverity: warn}}"), 12, '"severity"?'),
    (LATEST_YML, on_total("not_nul"), 12, 'Did you mean "not_null"?'),
    (LATEST_YML, on_total("not_null: {severity: warn}"), 12, 'Say why, with "reason"'),
    (LATEST_YML, on_total("not_null: {severity: warn, reason: ' '}"), 12, "a reason, in words"),
    (LATEST_YML, on_total(f"not_null: {{{WARN}, error_if: '>1'}}"), 12, "error_if never applies"),
    (LATEST_YML, on_total("not_null: {error_if: '>100%'}"), 12, "can never be reached"),
    (LATEST_YML, on_total("not_null: {error_if: '<5'}"), 12, '">10"'),
    (LATEST_YML, on_total("not_null: {warn_if: '>5'}"), 12, "blocks first"),
    (LATEST_YML, on_total("not_null: {error_if: >5}"), 12, "put quotes around"),
    (LATEST_YML, on_total("not_null: {name: fresh}"), 12, "built-in check"),
    (LATEST_YML, on_total("not_null: {where: \"{{ var('flor') }}\"}"), 12, '"floor"?'),
    (LATEST_YML, on_total("not_null: {waiver: {owner: A, until: 2026-03-09}}"), 12, '"reason"'),
    (LATEST_YML, on_total("not_null: {waiver: {reason: Late, until: 2026-03-09}}"), 12, '"owner"'),
    (LATEST_YML, on_total("not_null: {waiver: {reason: Late, owner: A}}"), 12, '"until"'),
    (
        LATEST_YML,
        on_total("not_null: {waiver: {reason: L, owner: A, until: 2026-05-31}}"),
        12,
        "2026-05-30",
    ),
    (LATEST_YML, on_total("accepted_range"), 12, "min_value, max_value or both"),
    (LATEST_YML, on_total("accepted_range: {min_value: 2, max_value: 1}"), 12, "Swap"),
    (LATEST_YML, on_total("accepted_values: {values: [a, null]}"), 12, "allow_null"),
    (LATEST_YML, on_total("relationships: {to: ref('dayly'), field: a}"), 12, '"daily"?'),
    (LATEST_YML, on_total("relationships: {to: ref('daily'), field: a}"), 12, "makes a cycle"),
    ("models/gold/x.yaml", "models:\n- name: dayly", 2, 'Did you mean "daily"?'),
    ("models/silver/x.yml", "models:\n- name: latest", 2, "already has properties"),
    ("models/gold/x.yml", "a: &a [*a]", None, "refers to itself"),
    ("models/gold/x.yml", "models: !!python/name:os.getcwd", 1, "in quotes"),
    (PROJECT, fresh("{error_after: {count: 2}}"), 8, 'needs "period"'),
    (PROJECT, fresh("{error_after: 50}"), 8, "with its unit"),
    (PROJECT, fresh("{error_after: 1:30}"), 8, "with its unit"),
    (PROJECT, fresh("{warn_after: 26h}"), 8, "no error_after"),
    (PROJECT, fresh("{warn_after: 3d, error_after: 2d}"), 8, "Swap"),
    (PROJECT, fresh("{error_after: 2h}"), 8, "between runs"),
    (PROJECT, ("gold:", "glod:"), 10, 'Did you mean "gold"?'),
    (PROJECT, ("+release", "+relase"), 10, 'Did you mean "release"?'),
    (PROJECT, ("Sao_Paulo", "SaoPaulo"), 2, '"America/Sao_Paulo"?'),
    (PROJECT, ("[cadence]", "[grain]"), 3, "built-in config key"),
    (PROJECT, setting("schedule: 0 25 * * *"), 2, "not a cron expression"),
    (PROJECT, setting("kpis: [{label: A, table: latest, value: '1'}]"), 2, "release: true"),
    (PROJECT, setting("memory_limit: lots"), 2, "4GB"),
    (SOURCES, ("name: note", "name: _note"), 9, "Bronze adds"),
    (SOURCES, ("name: note", "name: Total"), 9, "declared twice"),
    (SOURCES, ("optional: true", "aliases: [venda]"), 9, "would fill both"),
    (SOURCES, (", data_type: timestamp", ""), 7, 'needs "data_type"'),
    (SOURCES, ("timestamp", "timestmap"), 7, '"timestamp"?'),
    (SOURCES, (FORMAT, "format: {encoding: base64}"), 4, "an encoding"),
    (SOURCES, (FORMAT, "history: false"), 4, "say why"),
    (SOURCES, (FORMAT, "history: {skip: {volum: Bursts}}"), 4, '"volume"?'),
    (SOURCES, (FORMAT, "event_time: total"), 4, "a date or a timestamp"),
    (SOURCES, (FORMAT, "max_rejected: 100%"), 4, "below 100%"),
    (SOURCES, (FORMAT, "\n    data_tests: [unique: {columns: [sale]}]"), 5, '"sale_id"?'),
    (SOURCES, ("[not_null]", "[relationships: {to: latest, field: a}]"), 6, "downstream of both"),
    (DAILY, "select 1", 1, "has no grain"),
    (DAILY, daily(""), 1, "has no SQL"),
    (DAILY, daily("select 1", "\n\n tagz=['a']"), 3, 'Did you mean "tags"?'),
    (DAILY, daily("select 1", "grain='b'"), 1, "written twice"),
    (DAILY, daily("select 1", "latest_by='a'"), 1, "would do nothing"),
    (DAILY, daily("select 1", "freshness=none"), 1, "no freshness rule"),
    (DAILY, daily("select 1", "allow_empty=true"), 1, "a reason, in words"),
    (DAILY, daily("select 1", "owners='data@shop'"), 1, "not an email address"),
    (DAILY, daily("select 1", "history=true"), 1, "day_column"),
    (DAILY, daily("select 1", "release=flags.DEBUG"), 1, "read once, at load"),
    (DAILY, daily("select 1", "materialized='incremental'"), 1, "which rows to replace"),
    (
        DAILY,
        daily("select 1", "materialized='incremental', incremental_strategy='append'"),
        1,
        "append all",
    ),
    (DAILY, daily("{{ ref('sales') }}"), 2, "source('sales')"),
    (DAILY, daily("{{ ref('daily') }}"), 1, "{{ this }}"),
    (DAILY, daily("a {% if flags.DEBUG %}{{ ref('lates') }}{% endif %}"), 2, '"latest"?'),
    (DAILY, daily("a {% if is_incremental %}{% endif %}"), 2, "is_incremental()"),
    (DAILY, daily("\n{{ reff('latest') }}"), 3, 'Did you mean "ref"?'),
    (DAILY, daily("{% if %}"), 2, "Not a valid template"),
    (
        DAILY,
        daily("{{ config.require('cadence') }}"),
        2,
        'gold.daily requires the config "cadence"',
    ),
    (DAILY, daily("{{ config.get('cadense', 1) }}"), 2, '"cadence"?'),
    (DAILY, daily("'{{ config.get('cadence') }}'"), 2, '"None"'),
    (DAILY, daily("{{ config.set('allow_empty', 'Why not') }}"), 2, "could loosen"),
    (DAILY, daily("{{ config.set('on_schema_change', 'ignore') }}"), 2, "cannot loosen"),
    (DAILY, daily("{{ config._table }}"), 2, "unsafe"),
    (DAILY, daily("{{ changes('latest') }}"), 2, "takes the ref() or source()"),
    (DAILY, daily("{{ is_affected('day') }}"), 1, "affected_keys()"),
    (DAILY, daily("a {% call affected_keys() %}b{% endcall %}"), 1, "replaces no rows by key"),
    (LATEST, "select * from {{ source('sale') }}", 1, 'Did you mean "sales"?'),
    ("models/other.sql", OTHER, None, "folder is its layer"),
    ("models/bronze/other.sql", OTHER, None, "only sources"),
    ("models/audit/other.sql", OTHER, None, "reserved"),
    ("models/gold/Other.SQL", OTHER, None, "would be ignored"),
    ("models/gold/my-model.sql", OTHER, None, "plain name"),
    ("models/gold/sub/DAILY.sql", OTHER, None, "letter case aside"),
    (
        "models/mart/daily.sql",
        "{{ config(grain='a', release=true) }} select 1",
        1,
        "both be released",
    ),
    ("models/gold/p.py", "def model(dbt):\n dbt.config(grain='a')\n dbt.ref(x)", 3, "a constant"),
    ("macros/m.sql", "{% macro ref() %}{% endmacro %}", 1, "built in"),
    ("checks/c.sql", "select 1 from gold.daily", 1, "reads no table"),
    ("checks/c.sql", "{{ config(table='daily') }} {{ ref('latest') }}", 1, "never reads it"),
    ("checks/c.sql", "{{ config(serverity='warn') }} {{ ref('latest') }}", 1, '"severity"?'),
    ("checks/unique.sql", "select * from {{ ref('daily') }}", 1, "built-in check"),
    ("materializations/m.py", "CONFIGS = []", 1, "build(context)"),
]


@pytest.mark.parametrize(("file", "edit", "line", "words"), MISTAKES, ids=[m[3] for m in MISTAKES])
def test_a_mistake_is_reported_once_at_its_place(tmp_path, file, edit, line, words):
    (problem,) = problems(tmp_path, {file: edit})
    assert problem.startswith(f"{file} line {line}: " if line else f"{file}: ")
    assert words in problem


def test_all_mistakes_are_reported_at_once(tmp_path):
    edits = {
        PROJECT: setting("retrys: 1"),
        LATEST_YML: on_total("accepted_range: {max_val: 1, serverity: warn}"),
        DAILY: daily("{{ ref('a') }}\n{{ ref('b') }}", "tagz=[]"),
    }
    assert len(problems(tmp_path, edits)) == 6


@pytest.mark.parametrize(
    "leniency", [WARN, "error_if: '>3'", "waiver: {reason: Late, owner: A, until: 2026-03-09}"]
)
def test_the_grain_cannot_be_made_lenient(tmp_path, leniency):
    edit = (
        "    columns:",
        f"    data_tests: [unique: {{columns: sale_id, {leniency}}}]\n    columns:",
    )
    (problem,) = problems(tmp_path, {LATEST_YML: edit})
    assert "is the grain of silver.latest" in problem


def test_a_monitor_too_slow_for_the_promises_is_refused(tmp_path):
    assert "monitor_interval" in problems(tmp_path, {PROJECT: setting("monitor_interval: 14h")})[0]


def test_sql_in_a_folder_that_is_never_read_is_refused(tmp_path):
    assert "Move them to checks/" in problems(tmp_path, {"tests/c.sql": "select 1"})[0]


def test_a_name_in_two_layers_needs_its_layer(tmp_path):
    (problem,) = problems(tmp_path, {"models/staging/latest.sql": OTHER})
    assert "ref('silver.latest') or ref('staging.latest')" in problem
    project = load(tmp_path, {DAILY: daily("{{ ref('staging.latest') }}")})
    assert project.tables["gold.daily"].inputs == ("staging.latest",)


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("", "mysql://me:s3cret@localhost/db"),
        ("", "postgresql://me:s3cret/x@localhost/db"),
        ("", "host=localhost password=s3cret"),
        ("targets: {p: {type: trino, url: 'postgresql://me:s3cret@localhost/db'}}", "p"),
        ("targets: {p: {url: 'postgresql://me:{{s3cret}}@localhost/db'}}", "p"),
        ("targets: {p: {url:postgresql://me:s3cret@localhost/db}}", None),
        ("targets: {p: {url: 'postgresql://me:s3cret@localhost/db}}", None),
        ("targets: postgresql://me:s3cret@localhost/db", None),
    ],
)
def test_no_problem_shows_a_password(tmp_path, line, target):
    assert "s3cret" not in "".join(problems(tmp_path, {PROJECT: setting(line)}, target))
