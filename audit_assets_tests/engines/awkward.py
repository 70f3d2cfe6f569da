"""Queries whose meaning is easily lost on the way to a server, and rows that bring that out."""

# ruff: noqa: E501

import math
from datetime import timedelta

import duckdb

from audit_assets.engines.changes import Replace

TIMEZONE = "America/Sao_Paulo"

THINGS = r"""
select
    id::integer as id, grp::varchar as grp, s::varchar as s, n::bigint as n,
    m::decimal(12, 2) as m, x::double as x, b::boolean as b, d::date as d,
    at_::timestamptz as ts, digits::varchar as digits, id * 2 as "MixedCase"
from (values
    (1, 'a', 'São João', 7, 1.25, 2.5, true, '2018-11-04', '2018-11-04 03:00:00+00', '12'),
    (2, 'a', 'apple', -7, -1.35, -2.5, false, '2024-02-29', '2024-03-01 01:59:59.999999+00', '2.7'),
    (3, 'B', 'Zebra', 0, 0.00, 0.125, null, '2021-01-03', '2018-02-18 02:30:00+00', ' 1_000 '),
    (4, 'B', 'ÉCOLE ß İΣ', 2, 10.05, 1.005, true, '1969-12-31', '1969-12-31 23:59:59.5+00', 'x1'),
    (5, null, '', 9007199254740993, 9999999999.99, 1e15, false, '2024-12-30', '2024-12-30 12:00:05.7+00', '1e2'),
    (6, null, null, null, null, null, null, null, null, null),
    (7, 'a', chr(160) || ' a,b,c ' || chr(9), 3, 2.50, 0, true, '2020-01-31', '2020-01-31 10:59:00+00', '2024-02-30'),
    (8, 'á', 'a\b%_"''' || chr(10) || 'z', 15, 0.05, 1e-7, false, '2020-03-31', '2020-03-31 00:00:00+00', '2024-2-3'),
    (9, 'B', '\N', -15, -0.05, 123456.789, true, '2023-07-01', '2023-07-01 03:00:00+00', 'yes'),
    (10, '_', '\.', 1, 100.00, 0.1, true, '2023-07-02', '2023-07-02 02:59:59+00', '2024-02-03T10:00:00.1234569-03:00'),
    (11, '_', '12.5 kg', 4, 3.33, 3.5, false, '2023-07-03', '2023-07-03 23:30:00+00', '99999999999999999999')
) as v (id, grp, s, n, m, x, b, d, at_, digits)
"""

VALUES = r"""
n / 2 ; id / n ; m / 3 ; x / n ; 0 / n ; n // 2 ; m // 2 ; n % 4 ; m % 2 ; -n ; - -m ; m * 1.05
m + n ; m * x ; id + 1.5 ; n - -1 ; 2 ** id ; 1e3 + id ; 1_000 + id ; id * (n + 1) ; id - (n - 1)
round(x) ; round(x, 2) ; round(x, -1) ; round(m, 1) ; round(m) ; round(n, -1) ; round(id / 3, 2)
trunc(x) ; trunc(m) ; floor(m) ; ceil(m) ; floor(x) ; floor(id) ; abs(m) ; sign(x) ; sqrt(x)
ln(x) ; log(x) ; log2(id) ; log10(id) ; exp(id) ; pow(x, 2) ; isnan(0 / n) ; isfinite(id / n)
cast(x as bigint) ; cast(m as bigint) ; cast(x as decimal(20, 2)) ; cast(m as decimal(12, 1))
cast(id as decimal) ; cast(b as integer) ; cast(n as boolean) ; cast(b as double)
cast(x as varchar) ; cast(m as varchar) ; cast(b as varchar) ; cast(d as varchar) ; ts::varchar
cast(id / n as varchar) ; cast(m * 2 as varchar) ; cast(coalesce(m, 0) as varchar) ; m::float
cast(epoch(ts) as varchar) ; cast(x * 10 as varchar) ; cast(s as varchar(2)) ; cast(ts as date)
cast(ts as timestamp) ; cast(d as timestamptz) ; cast(d as timestamp) ; cast('2.7' as integer)
try_cast(digits as integer) ; try_cast(digits as bigint) ; try_cast(digits as double)
try_cast(digits as decimal(4, 1)) ; try_cast(digits as date) ; try_cast(digits as timestamptz)
try_cast(digits as timestamp) ; try_cast(digits as boolean) ; try_cast(n as integer)
try_cast(m as decimal(3, 1)) ; try_cast(x as integer) ; try_cast(d as bigint) ; try_cast(ts as date)
cast('2024/1/2' as date) ; ts > '2023-07-02T00:00' ; upper('a') ; strptime('1/2/2024', '%d/%m/%Y')
nullif(n, x) ; nullif(b, 1) ; x / -0e0 ; date(ts) ; id & 6 ; ascii(s) ; try_cast('1,5' as double)
try_cast('02/01/2024' as date) ; try_cast('2024-13-02' as date) ; 2 ^ 3 ^ 2 ; 7 / 2 // 2 ; -id % 3
s < 'b' ; s between 'A' and 'a' ; 'a' < 'B' ; grp > 'Z' ; n = '7' ; b = 1 ; d > '2021-01-03'
ts >= '2023-07-02' ; ts < d ; m = x ; n in (7, 2.0, null) ; n not in (7, 0) ; s in ('apple', '')
s is distinct from 'apple' ; b is not true ; not b is null ; not b or n > 0 ; (n > 0) = b
lower(s) ; upper(s) ; lower(s) < 'f' ; trim(s) ; ltrim(s) ; rtrim(s, 'ae') ; length(s) ; strlen(s)
substring(s, 2, 3) ; substring(s, 0, 2) ; substring(s, -2) ; substring(s, 3, -2) ; substr(s, id)
substring(s, -20, 18) ; left(s, 2) ; left(s, -1) ; right(s, id) ; lpad(s, 4, '*') ; rpad(s, 9, 'xy')
s || n ; s || m || b ; concat(s, x, d, null) ; concat_ws('-', s, n, b) ; replace(s, 'a', '\')
split_part(s, ',', 2) ; split_part(s, ',', -1) ; split_part(s, ',', 0) ; strpos(s, 'o')
position('a' in s) ; contains(s, 'a') ; starts_with(s, 'a') ; ends_with(s, 'e') ; md5(s)
repeat(grp, 2) ; translate(s, 'ão', 'a') ; strip_accents(s) ; chr(64 + id)
s like 'a%' ; s like 'a\b%' ; s not like '_ebra' ; s ilike 'são%' ; s ilike '%école%'
s like '%!%%' escape '!' ; s not like '%!%%' escape '!' ; s not ilike 'Z%'
regexp_matches(s, '^\w+$') ; regexp_matches(s, '%.+z') ; regexp_matches(s, 'ZEB', 'i')
regexp_matches(s, '\bkg') ; regexp_full_match(s, 'a|apple') ; s similar to 'a.*' ; s ~ 'pp'
s !~ 'pp' ; regexp_extract(s, '[\d.]+') ; regexp_extract(s, '(\d+)\.(\d)', 2)
regexp_replace(s, 'p', '_') ; regexp_replace(s, '\W', '', 'g') ; regexp_replace(s, '(a)(p)', '\2\1')
'{"k": "é", "n": 1}' ->> 'k' ; json_extract_string('{"a": {"b": 2}}', '$.a.b')
try_cast('١٢' as integer) ; try_cast('0x1p3' as double) ; try_cast('2024-01-02T' as date)
regexp_matches(s, 'ZEB', 'ic') ; regexp_matches(s, 'ss', 'i') ; regexp_extract(s, '(?i)é[a-d]\w+')
regexp_matches('ſ', '(?i)s') ; regexp_replace(s, '[^a-p]', '', 'gi') ; strip_accents('がёक़')
'{"a": 1, "a": 2}' ->> 'a' ; '{"a": [1]}' ->> '$.a.b' ; lag(n, -1) over (order by id)
coalesce(n, m, x) ; coalesce(d, ts) ; coalesce(d, '2000-01-01') ; ifnull(s, 'none') ; nullif(n, 0)
greatest(n, m) ; least(s, 'a') ; greatest(d, null) ; if(b, m, 0) ; case when n then 'y' end
case grp when 'a' then 1 when 'B' then 2.5 end ; case when b then d else ts end ; null
d + 1 ; d + id ; d - 1 ; d - date '2020-01-01' ; d + interval 1 month ; d - interval (id) day
ts + interval 1 day ; ts - interval '90 minutes' ; ts + id * interval 1 hour ; d + to_days(id)
ts - timestamptz '2018-11-03 10:00:00' ; epoch(ts - timestamptz '2018-11-03 10:00:00')
cast(ts - timestamptz '2018-11-05 10:00:00' as varchar) ; date_add(d, interval 2 week)
epoch(interval 14 month) ; interval '1 year 2 days' + d ; ts - d > interval 1 hour
date_diff('day', d, ts) ; date_diff('day', date '2020-01-01', d) ; date_diff('month', d, ts)
date_diff('week', date '2020-01-01', d) ; date_diff('year', date '2020-12-31', d)
date_diff('quarter', date '2020-03-31', d) ; date_diff('hour', timestamptz '2018-11-03 10:59:00', ts)
date_diff('minute', timestamp '2020-01-31 07:58:59', ts::timestamp) ; datediff('second', d, ts)
date_diff('week', timestamptz '2020-01-01 12:00:00', ts) ; date_sub('hour', d::timestamptz, ts)
date_trunc('month', d) ; date_trunc('week', d) ; date_trunc('day', ts) ; date_trunc('hour', ts)
year(ts) ; month(d) ; day(ts) ; hour(ts) ; minute(ts) ; second(ts) ; quarter(d) ; week(d)
dayofweek(d) ; isodow(d) ; dayofyear(ts) ; extract(dow from ts) ; extract(second from ts)
extract(epoch from ts) ; date_part('year', d) ; date_part('isoyear', d) ; epoch(d) ; epoch_ms(ts)
dayname(d) ; monthname(ts) ; last_day(d) ; make_date(2024, id, 28) ; to_timestamp(id * 1e8)
strftime(ts, '%Y-%m-%d %H:%M:%S.%f') ; strftime(d, 'Day %-d of %B, %y') ; epoch_ms(id * 1001)
strptime('0' || (id % 9 + 1) || '/02/2024', '%d/%m/%Y') ; ts at time zone 'Asia/Tokyo'
ts::timestamp at time zone 'UTC' ; mixedcase + "MIXEDCASE" ; current_date > d ; now() > ts
sum(m) over (order by id rows between 1 preceding and current row) ; avg(n) over (partition by grp)
rank() over (order by s) ; row_number() over (order by m desc, id) ; lag(m, 1, 0) over (order by id)
lead(s) over (order by id) ; first_value(s) over (order by d desc) ; ntile(3) over (order by id)
count(*) filter (where b) over (order by id) ; max(b) over (partition by grp)
(select max(o.m) from lab.things as o where o.grp = things.grp) ; id in (select n from lab.things)
exists (select 1 from lab.things as o where o.n = things.id) ; id > all (select 3 union select 4)
"""

AGGREGATES = """
count(*) ; count() ; count(distinct s) ; count_if(b) ; sum(n) ; sum(id) ; sum(m) ; sum(x) ; sum(b)
sum(distinct id % 2) ; avg(m) ; avg(id) ; avg(m) filter (where b) ; min(s) ; max(s) ; max(b)
min(ts) ; bool_and(b) ; bool_or(b) ; sum(id) / count(*) ; round(sum(m) / sum(id), 2)
arg_max(s, d) ; arg_min(m, ts) ; max_by(id, x) ; first(s order by id) ; last(s order by id)
any_value(grp) ; string_agg(s, '|' order by s) ; string_agg(distinct grp, ',' order by grp)
median(id) ; median(m) ; median(x) ; quantile_cont(id, 0.25) ; quantile_disc(id, 0.25)
percentile_cont(0.5) within group (order by id) ; count(*) filter (where n)
stddev(id) ; var_pop(m) ; cast(sum(m) as varchar) ; cast(avg(id) as varchar) ; sum(id) // 2
"""

QUERIES = """
select * from lab.things order by id
select s from lab.things order by s
select s from lab.things order by s desc
select upper(s) as u from lab.things order by u, id
select case when b then 'a' else 'B' end as k from lab.things order by k
select k from (select 'a' as k union all select 'B') order by k
select grp, n from lab.things order by all
select id from lab.things order by n desc nulls first limit 3 offset 1
select id * 2 as twice from lab.things order by -twice
select -id as id from lab.things order by id
select id + 1 as a, a * 2 as c from lab.things where a > 3 order by 1
select id + 100 as n from lab.things where n > 3 order by 1
select * exclude (s, x) replace (n + 1 as n) from lab.things order by id
select * from lab.things qualify row_number() over (partition by grp order by id desc) = 1 order by id
select id, rank() over (order by m) as r from lab.things qualify r <= 4 order by x desc limit 2
select distinct grp from lab.things qualify count(*) over (partition by grp) > 1 order by grp
select grp, sum(m) as t from lab.things group by grp qualify rank() over (order by t) < 3 order by 1
select distinct on (grp) grp, id from lab.things order by m desc, id
select grp, year(d) as y, count(*), sum(m) + 1 from lab.things group by all order by all
select lower(grp) as g, count(*) as c from lab.things group by g having c > 1 order by g
select 'k' as k, n % 2, count(*) from lab.things group by 1, 2 order by 2
select grp, b, count(*) from lab.things group by rollup (grp, b) order by 1, 2, 3
select id, sum(m) over w from lab.things window w as (partition by grp order by id) order by id
from lab.things select id where b order by id
select a.id from lab.things a semi join lab.things o on a.id = o.n order by 1
select a.id from lab.things a anti join lab.things o on a.id = o.n order by 1
select * from (select id, s from lab.things) a full join (select n as id, m from lab.things) o using (id) order by all
select * from (select s, id from lab.things) a natural join (select id, m from lab.things) o order by id
select a.id, o.top from lab.things a, lateral (select max(id) as top from lab.things where id < a.id) o order by 1
select id from lab.things where (grp, b) in (select grp, b from lab.things where id = 1) order by 1
select id from lab.things where (grp, b) in (select grp, b from lab.things where id > 4) order by 1
select id from lab.things where 0 / n in (select 0 / n from lab.things) order by 1
select id from lab.things where id not in (select n from lab.things) order by 1
select n from lab.things union all select m from lab.things order by 1
select null as v union all select null union all select 1.5 order by 1
select d from lab.things union select ts from lab.things order by 1
select id::varchar as v from lab.things union all select n from lab.things order by 1
select id from lab.things except select n from lab.things order by 1
select 1 as v union select 2 intersect select 2 order by 1
(select id from lab.things order by id limit 2) union all (select 9) order by 1
with t (a, c) as (select id, s from lab.things) select a, c from t order by a
with things as (select id + 1 as id from lab.things) select * from things order by id
with recursive r (i) as (select 1 union all select i + 1 from r where i < 4) select sum(i) from r
select * from (values (1, 'a'), (2.5, null)) as v (k, w) order by k
select * from range(3) order by 1
select i / 2 from range(1, 10, 4) as r (i) order by 1
select * from generate_series(date '2024-01-30', date '2024-02-02', interval 1 day) as g (day) order by 1
select unnest(['a', 'B']) as k order by k
select count(*), sum(m), avg(m), max(s), count_if(b) from lab.things where false
select id from lab.things union all select n from lab.things order by all limit 3
select grp, grouping(grp), count(*) from lab.things group by cube (grp) order by 1, 2
select distinct upper(grp) from lab.things order by upper(grp)
select id % 2 as n, sum(n) from lab.things group by 1 having sum(n) > 0 order by sum(n)
from (((select 1 as v))) union all from ((select 2)) order by 1
select id::varchar, 'id' from lab.things order by id limit 3
select * replace (-id as id) from lab.things order by id limit 2
(select id from lab.things order by id desc limit 2) union all select 'x' order by 1
select n from lab.things except select n - 1 from lab.things union all select 1e0 order by 1
select 1 as v union all select 2.5 union all select 'x' order by 1
select id, id from lab.things order by 1
select a.id, o.id from lab.things a join lab.things o on a.id = 12 - o.id order by all
select distinct on (grp) -id as k, id as k from lab.things order by 1
select distinct on (k) 2 as k, id from lab.things order by k, id desc
select distinct on (grp) id as k, -id as k from lab.things order by all
select (select max(id) from lab.things), count(*) from lab.things where false group by all
select grp, mean(id) from lab.things group by all order by 1
select id, sum(id) over w from lab.things window v as (partition by grp), w as (v order by id) order by 1
select count(*), sum(i), max(i) from range(5, 60007, 3) as r (i)
select * from (select count(*), max(id) + 1 from lab.things)
select "Id" from (select id as "ID" from LAB.Things) order by 1
select aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa2 from (select 1 as aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa1, 2 as aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa2)
select '100%' as "a%s", '$1 {0} :x' as "b""c" -- a comment; with a semicolon
"""

EXOTIC = r"""
select list(id order by id) from lab.things
select {'a': id} from lab.things
select s[1:2] from lab.things
select hash(s) from lab.things
select typeof(n) from lab.things
select x % 2 from lab.things
select mode(grp) from lab.things where b
select string_agg(s, ',') from lab.things where id = 1
select regexp_extract(s, 'a|ap') from lab.things
select regexp_matches(s, '\pL') from lab.things
select regexp_replace(s, 'p*', '-', 'g') from lab.things
select ts at time zone 'EST' from lab.things
select strftime(d, '%U') from lab.things
select s collate nocase = 'APPLE' from lab.things
select last_value(n ignore nulls) over (order by id) from lab.things
select median(id) over (partition by grp) from lab.things
select a.id, o.id from lab.things a asof join lab.things o on a.d > o.d
select id from lab.things union all by name select n from lab.things
select count(*) from (select * from lab.things using sample 3 rows)
select id from lab.things order by id limit 20%
select max(columns('^[nm]$')) from lab.things
select * from lab.things a join lab.things o on a.id = o.id
select * from (select grp, b from lab.things) pivot (count(*) for grp in ('a', 'B'))
select * from (select id, n, id as i from lab.things) unpivot (v for k in (n, i))
select count(distinct (grp, b)) from lab.things
select (n, s) = (n, s), (n, id) < (3, 5) from lab.things
select count(distinct grp) over () from lab.things
select sum(id) over (order by id rows between 1 preceding and 1 following exclude current row) from lab.things
select row_number(order by n, id) over () from lab.things
select id from lab.things where n
select s.upper() from lab.things
select interval 1 month / 7, interval 1 day * 1.5
select date_diff('millisecond', d, ts), extract(century from d) from lab.things
select id::tinyint from lab.things
select * like 'd%' from lab.things
select * rename (s as t) from lab.things
select distinct grp from lab.things order by id
select count(*) from lab.things a full join lab.things o on a.id < o.n
select first_value(id order by m) over () from lab.things
select #1 from lab.things
select e'a\nb', $$it's$$
select id from lab.things order by id fetch first 2 rows only
select s from lab.things order by s collate nocase
select nullif(n, 7.4), b in (select 1) from lab.things
select (select id from lab.things where id > 20), things from lab.things
select id in ('1.4', 2.5) from lab.things
select n is true from lab.things
select any_value(n) over (order by id desc) from lab.things
select arg_max_null(n, id) from lab.things group by grp
select string_agg(s, null order by id) from lab.things
select id from lab.things where m::float = any (select m from lab.things)
select id from lab.things where (id, m::float) in (select id, m from lab.things)
select regexp_replace(s, '\b[a-z]*', '-', 'g') from lab.things
select regexp_matches(s, '[[.a.]]') from lab.things
select arg_max(id, b order by id) from lab.things
select id from lab.things where (grp, b) in (('a', true), (null, false))
select id, (grp, b) in (select grp, b from lab.things where id > 4) from lab.things
select upper(grp), count(*) from lab.things group by rollup (upper(grp))
select id from lab.things order by id limit 1 + 1
select quantile_disc(id, -0.25) from lab.things
select sum(id) over (order by id rows id preceding) from lab.things
"""


def split(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(" ; ")]


COMMON = [
    *(f"select {value} from lab.things order by id" for value in split(VALUES)),
    *(f"select {value} from lab.things group by grp order by grp" for value in split(AGGREGATES)),
    *QUERIES.strip().splitlines(),
]
"""Each gives its rows in a definite order."""
RARE = EXOTIC.strip().splitlines()
"""Their rows come in any order."""


def reference():
    """A DuckDB that has lab.things."""
    connection = duckdb.connect()
    connection.execute(f"set TimeZone = '{TIMEZONE}'; create schema lab")
    connection.execute(f"create table lab.things as {THINGS}")
    return connection


def load(engine):
    """Publish lab.things on an engine whose project is in TIMEZONE."""
    local = engine.local_stage(becomes="lab.things")
    engine.local.execute(f"create table {local} as {THINGS}")
    engine.publish([Replace("lab.things", engine.adopt(local))], [])


def differences(ours, theirs):
    """The pairs of rows that differ, in value or in type. Doubles may differ in their last bits."""

    def same(left, right):
        if isinstance(left, float) and isinstance(right, float):
            both_nan = math.isnan(left) and math.isnan(right)
            return both_nan or math.isclose(left, right, rel_tol=1e-14)
        if isinstance(left, timedelta) or getattr(left, "tzinfo", None):
            return str(left) == str(right)
        return repr(left) == repr(right)

    if len(ours) != len(theirs):
        return [(ours, theirs)]
    pairs = zip(ours, theirs, strict=True)
    return [(a, b) for a, b in pairs if len(a) != len(b) or not all(map(same, a, b))]
