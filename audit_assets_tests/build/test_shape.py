import duckdb
import pytest

from audit_assets.build.shape import carrying, is_rowwise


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
    carried = carrying(select, "new", ["place"])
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
        "this is not SQL",
    ],
)
def test_these_do_not(select):
    assert not is_rowwise(select, "new")
