import pytest

from audit_assets.sql.additivity import list_totalled


@pytest.mark.parametrize(
    ("aggregate", "tables"),
    [
        ("count(*)", [""]),
        ("SUM(a) filter (where b) -- money", [""]),
        ("count(a) - coalesce(sum(b), 0)", ["", ""]),
        ("(select count(*) from T where a in (select a from u)) + count(*)", ["t", ""]),
        ("coalesce((select sum(a) from t left join u using (k)), 0)", ["t"]),
        ("(select count(*) from t right join u using (k))", [""]),
    ],
)
def test_sums_and_counts_add_up(aggregate, tables):
    assert list_totalled(aggregate) == tables


@pytest.mark.parametrize(
    "aggregate",
    [
        *("max(a)", "avg(a)", "count(distinct a)", "sum(a) / count(*)", "count(*) + 1", "1"),
        *("sum(a) + sum(b)", "coalesce(sum(a), 1)", "round(sum(a))", "count(*) over ()", "sum(("),
        "(select sum(a) from t) + count(*)",
        "(select count(*) from t group by a)",
        "(select count(*) from t having count(*) > 1)",
        "(select count(*) from t union select 1)",
        "(select count(*) from (select distinct a from t) as s)",
        "(with s as (select a from t limit 1) select count(*) from s)",
        "(select count(*) from t join (select max(a) as a from t) as s using (a))",
        "sum(a) filter (where a > (select avg(a) from t))",
        "count(*) filter (where a in (select row_number() over () from t))",
        "count(*) filter (where a in (select a from t limit 1))",
    ],
)
def test_nothing_else_does(aggregate):
    assert list_totalled(aggregate) is None
