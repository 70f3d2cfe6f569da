"""What a Trino target would refuse is found with no server."""

import pytest

from audit_assets.engines.trino.address import parse
from audit_assets.engines.validation import find_untranslatable
from audit_assets.errors import UsageError
from audit_assets_tests.sales import declare_model, declare_sales
from audit_assets_tests.workspace import Workspace


@pytest.fixture
def shop(tmp_path):
    return Workspace(tmp_path, "trino://nobody@127.0.0.1:1/nothing")


def test_the_delivery_audit_has_nothing_to_refuse(shop):
    assert find_untranslatable(shop.project) == []


@pytest.mark.parametrize(
    ("value", "way_out"),
    [
        ("sold_at - now()", "date_diff()"),
        ("regexp_matches(store, sale_id)", "must be constants"),
        ("median(total) over ()", "group, then join"),
        ("(select first(n) from range(3) as r (n))", "order by"),
        ("(select string_agg(n, ',') from range(3) as r (n))", "order by"),
        ("(select list(n) from range(3) as r (n))", "order by"),
        ("(with r as (select random() as x) select a.x from r a, r b)", "its own model"),
        ("[store] = [sale_id]", "is distinct from"),
        ("total / 2 > any (select 1)", "min() or max()"),
        ("round(total / 3, length(store)::integer)", "cast to a DECIMAL"),
        ("(select arg_max_null(n, n) from range(3) as r (n))", "native.NAME"),
        ("hash(store)", "native.NAME"),
        ("store::json", "Cast it to VARCHAR"),
        ("(with recursive r (i) as (select 1 union select i from r) from r)", "depth of ten"),
    ],
)
def test_a_refusal_names_the_file_and_the_way_out(shop, value, way_out):
    declare_sales(shop)
    select = f"select sale_id, {value} as it from {{{{ source('sales') }}}} as sales"
    declare_model(shop, "gold.it", select, unique_key="sale_id")
    problems = list(map(str, find_untranslatable(shop.project)))
    assert all(problem.startswith("models/gold/it.sql") for problem in problems)
    assert any(way_out in problem for problem in problems)


def test_validate_refuses_a_url_that_no_run_could_use(shop):
    done = shop.invoke("validate")
    assert (done.exit_code, "metastore" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "password", ["my@hunter", "my%40hunter", "hunter/2", "1/hunter", "hunter#"]
)
def test_a_password_that_would_be_taken_for_the_metastores_address_is_refused(password):
    metastore = f"postgresql://etl:{password}@127.0.0.1/iceberg"
    with pytest.raises(UsageError, match="would misread") as raised:
        parse(f"trino://127.0.0.1/lake?warehouse=file:///lake&metastore={metastore}")
    assert "hunter" not in str(raised.value)
