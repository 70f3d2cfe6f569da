"""What must hold of DuckDB's SQL on every server."""

import pytest

from audit_assets.engines.changes import Patch, Replace
from audit_assets.engines.translation.refusal import UntranslatableError
from audit_assets.errors import QueryError
from audit_assets_tests.engines import awkward

pytestmark = pytest.mark.engines("postgres", "trino")


@pytest.mark.parametrize("select", awkward.RARE)
def test_a_rare_construct_gives_the_same_or_is_refused_before_it_is_sent(engine, duck, select):
    expected = sorted(duck.execute(select).fetchall(), key=repr)
    try:
        found = sorted(engine.rows(select), key=repr)
    except UntranslatableError as refusal:
        assert "this target" in str(refusal)
    else:
        assert not awkward.differences(found, expected)


@pytest.mark.parametrize(
    "value",
    [
        "cast(digits as integer)",
        "cast('01/02/2024' as date)",
        "cast(id / n as decimal(9, 2))",
        "cast(n as integer)",
        "cast(id * 100 as tinyint)",
        "strptime('31/02/2024', '%d/%m/%Y')",
        "id // n",
        "x // n",
        "try_cast(cast(digits as integer) as bigint)",
        "s ->> 'k'",
        "cast('today' as date)",
        "cast('on' as boolean)",
        "cast('NaN' as decimal(9, 2))",
        "cast(0 / n as decimal(9, 2))",
        "strptime(s, '%Y')",
        "strptime('24:00', '%H:%M')",
        "strptime('10:00:60', '%H:%M:%S')",
        "no_such_column",
    ],
)
def test_what_fails_on_duckdb_fails_here_too(engine, duck, value):
    select = f"select {value} from lab.things"
    with pytest.raises(Exception, match="Error"):
        duck.execute(select).fetchall()
    with pytest.raises(QueryError):
        engine.rows(select)


def test_a_patch_finds_its_key_in_any_case(engine):
    first = engine.stage("select 1 as \"Id\", 'old' as state", becomes="lab.keyed")
    engine.publish([Replace("lab.keyed", first)], [])
    news = engine.stage("select 1 as \"Id\", 'new' as state")
    engine.publish([Patch("lab.keyed", news, ("Id", "state"), news, ("id",))], [])
    assert engine.rows("select * from lab.keyed") == [(1, "new")]
