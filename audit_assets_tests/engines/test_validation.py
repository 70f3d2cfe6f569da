"""What a PostgreSQL target would refuse is found with no server."""

import sys

import pytest

from audit_assets.engines.libpq_url import is_misread
from audit_assets.engines.opening import open_engine
from audit_assets.engines.validation import find_untranslatable
from audit_assets.errors import UsageError
from audit_assets_tests.sales import declare_model, declare_sales
from audit_assets_tests.workspace import Workspace

SALES = "{{ source('sales') }} as sales"


@pytest.fixture
def shop(tmp_path):
    return Workspace(tmp_path, "postgresql://nobody@127.0.0.1:1/nothing")


def problems(shop, select, **more):
    declare_sales(shop)
    declare_model(shop, "gold.it", select, unique_key="sale_id", **more)
    return [str(problem) for problem in find_untranslatable(shop.project)]


def test_the_delivery_audit_has_nothing_to_refuse(shop):
    assert find_untranslatable(shop.project) == []


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("hash(store)", "`HASH(store)` cannot be given DuckDB's meaning"),
        ("total::double % 2", "Cast both sides to an integer or a decimal."),
        ("[store]", "cannot be given DuckDB's meaning"),
        (f"1 as {'é' * 32}", "has 64 bytes"),
        ("1 as xmin", "keeps the column name xmin"),
    ],
)
def test_a_refusal_names_the_file_the_construct_and_the_way_out(shop, value, said):
    found = problems(shop, f"select sale_id, {value} from {SALES}")
    assert all(problem.startswith("models/gold/it.sql") for problem in found)
    assert any(said in problem for problem in found)


def test_nothing_is_refused_on_duckdb(shop):
    shop.target = None
    assert problems(shop, f"select sale_id, hash(store) from {SALES}") == []


def test_the_branch_that_only_a_later_run_takes_is_checked(shop):
    select = (
        f"select sale_id from {SALES} {{% if is_incremental() %}} where hash(1) > 0 {{% endif %}}"
    )
    assert len(problems(shop, select, materialized="incremental")) == 1


def test_a_rule_is_checked(shop):
    rule = {"expression": {"expression": "regexp_matches(sale_id, '\\pL')"}}
    (problem,) = problems(shop, f"select sale_id from {SALES}", tests=[rule])
    assert problem.startswith("models/gold/it.yml line")


def test_sql_that_reads_a_python_model_is_checked_for_its_functions(shop):
    code = "def model(dbt, session):\n    return dbt.source('sales')\n"
    declare_model(shop, "silver.frame", code, suffix="py", unique_key="sale_id")
    assert problems(shop, "select sale_id, lower(store) as s from {{ ref('frame') }} as f") == []
    assert problems(shop, "select sale_id, hash(store) as s from {{ ref('frame') }} as f")


def test_a_dispatched_macro_gets_round_a_refusal(shop):
    shop.write(
        "macros/bucket.sql",
        """
        {% macro default__bucket(x) %} hash({{ x }}) {% endmacro %}
        {% macro postgres__bucket(x) %} cast(native.hashtext({{ x }}) as bigint) {% endmacro %}
        """,
    )
    assert problems(shop, f"select sale_id, {{{{ bucket('store') }}}} as b from {SALES}") == []


@pytest.mark.parametrize(
    ("url", "is_refused"),
    [
        ("postgresql://etl:12/secret@db/shop", True),
        ("postgresql://etl:12?my@secret@db/shop", True),
        ("postgresql://etl:my%40secret@db:5432,[::1]:5433/shop", False),
        ("postgresql:///shop?host=/run/postgresql&user=etl@corp", False),
    ],
)
def test_a_password_is_never_left_to_be_read_as_an_address(url, is_refused):
    assert is_misread(url) is is_refused


def test_a_missing_driver_names_the_extra(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for name in [name for name in sys.modules if name.startswith("audit_assets.engines.postgres.")]:
        monkeypatch.delitem(sys.modules, name)
    with (
        pytest.raises(UsageError, match=r"\.\[postgres\]"),
        open_engine(shop.data, shop.project),
    ):
        pass
