"""SQL on which Trino, left to itself, differs from DuckDB or fails."""

# The instants lie around the night of 2018-02-17, which had 23:00 twice, and that of 2017-10-15,
# which had no midnight.
ROWS = """
select
    cast(id as integer) as id, cast(n as integer) as n, cast(m as decimal(12, 2)) as m,
    cast(x as double) as x, s, cast(d as date) as d, cast(t as timestamp) as t,
    cast(z as timestamptz) as z, g, b, w
from (values
    (1, 7, 10.01, '2.5', 'São Paulo', '2017-10-15', '2018-02-17 23:30:00.000001',
        '2018-02-18 01:30:00.123456+00', 'a', true, '2.5'),
    (2, -7, 10.02, '-0.125', e'\\t a,b,,c\u00a0 ', '2020-01-31', '2017-10-15 00:30:00',
        '2018-02-18 02:30:00+00', 'a', false, ' 12 '),
    (3, 2, -0.05, 'NaN', 'straße_1%', '2020-02-29', '2020-12-31 23:59:59.999999',
        '2017-10-14 15:00:00+00', 'a', null, '2020/1/2'),
    (4, 0, 3.35, '1e20', '', '2021-01-03', '2021-01-01 00:00:10',
        '2021-01-01 02:59:59.999999+00', 'b', true, '2020-01-02T03:04:05.5-03'),
    (5, null, null, null, null, null, null, null, 'c', null, null),
    (6, 3, 0.04, '0.00001', e'12\\n', '1969-12-31', '1969-12-31 23:59:59.5',
        '2020-06-30 12:00:00+00', 'b', false, 'yes'),
    (7, 1, 2.50, '1.005', 'aXbXc', '2020-02-03', '2020-02-03 10:00:00',
        '2020-02-03 10:00:00+00', 'b', true, '1_000')
) as v (id, n, m, x, s, d, t, z, g, b, w)
"""

VALUES = r"""
n / 2; m / 3; n / 0; n // 2; m // 2; n % 2; m * m; m + n; -n; abs(m); sign(m); 1e3; 0.10
cast(n as hugeint) // 2; round(m, 1); round(m); round(x, 2); round(x); round(n, -1)
round(m / 3, 2); floor(m); ceil(x); trunc(m); trunc(x); cast(m as integer); power(n, 2)
try_cast(x as integer); try_cast(x as decimal(9, 2)); ln(abs(m)); log(abs(m)); sqrt(m)
isnan(x); isfinite(x); cast(n as smallint); cast(b as integer); cast(n as boolean)
123456789012345678901234567890; atan2(n, m); cast(m as float)
x > 1; x <= 1; x = x; x <> x; x between 0 and 3; greatest(x, 1); least(x, 1)
greatest(n, null, m); least(z, t); nullif(n, 7); coalesce(m, n, 0); b is true
b is not false; n is distinct from 7; d = '2020-01-31'; z < '2018-02-17 23:45:00'
d in ('2020-01-31', '2020-02-29'); n in (7, null); z > d; n = '7'; if(b, n, m)
case g when 'a' then 1 when 'b' then 2.5 end; case when b then d else z end; s < 'a'
cast(x as varchar); cast(m as varchar); cast(t as varchar); cast(z as varchar)
cast(d as varchar); cast(b as varchar); cast(epoch(z) as varchar); cast(z as date)
cast(z as timestamp); cast(t as timestamptz); cast(d as timestamptz); cast(t as date)
cast(t as time); try_cast(w as integer); try_cast(w as double); try_cast(w as boolean)
try_cast(w as decimal(9, 2)); try_cast(w as date); try_cast(w as timestamp)
try_cast(w as timestamptz); timestamp '2020-01-01 00:00:00.000001'
timestamptz '2020-01-01 00:00:00.000001+02:00'; try_cast('0x10' as integer); null
d + 1; d - n; d - date '2020-01-01'; d + interval 1 month; z + interval 1 day
z - interval 3 hour; t + interval '1 month 2 days 3 hours'; d + n * interval 1 day
d + interval (n) day; date_add(d, interval 1 year); date_diff('day', t, z)
date_diff('month', d, z); date_diff('hour', z, t); date_diff('week', d, date '2020-02-10')
date_diff('year', d, t); date_trunc('month', d); date_trunc('day', z); date_trunc('week', t)
date_trunc('hour', z); year(z); hour(z); extract(dow from d); isodow(d); week(d)
date_part('doy', z); extract(second from t); dayname(z); last_day(d); epoch(z); epoch(d)
epoch(t); extract(epoch from z); z at time zone 'Asia/Tokyo'; t at time zone 'Europe/Paris'
timezone('UTC', z); strftime(z, '%d/%m/%Y %H:%M:%S'); strptime('03/02/2020', '%d/%m/%Y')
make_date(2020, id, abs(n) + 1); to_timestamp(n + 0.5); current_date > d; now() > z
s || n; concat(s, m, null); concat_ws('-', s, n); trim(s); ltrim(s, 'aS'); upper(s)
lower(s); length(s); substring(s, 2, 3); substring(s, n); substring(s, 0, n); left(s, n)
right(s, n); right(s, 1); s like '%\_%'; s ilike 'sÃo%'; s not like 'a%'
s like '%!%' escape '!'; contains(s, 'a'); starts_with(s, 'a'); ends_with(s, 'c')
strpos(s, 'a'); replace(s, '', 'x'); replace(s, 'a', ''); split_part(s, ',', n)
lpad(s, 4, '0'); repeat(s, n); md5(s); sha256(s); strip_accents(s); translate(s, 'ab', 'x')
regexp_replace(s, 'X', '$'); regexp_replace(s, '(\w)x', '\1\1', 'gi')
regexp_replace(s, '\D', '', 'g'); regexp_extract(s, '\d+'); regexp_extract(s, '(a)(X)', 2)
regexp_matches(s, '^\d+$'); regexp_matches(s, '\bo\b'); regexp_full_match(s, '[\w ]+')
string_split(s, ',')[2]; [n, m]; '{"a b": "1", "c": null}' ->> 'a b'
json_extract_string('{"a": [1, {"b": 2}]}', '$.a[1]')
rank() over (order by n); row_number() over (order by n desc); sum(m) over (order by id)
avg(m) over (partition by g); lag(m, 1, 0) over (order by id); ntile(2) over (order by id)
last_value(b ignore nulls) over (order by id); max(x) over (partition by g)
count(*) over (order by id rows between 1 preceding and current row)
x in (2.5, 'nan'::double); x not in (2.5, null); sign(x); cast(-0e0 * id as varchar)
try_cast('2020-02-30' as date); try_cast(id || '/02/20' as date); '{"a": 10.50}' ->> 'a'
try_cast('2020-02-03 24:00:0' || (id % 2) as timestamp); cast('2020-02-03 24:00:00' as date)
cast('2020-02-03 24:00:00' as timestamptz); cast('2020-02-03T24:00:00-05' as timestamptz)
date_trunc('minute', z); date_diff('minute', z, z + interval 70 minute); '{"a": "1.50"}' ->> 'a'
regexp_replace(s, '(?i)x', '', 'g'); regexp_replace(s, '[\D]', '', 'g'); arg_max(id, x) over ()
'{"a": 1e2}' ->> 'a'; '{"a": 0.00001}' ->> 'a'; '{"a": 0.1234567890123456789}' ->> 'a'
avg(m) filter (where b) over (order by id); max(x) filter (where n > 2) over ()
"""

AGGREGATES = r"""
avg(m); avg(n); sum(n); sum(m); sum(m) / count(*); count(distinct b); count_if(b); max(x)
min(x); max(z); median(n); median(m); quantile_cont(m, 0.9); quantile_disc(n, 0.5)
arg_max(id, x); arg_min(id, x)
arg_max(b, id); arg_min(s, t); string_agg(s, '|' order by id desc); list(n order by id)
first(b order by id desc); any_value(g); bool_and(b); stddev(m); var_pop(n)
avg(m) filter (where b); count(*) filter (where n > 0); sum(distinct n)
"""

QUERIES = [
    "select round(i / 1000, 2), round(-i / 100, 1), round(i / 2, -1) from range(2000) r (i)",
    "select count(*) filter (where b), count(b), bool_and(b), count(distinct b) from cases.t",
    "select g, sum(m) filter (where n > 0), count(n > 0), min(n > 0) from cases.t group by g",
    "select b, count(*) filter (where b), count(*) from cases.t group by b",
    "select median(n), bool_and(n is not null), count(n is not null) from cases.t",
    "select * from cases.t qualify row_number() over (partition by g order by t desc) = 1",
    "select distinct on (g) g, id from cases.t order by g, t desc",
    "select cast(z as date) as day, cast(x as varchar), greatest(n, m), count(*) "
    "from cases.t group by all",
    "select id from cases.t where (g, n) in (select g, n from cases.t where b)",
    "select id from cases.t where n not in (select n from cases.t where b)",
    "select id from cases.t where n > all (select n from cases.t where g = 'b')",
    "select id, d from cases.t union all select m, z from cases.t",
    "select a.id from cases.t as a anti join cases.t as b on a.id = b.n",
    "with c (k) as (select g from cases.t) select k, count(*) from c group by rollup (k)",
    "select id, (select max(m) from cases.t as o where o.g = a.g) from cases.t as a",
    "select * from range(date '2020-01-01', date '2020-01-15', interval 1 week)",
    "select * from range(3), (select unnest(string_split(s, ',')) as part from cases.t)",
]

REFUSED_THOUGH_COMMON = (
    "ts - timestamptz",
    "ts - d",
    "epoch(interval",
    "epoch_ms(",
    "date_sub(",
    "%S.%f",
    "try_cast(d as bigint)",
    "with recursive",
    "select unnest(",
)
"""Marks of the shared cases that Trino has no equal for."""
