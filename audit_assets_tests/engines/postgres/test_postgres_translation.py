"""Each awkward query gives on PostgreSQL what it gives on DuckDB."""

import pytest

from audit_assets.engines.translation.refusal import UntranslatableError
from audit_assets_tests.engines import awkward

pytestmark = pytest.mark.engines("postgres")

_EDGES = r"""
round(x, null) ; round(x / n, -1) ; round(x, id) ; '-0.05'::decimal(2, 2)::varchar ; n in ('7', 2)
'10:00:00.1234567'::time ; try_cast('-1e400' as double) ; try_cast('1e0001' as integer)
d in (timestamp '2020-01-31 10:00', '2024-02-29 10:00') ; regexp_matches(s, '^[\w-.]+$')
date_diff('day', ts, date '2024-03-01') ; date_diff('week', ts, date '2024-03-03')
date_trunc('hour', ts - interval 1 hour) ; date_diff('hour', ts - interval 1 hour, ts)
"""
SAME = [
    *awkward.COMMON,
    *(f"select {value} from lab.things order by id" for value in awkward.split(_EDGES)),
    "select round(i / 1000, 2), round(i / 100, 1) from range(-3000, 3000) as r (i) order by i",
    "select quantile_disc(i, 0.07), quantile_disc(i, 0.55) from range(100) as r (i)",
]


@pytest.mark.parametrize("select", SAME)
def test_a_common_construct_gives_what_duckdb_gives(engine, duck, select):
    assert not awkward.differences(engine.rows(select), duck.execute(select).fetchall())


def test_staged_rows_keep_their_names_types_and_values_there_and_back(engine, duck):
    select = "select *, sum(n) over () as huge, ts - d as span, ts::timestamp as clock, "
    select += "id / n as ratio, m::float as single from lab.things"
    staged = engine.stage(select)
    described = duck.execute(f"describe {select}").fetchall()
    assert list(engine.describe(staged).items()) == [row[:2] for row in described]
    local = engine.local_stage()
    engine.local.execute(f"create table {local} as from {engine.to_local(f'from {staged}')}")
    found = engine.rows(f"select * from {engine.adopt(local)} order by id")
    assert not awkward.differences(found, duck.execute(f"{select} order by id").fetchall())


@pytest.mark.parametrize("rows", ["select s from lab.things", "select 1 as s where false"])
def test_nulls_empty_text_and_no_rows_survive_an_export(engine, duck, tmp_path, rows):
    engine.export(rows, tmp_path)
    exported = duck.execute(f"from '{tmp_path}/all.parquet' order by s").fetchall()
    assert exported == duck.execute(f"{rows} order by s").fetchall()


def test_a_function_of_the_server_is_called_through_native(engine):
    select = "select cast(native.initcap(s) as varchar) || '!' from lab.things where id = 2"
    assert engine.rows(select) == [("Apple!",)]
    with pytest.raises(UntranslatableError, match="Say what it returns"):
        engine.rows("select native.initcap(s) from lab.things")
