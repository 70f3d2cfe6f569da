"""Each awkward query gives on Trino what it gives on DuckDB, or is refused.

A query costs far more than a column, so many values are asked for at once.
"""

import pytest

from audit_assets.engines.changes import Replace
from audit_assets.engines.translation.refusal import UntranslatableError
from audit_assets.errors import QueryError
from audit_assets_tests.engines import awkward
from audit_assets_tests.engines.trino import trino_cases

pytestmark = pytest.mark.engines("trino")

AT_ONCE = 25


@pytest.fixture(scope="module")
def duck(duck):
    duck.execute(f"create schema cases; create table cases.t as {trino_cases.ROWS}")
    return duck


@pytest.fixture(scope="module")
def engine(engine):
    local = engine.local_stage(becomes="cases.t")
    engine.local.execute(f"create table {local} as {trino_cases.ROWS}")
    engine.publish([Replace("cases.t", engine.adopt(local))], [])
    return engine


def listed(text):
    return text.strip().splitlines()


def is_refused(select):
    return any(construct in select for construct in trino_cases.REFUSED_THOUGH_COMMON)


def together(text, source):
    values = [value.strip() for line in listed(text) for value in line.split("; ")]
    values = [value for value in values if not is_refused(value)]
    for start in range(0, len(values), AT_ONCE):
        yield pytest.param(values[start : start + AT_ONCE], source, id=f"from {values[start]}")


@pytest.mark.parametrize(
    ("values", "source"),
    [
        *together(awkward.VALUES, "lab.things order by id"),
        *together(awkward.AGGREGATES, "lab.things group by grp order by grp"),
        *together(trino_cases.VALUES, "cases.t order by id"),
        *together(trino_cases.AGGREGATES, "cases.t group by g order by g"),
    ],
)
def test_values_are_those_that_duckdb_gives(engine, duck, values, source):
    columns = ", ".join(f"{value} as c{place}" for place, value in enumerate(values))
    select = f"select {columns} from {source}"
    ours, theirs = engine.rows(select), duck.execute(select).fetchall()
    differing = {
        value: awkward.differences([(row[at],) for row in ours], [(row[at],) for row in theirs])
        for at, value in enumerate(values)
    }
    assert not {value: found for value, found in differing.items() if found}


@pytest.mark.parametrize("select", [q for q in listed(awkward.QUERIES) if not is_refused(q)])
def test_a_query_gives_duckdbs_rows_in_duckdbs_order(engine, duck, select):
    assert not awkward.differences(engine.rows(select), duck.execute(select).fetchall())


@pytest.mark.parametrize("select", trino_cases.QUERIES)
def test_a_query_with_no_order_gives_duckdbs_rows(engine, duck, select):
    expected = sorted(duck.execute(select).fetchall(), key=repr)
    assert not awkward.differences(sorted(engine.rows(select), key=repr), expected)


@pytest.mark.parametrize("select", [select for select in awkward.COMMON if is_refused(select)])
def test_what_is_not_corrected_is_refused(engine, select):
    with pytest.raises(UntranslatableError):
        engine.rows(select)


@pytest.mark.parametrize("back", ["select * from {}", "select * from {} where true"])
def test_staged_rows_keep_their_names_types_and_values_there_and_back(engine, duck, back):
    select = (
        "select *, sum(n) over () as huge, id::smallint as small, ts::timestamp as clock, "
        "ts::timestamp::time as hour, id / n as ratio, m::float as single, [m] as several, "
        "'0e984725-c51c-4bf4-9960-e1c80e27aba0'::uuid as \"É\", null as nothing from lab.things"
    )
    staged = engine.stage(select)
    described = duck.execute(f"describe from ({select})").fetchall()
    assert list(engine.describe(staged).items()) == [
        (name, kind.replace('"NULL"', "INTEGER")) for name, kind, *_ in described
    ]
    local = engine.local_stage()
    engine.local.execute(f"create table {local} as from {engine.to_local(back.format(staged))}")
    found = engine.rows(f"select * from {engine.adopt(local)} order by id")
    assert not awkward.differences(found, duck.execute(f"{select} order by id").fetchall())


def test_a_zone_that_only_duckdb_knows_stops_the_query_and_gives_no_null(engine):
    with pytest.raises(QueryError, match="Only DuckDB reads this zone"):
        engine.rows("select try_cast('2020-01-01 10:00:00 EST' as timestamptz)")


def test_a_function_of_trinos_own_is_called_through_native(engine):
    select = "select cast(native.soundex(s) as varchar) from lab.things where id = 2"
    assert engine.rows(select) == [("A140",)]
