"""Python models and custom materializations."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import duckdb
import pytest

from audit_assets.errors import BrokeError
from audit_assets.project.model.invocation import Bindings
from audit_assets.project.templating.materializations import render_materialization
from audit_assets.project.templating.python_models import run_python_model
from audit_assets_tests.project.shop import DAILY, RUN, daily, load, model, problems

HISTORY = (Path(__file__).parents[2] / "docs/examples/history.py").read_text()


def run(root, last_line):
    code = f"def model(dbt, session):\n    dbt.config(grain='a', cadence=2)\n    {last_line}"
    project = load(root, {"models/gold/scores.py": code})
    bindings = Bindings(True, lambda key: "(select 1 as a)", lambda key: "(select 5 as a)")
    fetched = []

    def fetch(select):
        fetched.append(select)
        with duckdb.connect() as connection:
            return connection.execute(select).df()

    scores = model(project, "gold.scores")
    return scores, run_python_model(project, scores, RUN, bindings, fetch), fetched


def test_a_python_model_fetches_only_the_changes_it_asks_for(tmp_path):
    line = "return dbt.changes(dbt.ref('latest')) * dbt.config.get('cadence') + dbt.source('sales')"
    assert run(tmp_path, line)[0].tracked == ()  # Adding two tables pairs their rows by position.
    scores, frame, fetched = run(tmp_path, f"{line} if dbt.is_incremental else None")
    assert (frame["a"].tolist(), len(fetched)) == ([11], 2)
    assert (scores.inputs, scores.tracked) == (
        ("silver.latest", "bronze.sales"),
        ("silver.latest",),
    )
    assert not list(tmp_path.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1 / 0", "scores.py line 3: .*ZeroDivisionError"),
        ("raise SystemExit(0)", "scores.py line 3: .*SystemExit"),
        ("return []", "returned list"),
    ],
)
def test_a_python_model_that_fails_has_broken(tmp_path, line, words):
    with pytest.raises(BrokeError, match=words):
        run(tmp_path, line)


def history_edits(config="history_key='id'", text=HISTORY):
    sql = daily("select 1", f"materialized='history', {config}")
    return {"materializations/history.py": text, DAILY: sql}


def test_a_materialization_requires_its_keys_at_load(tmp_path):
    (problem,) = problems(tmp_path, history_edits(""))
    assert 'gold.daily needs the config "history_key"' in problem


def test_a_materializations_text_is_part_of_the_code_version(tmp_path):
    before = model(load(tmp_path, history_edits())).code_version
    assert model(load(tmp_path, history_edits(text=HISTORY + "X = 1"))).code_version != before


def test_the_history_example_keeps_each_version(tmp_path):
    project, connection = load(tmp_path, history_edits()), duckdb.connect()

    def build(day, rows, this="kept_so_far"):
        select = f"select * from (values {rows}) as v (id, city)"
        invocation = replace(RUN, as_of=date(2026, 3, day))
        sql = render_materialization(
            project, model(project), invocation, select, this, ("id", "city")
        )
        connection.execute(f"create or replace table kept_so_far as {sql}")
        shown = "select id, city, day(valid_from), day(valid_to) from kept_so_far order by 1, 3"
        return connection.execute(shown).fetchall()

    build(1, "(1, 'Rio'), (2, null), (3, 'Natal')", this=None)
    build(5, "(1, 'Typo'), (2, null)")
    expected = [(1, "Rio", 1, 5), (1, "Recife", 5, None), (2, None, 1, None), (3, "Natal", 1, 5)]
    for day in (5, 5, 9, 2):
        assert build(day, "(1, 'Recife'), (2, null)") == expected
