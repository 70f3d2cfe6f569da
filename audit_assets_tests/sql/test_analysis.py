import pytest

from audit_assets.sql.analysis import analyze
from audit_assets.sql.key_locality import find_key_crossing

OWN = '"gold"."facts"'


@pytest.mark.parametrize(
    ("select", "named"),
    [
        (f"from {OWN}, 'rate.csv'", "rate.csv"),
        (f'from {OWN}, "rate.csv"', "rate.csv"),
        (f"from {OWN}, raw.fx", "raw.fx"),
        (f'from {OWN} join "raw"."fx" on true', "raw.fx"),
        (f"from {OWN} join /* the rates */ RAW . FX on true", "raw.fx"),
        (f"select (select max(rate) from fx) from {OWN}", "fx"),
        (f"with a as (from fx), fx as (from {OWN}) from a", "fx"),
        (f"with fx as (from fx) from {OWN}, fx", "fx"),
        (f"from (with fx as (select 1) from fx), {OWN}, fx", "fx"),
        ("with ação as (select 1) from AÇÃO", "aÇÃo"),
        ("from other_database.gold.facts", "other_database.gold.facts"),
        ("from sniff_csv('a')", "sniff_csv()"),
        ("from query_table('raw.fx')", "query_table()"),
        (f"pivot {OWN} on a using sum(b)", "PIVOT"),
    ],
)
def test_a_read_outside_the_project_is_found_however_it_is_spelled(select, named):
    assert named in analyze(select).find_outside_read(["gold.facts"])


@pytest.mark.parametrize(
    "expression",
    [
        *("now()", "NOW /**/ ()", "current_date", "localtimestamp", "today()", "random()"),
        *("uuidv7()", "age(a)", "a.age()", "ago(interval 1 day)", "pg_postmaster_start_time()"),
        *("getvariable('x')", "current_setting('threads')", "nextval('s')", "own_macro(a)"),
        *("[x + random() for x in l]", "sum(a) filter (where a > current_date) over ()"),
        *("(select 1 from range(9) using sample 1)", "(from range(day(today())))", "?"),
    ],
)
def test_these_can_change_while_no_table_does(expression):
    assert analyze(f"select {expression} from {OWN}").find_volatility()


@pytest.mark.parametrize(
    "select",
    [
        f"select 1 -- age (years), from raw.fx\nfrom {OWN}",
        f"select 'now()', $$ from 'a.csv' $$, age, 1 as \"random()\" from {OWN};",
        f"select age(a, b), extract(year from f.a), a is distinct from f.b from {OWN} as f",
        f"select date_trunc('day', a) + interval 1 day, if(a, 1, error('no')) from {OWN}",
        f"select unnest(l), list_sum(l), nullif(a, 0), a::decimal(9, 2), l[1:2] from {OWN}",
        f"with Fx as (values (1)) from fX, {OWN}, generate_series(1, 3), unnest([1])",
        "with recursive r as (select 1 as n union all select n + 1 from r where n < 3) from r",
        f"pivot {OWN} on a in (1, 2) using sum(b)",
    ],
)
def test_these_give_the_same_rows_on_the_same_tables(select):
    analysis = analyze(select)
    assert (analysis.find_outside_read(["gold.facts"]), analysis.find_volatility()) == (None, None)


@pytest.mark.parametrize(
    ("select", "is_only_a_stamp"),
    [
        ("select a, now() as seen from t", True),
        ("with s as (select current_timestamp::timestamp as seen from t) select seen from s", True),
        ("select now() as seen from t where a > seen", False),
        ("select b - a from (select now() as seen, a from t) as s(b, a)", False),
        ("select a from t where a > (select now() as seen)", False),
        ("select now() - a as waited from t", False),
        ("select current_date as seen from t", False),
    ],
)
def test_a_time_stamp_is_a_column_that_nothing_is_computed_from(select, is_only_a_stamp):
    assert (analyze(select).find_volatility(allow_time_stamps=True) is None) is is_only_a_stamp


@pytest.mark.parametrize(
    ("select", "crossing"),
    [
        ("select day, sum(a) from t where __key__(day) group by day", None),
        ("select t.ts::date, sum(a) from t where __key__(ts::date) group by 1", None),
        ("select ts::date as day, b, sum(a) from t group by all", None),
        ("select ts::date as day, sum(a) from t group by ts::date", None),
        ("select day, rank() over w from t window w as (partition by b, day order by a)", None),
        ("select day, (select sum(a) from t as u where u.day = t.day) from t", None),
        ("select day, a / (select sum(a) from fixed) from t", None),
        ("select day, sum(a) / sum(sum(a)) over () from t group by day", "the window of sum()"),
        ("select day, lag(a) over (partition by b order by day) from t", "the window of lag()"),
        ("select day, a / (select sum(a) from t) from t", "an aggregate with no GROUP BY"),
        ("with X as (from t) select max(day) as day from x group by b", "a GROUP BY"),
        ("select day, sum(a) from t group by rollup (day)", "a GROUP BY"),
        ("select distinct on (b) day from t", "DISTINCT ON"),
        ("select day from t order by a limit 3", "LIMIT"),
    ],
)
def test_rows_may_be_combined_only_within_a_key(select, crossing):
    assert find_key_crossing(select, ["day"], ["t"]) == crossing
