import duckdb
import pytest

from audit_assets.sql.rowwise import carry_columns, is_rowwise


@pytest.mark.parametrize(
    "select",
    [
        "select a from new where a > 0",
        "with x as (select * from new) select a + 1 as b from (select a from x) as y",
        "select n.a from new as n left join (select a, max(a) from other group by a) o using (a)",
        "select a from new where a in (select max(a) from other)",
        "select a from new union all select -a from new",
    ],
)
def test_these_treat_each_row_by_itself(select):
    assert is_rowwise(select, "new")
    connection = duckdb.connect()
    connection.execute("create table new as select 1 a, 7 place; create table other as select 1 a")
    carried = carry_columns(select, "new", ["place"])
    assert connection.execute(f"select distinct place from ({carried})").fetchall() == [(7,)]


@pytest.mark.parametrize(
    "select",
    [
        "select sum(a) from new",
        "select a from new group by a",
        "select a from new group by all",
        "select distinct a from new",
        "select a, row_number() over () from new",
        "select a from new qualify rank() over (order by a) = 1",
        "select a from new limit 3",
        "with x as (select * from new) select count(*) from x",
        "select a from other where a in (select a from new)",
        "select a from other left join new using (a)",
        "select a from new full join other using (a)",
        "select a from new as l join new as r using (a)",
        "select a from new union select a from new",
        "select a from new union all select a from other",
        "select a from other except select a from new",
        "select a from other",
        "select * from ((select a from new) order by a limit 3)",
        "select a from (other left join new using (a))",
        "select a from (other left join (select * from new) as n using (a))",
        "this is not SQL",
    ],
)
def test_these_do_not(select):
    assert not is_rowwise(select, "new")


def test_no_aggregate_of_duckdb_passes_for_a_function_of_one_row():
    connection = duckdb.connect()
    functions = connection.execute(
        "select distinct function_name, len(parameters), function_type from duckdb_functions() "
        "where function_type in ('aggregate', 'macro')"
    ).fetchall()

    def aggregates(call):
        try:
            connection.execute(f"select 1 from (select 1 as a) where {call} is null")
        except duckdb.Error as error:
            return "cannot contain aggregates" in str(error)
        return False

    calls = {f"{name}({', '.join('a' * count)})": kind for name, count, kind in functions}
    found = [call for call, kind in calls.items() if kind == "aggregate" or aggregates(call)]
    assert {"mean(a)", "geomean(a)"} <= set(found)
    assert [call for call in found if is_rowwise(f"select {call} from new", "new")] == []
