"""What becomes of the frame that a Python model returns."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pytest

from audit_assets.errors import BrokeError, DeclarationError
from audit_assets.project.model.invocation import Bindings
from audit_assets.project.templating.python_models import run_python_model
from audit_assets_tests.project.shop import FILES, RUN, SOURCES, load, model

CODE = """\
from datetime import date, datetime
from decimal import Decimal
import pandas as pd
def model(dbt, session):
    dbt.config(materialized='incremental', unique_key='a')
    return {}
"""


def stored(root, expression, data_type=None):
    """The columns with their types, and the distinct rows."""
    edits = {"models/gold/scores.py": CODE.format(expression)}
    if data_type:
        columns = f"[{{name: a, data_type: '{data_type}'}}]"
        edits["models/gold/scores.yml"] = f"models: [{{name: scores, columns: {columns}}}]"
    project = load(root, edits)
    whole, new = "(values (1, 10), (1, 5)) as t (a, b)", "(values (1, 5)) as t (a, b)"
    bindings = Bindings(True, lambda key: whole, lambda key: new)
    with duckdb.connect() as connection:
        scores = model(project, "gold.scores")
        frame = run_python_model(project, scores, RUN, bindings, lambda s: connection.sql(s).df())
        rows = connection.from_df(frame).distinct().order("all")
        return dict(zip(rows.columns, map(str, rows.types), strict=True)), rows.fetchall()


def column(values):
    return f"pd.DataFrame({{'a': {values}}})"


@pytest.mark.parametrize(
    ("expression", "types", "rows"),
    [
        (
            column("[Decimal('1.5')] * 5001 + [Decimal('1.234')] + [Decimal('1.5')] * 5000"),
            {"a": "DECIMAL(38,3)"},
            [(Decimal("1.234"),), (Decimal("1.5"),)],
        ),
        (
            column("pd.Series([1] * 5001 + [1.7] + [1] * 5000, dtype=object)"),
            {"a": "DOUBLE"},
            [(1,), (1.7,)],
        ),
        (column("pd.Categorical(['x', None])"), {"a": "VARCHAR"}, [("x",), (None,)]),
        ("pd.DataFrame({'new': [None]})", {"new": "VARCHAR"}, [(None,)]),
        (column("[1.5, float('nan')]"), {"a": "DOUBLE"}, [(1.5,), (None,)]),
        (column("[Decimal(1), 2, 3]") + ".iloc[[2, 0]]", {"a": "DECIMAL(38,0)"}, [(1,), (3,)]),
        (column("[7]") + ".assign(b=2).set_index('a')", {"a": "BIGINT", "b": "BIGINT"}, [(7, 2)]),
    ],
)
def test_every_value_is_stored_as_it_was_returned(tmp_path, expression, types, rows):
    assert stored(tmp_path, expression) == (types, rows)


@pytest.mark.parametrize(
    ("values", "declared", "kind", "value"),
    [
        ("[None]", "integer", "BIGINT", None),
        ("[1.1]", "decimal(12,2)", "DECIMAL(12,2)", Decimal("1.10")),
        ("[datetime(2026, 3, 1)]", "date", "DATE", date(2026, 3, 1)),
        (
            "[datetime(2026, 3, 1)]",
            "timestamp",
            "TIMESTAMP WITH TIME ZONE",
            datetime(2026, 3, 1, 3, tzinfo=UTC),
        ),
    ],
)
def test_a_declared_type_holds_whatever_the_values(tmp_path, values, declared, kind, value):
    assert stored(tmp_path, column(values), declared) == ({"a": kind}, [(value,)])


@pytest.mark.parametrize(
    ("expression", "declared", "words"),
    [
        ("pd.DataFrame([[1, 2]], columns=['a', 'A'])", None, 'two columns "a"'),
        ("pd.DataFrame([[1]])", None, "a column named 0"),
        ("pd.DataFrame()", None, "no columns"),
        (column("[1, 'x']"), None, 'column "a"'),
        (column("[date(2026, 3, 1), datetime(2026, 3, 1, 5)]"), None, "mixes dates"),
        (column("pd.period_range('2026-01', periods=1, freq='M')"), None, "SQL has no period"),
        (column("[1.005]"), "decimal(12,2)", 'column "a"'),
        (column("[2.7]"), "integer", 'column "a"'),
        (column("[datetime(2026, 3, 1, 5)]"), "date", 'column "a"'),
    ],
)
def test_a_frame_that_no_table_holds_exactly_is_refused(tmp_path, expression, declared, words):
    with pytest.raises(BrokeError, match=words):
        stored(tmp_path, expression, declared)


@pytest.mark.parametrize(
    ("rest", "rows"),
    [
        ("", [(1, 5)]),
        (".groupby('a').sum()", [(1, 15)]),
        (".assign(b=lambda rows: len(rows))", [(1, 2)]),
        (".assign(b=lambda rows: rows.shape[0])", [(1, 2)]),
        (".assign(b=lambda rows: max(rows['b']))", [(1, 10)]),
        (".iloc[:2]", [(1, 5), (1, 10)]),
        (".merge(dbt.source('sales'))", [(1, 5), (1, 10)]),
        (".assign(b=len(dbt.ref('latest')))", [(1, 2)]),
        (".merge(dbt.changes(dbt.source('sales')))", [(1, 5), (1, 10)]),
    ],
)
def test_changes_are_all_rows_to_a_model_that_combines_them(tmp_path, rest, rows):
    assert stored(tmp_path, f"dbt.changes(dbt.ref('latest')){rest}")[1] == rows


def test_larger_amounts_or_no_rows_at_all_are_no_change_of_schema(workspace):
    workspace.write(SOURCES, FILES[SOURCES])
    new = "dbt.changes(dbt.source('sales'))"
    doubled = f"{{'a': {new}['sale_id'], 'b': [total * 2 for total in {new}['total']]}}"
    workspace.write("models/gold/scores.py", CODE.format(f"pd.DataFrame({doubled})"))
    for day, total in ((1, "1,50"), (2, "3000,00"), (3, None)):
        if total:
            row = f"{day};0{day}/03/2026 10:00;{total}"
            workspace.land(f"sales/2026-03-0{day}.csv", "sale_id;sold_at;total", row)
        workspace.run(as_of=date(2026, 3, day)).good()
    assert workspace.rows("select * from gold.scores order by a") == [("1", 3), ("2", 6000)]


def test_python_cannot_set_what_the_build_has_already_acted_on(tmp_path):
    with pytest.raises(DeclarationError, match=r"line 6: config.set\(\) comes too late"):
        stored(tmp_path, "dbt.config.set('never_shrinks', True)")
