import duckdb
import pytest

from audit_assets.sql.rowwise import carry_columns, find_row_combination


@pytest.mark.parametrize(
    "select",
    [
        "select a from new where a > 0",
        "with x as (select * from new) select a + 1 as b from (select a from x) as y",
        "with Recent as (select a from NEW) select a from recent",
        "with new as (select a from new) select a from new",
        "select n.a from new as n left join (select a, max(a) from other group by a) o using (a)",
        "select o.* from other as o right join new using (a)",
        "select a from new where a in (select max(a) from other)",
        "select a from new union all select -a from new",
        "select a from (new semi join other using (a))",
        "select a from new asof join other using (a)",
        "select a, b from new, range(2) as r(b) order by a",
        "select unnest([a, a]) as a, from new -- trailing comma, then from",
        "from new select 'ação' as b, extract(year from date '2026-01-01') is distinct from a",
    ],
)
def test_these_treat_each_row_by_itself(select):
    assert find_row_combination(select, ["new"]) is None
    connection = duckdb.connect()
    connection.execute("create table new as select 1 a, 7 place; create table other as select 1 a")
    carried = carry_columns(select, ["new"], ["place"])
    assert connection.execute(f"select distinct place from ({carried}\n)").fetchall() == [(7,)]


@pytest.mark.parametrize(
    "select",
    [
        "select sum(a) from new",
        "select a.sum() from new",
        "select a from new group by a",
        "select a from new group by all",
        "select 1 from new group by ()",
        "select 1 from new having true",
        "select distinct a from new",
        "select distinct on (a) a from new",
        "select a, row_number() over () from new",
        "select a from new qualify rank() over (order by a) = 1",
        "select a from new limit 3",
        "select a from new limit 10%",
        "select a from new using sample 3",
        "select a from new tablesample 10%",
        "with x as (select * from new) select count(*) from x",
        "with Recent as (select * from new) select a / (select sum(a) from recent) from Recent",
        "with recursive x as (select a from new union all select a + 1 from x) from x",
        "select (select sum(n.a)) from new as n",
        "select a from other where a in (select a from new)",
        "select a from new where exists (from new)",
        "select a from new, range((select count(*) from new))",
        "select a from new join other on other.a = (select max(a) from new)",
        "select * from (select a from new) join (select max(a) as a from new) using (a)",
        "select a from other left join new using (a)",
        "select a from other semi join new using (a)",
        "select a from other asof join new using (a)",
        "select a from new positional join other",
        "select a from new right join other using (a)",
        "select a from new full join other using (a)",
        "select a from new as l join new as r using (a)",
        "select a from new union select a from new",
        "select a from new union all select a from other",
        "select a from other except select a from new",
        "select a from new intersect all select a from new",
        "select a from other",
        "with new as (from other) select a from new",
        "select * from ((select a from new) order by a limit 3)",
        "select a from (other left join new using (a))",
        "select a from (other left join (select * from new) as n using (a))",
        "select a_macro_of_ones_own(a) from new",
        "pivot new on a in (1) using count(*)",
        "pivot new on a using count(*)",
        "summarize new",
        "this is not SQL",
    ],
)
def test_these_do_not(select):
    assert find_row_combination(select, ["new"])


@pytest.mark.parametrize(
    "select",
    [
        "select hash(*columns(*)) from new",
        "select n::text from new as n",
        "select *, 1 from new union all select a, 2 from new",
        "select * from (select *, 1 from new) as t(a, b)",
    ],
)
def test_columns_are_not_carried_where_they_would_change_a_value(select):
    assert find_row_combination(select, ["new"]) is None
    assert carry_columns(select, ["new"], ["place"]) is None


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
    assert [c for c in found if not find_row_combination(f"select {c} from new", ["new"])] == []
