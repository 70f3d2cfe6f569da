from dataclasses import replace

import pytest

from audit_assets.errors import DeclarationError
from audit_assets.project.model.invocation import Bindings
from audit_assets.project.templating.templates import render_model, render_snippet
from audit_assets_tests.project.shop import DAILY, PROJECT, RUN, daily, load, model

MACROS = """
{% macro default__engine() %}any{% endmacro %}
{% macro postgres__engine() %}pg{% endmacro %}
{% macro double(n) %}{{ return(n * 2) }}{% endmacro %}
{% macro four() %}{{ double(2) + 0 }} {{ model.name }} {{ config.require('grain') }}{% endmacro %}
"""


def render(root, body, run=RUN, target=None):
    project = load(root, {DAILY: daily(body), "macros/m.sql": MACROS}, target)
    return render_model(project, model(project), run).sql


@pytest.mark.parametrize(
    ("body", "sql"),
    [
        ("{{ ref('latest') }} {{ this }}", '"silver"."latest" "gold"."daily"'),
        ("{{ var('states') | literal }} {{ literal(\"d'Or\") }}", "'SP', 'RJ' 'd''Or'"),
        ("{{ as_of | literal }} {{ timezone }}", "date '2026-03-01' America/Sao_Paulo"),
        ("{{ flags.WHICH }} {{ target.type }} {{ flags.FROM | literal }}", "run duckdb null"),
        ("{{ four() }}", "4 daily day"),
        ("{{ adapter.dispatch('engine')() }} {{ engine() }}", "any any"),
        ("{{ config.persist_column_docs() }}", "False"),
    ],
)
def test_a_template_sees_the_documented_names(tmp_path, body, sql):
    assert render(tmp_path, body) == sql


def test_dispatch_prefers_the_targets_macro(tmp_path):
    assert render(tmp_path, "{{ engine() }}", target="postgresql://localhost/shop") == "pg"


def test_a_value_is_never_rendered_again(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_NOTE", "{{ 1 + 1 }}")
    assert render(tmp_path, "{{ env_var('SHOP_NOTE') }}") == "{{ 1 + 1 }}"


def test_nothing_a_render_does_reaches_the_project(tmp_path):
    body = "{% do var('states').append('MG') %}{{ config.set('cadence', 7) }}"
    body += "{{ config.get('cadence') }}"
    project = load(tmp_path, {DAILY: daily(body + "{{ config.set('persist_docs', true) }}")})
    compiled = render_model(project, model(project), RUN)
    assert (compiled.sql, compiled.model.persist_relation_docs) == ("7", True)
    assert "cadence" not in model(project).settings
    assert project.vars["states"] == ["SP", "RJ"]


def test_a_ref_in_a_branch_not_taken_is_an_input(tmp_path):
    body = "1 {% if flags.DEBUG %}{{ changes(ref('latest')) }}{% endif %}"
    found = model(load(tmp_path, {DAILY: daily(body)}))
    assert found.inputs == found.tracked == ("silver.latest",)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("ref('lat' ~ 'est')", "did not when the project was loaded"),
        ("exceptions.raise_compiler_error('Not today.')", "Not today."),
        ("config.set('grain', 'other')", "could loosen"),
    ],
)
def test_a_mistake_that_only_a_run_reaches_names_its_line(tmp_path, call, words):
    body = "1 {% if flags.DEBUG %}\n{{ " + call + " }}{% endif %}"
    assert render(tmp_path, body) == "1"
    with pytest.raises(DeclarationError, match=f"daily.sql line 3: .*{words}"):
        render(tmp_path, body, replace(RUN, debug=True))


@pytest.mark.parametrize(("extra", "follows"), [("{{ day }}", True), ("", False)])
def test_affected_keys_are_compiled_apart(tmp_path, extra, follows):
    body = (
        "{% set day = as_of %}{% call affected_keys() %}{{ touched(ref('latest')) }}"
        + extra
        + "{% endcall %}select {{ is_affected('day') }}"
    )
    project = load(tmp_path, {DAILY: daily(body, "materialized='incremental', partition_by='day'")})
    found = model(project)
    bindings = Bindings(True, touched=lambda key: f"<{key}>", is_affected=lambda keys: f"{keys}")
    compiled = render_model(project, found, RUN, bindings)
    assert compiled.sql == "select ['day']"
    assert compiled.affected_keys.startswith("<silver.latest>")
    assert render_model(project, found, RUN).sql == "select true"
    assert (found.uses_as_of, found.keys_follow_as_of) == (True, follows)


def test_a_snippet_follows_the_bindings(tmp_path):
    project = load(tmp_path, {PROJECT: ("floor: 0", "floor: 5")})
    text = "{{ this }} {{ ref('daily') }} {{ var('floor') }}"
    rendered = render_snippet(project, model(project), text, RUN, Bindings(relation=str.upper))
    assert rendered == "GOLD.DAILY GOLD.DAILY 5"
