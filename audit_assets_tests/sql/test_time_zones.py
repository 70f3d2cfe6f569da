"""One set of zone rules reads and groups, whatever the system's own are."""

import pickle
import random
import zoneinfo
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import duckdb
import pytest

from audit_assets.engines.frames import to_frame
from audit_assets.engines.zone_rules import require_same_zone_rules
from audit_assets.errors import BrokeError
from audit_assets.project.model.calendars import local_time
from audit_assets.sql.time_zones import load_zone
from audit_assets_tests.sales import declare_model, declare_sales, land_sales


@pytest.fixture
def wrong_system(tmp_path):
    """The system gives Berlin the rules of London."""
    (tmp_path / "Europe").mkdir()
    london = files("tzdata").joinpath("zoneinfo/Europe/London").read_bytes()
    (tmp_path / "Europe/Berlin").write_bytes(london)
    zoneinfo.reset_tzpath([str(tmp_path)])
    zoneinfo.ZoneInfo.clear_cache()
    yield
    zoneinfo.reset_tzpath()
    zoneinfo.ZoneInfo.clear_cache()


@pytest.mark.parametrize(
    "name", ["America/Vancouver", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"]
)
def test_an_instant_has_the_local_time_that_duckdb_gives_it_and_back(name):
    rng = random.Random(name)
    instants = [rng.randrange(-(2**31), 2**32) for _ in range(200)] + [253_402_000_000]
    instants += range(1_317_000_000, 1_334_000_000, 1800)
    select = f"select s, timezone('{name}', to_timestamp(s)) from unnest({instants}) as t (s)"
    for seconds, clock in duckdb.sql(select).fetchall():
        instant = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
        local = instant.astimezone(load_zone(name))
        assert (local.replace(tzinfo=None), local.astimezone(UTC)) == (clock, instant)


def declare_clocks(workspace, zone):
    declare_sales(workspace)
    workspace.edit("audit_project.yml", "name: shop", f"name: shop\ntimezone: {zone}")
    code = "select sale_id, cast(sold_at as timestamp) as clock from {{ source('sales') }}"
    declare_model(workspace, "gold.clocks", code, unique_key="sale_id")


@pytest.mark.contract
def test_a_local_time_comes_out_as_written_on_a_system_with_other_rules(workspace, wrong_system):
    declare_clocks(workspace, "Europe/Berlin")
    # The loader converts in SQL, but in Python near a change of clocks and in far years.
    written = ["2026-01-20 23:30:00", "2026-03-29 01:30:00", "2026-10-25 02:30:00"]
    written += ["2090-07-01 23:30:00"]
    land_sales(workspace, 1, *(f"{n},{clock},north,1.00" for n, clock in enumerate(written)))
    workspace.run().good()
    clocks = workspace.rows("select clock from gold.clocks order by sale_id")
    assert [str(clock) for (clock,) in clocks] == written


@pytest.mark.contract
def test_a_zone_whose_rules_changed_lately_is_read_as_written_or_refused(workspace):
    declare_clocks(workspace, "America/Vancouver")
    land_sales(workspace, 1, "a,2026-12-20 23:30:00,north,1.00")
    outcomes = workspace.run()
    if workspace.target and outcomes.failed:
        assert "different rules for America/Vancouver" in outcomes["bronze.sales"].message
    else:
        assert str(workspace.value("select clock from gold.clocks")) == "2026-12-20 23:30:00"


@pytest.mark.engines("postgres", "trino")
def test_a_server_whose_offsets_differ_for_the_rows_at_hand_is_refused(workspace):
    declare_clocks(workspace, "Europe/Berlin")
    land_sales(workspace, 1, "a,2026-01-20 23:30:00,north,1.00", "b,2026-07-20 23:30:00,north,1.00")
    workspace.run().good()
    with workspace.opened() as run:
        # Lagos has Berlin's winter time all year.
        workspace.edit("audit_project.yml", "Europe/Berlin", "Africa/Lagos")
        columns, winter = run.state("bronze.sales").columns, "(from bronze.sales where _line = 2)"
        require_same_zone_rules(run.engine, workspace.project, winter, columns)
        with pytest.raises(BrokeError, match="2026-07-20 22:30:00, which the server takes for"):
            require_same_zone_rules(run.engine, workspace.project, "bronze.sales", columns)


def test_frames_and_messages_show_duckdbs_local_time(wrong_system):
    connection = duckdb.connect()
    connection.execute("set TimeZone = 'Europe/Berlin'")
    select = "select cast(unnest(['2026-12-20 00:30', '1960-07-01 00:30', null]) as timestamptz) t"
    frame = to_frame(connection, select)
    for copy in (frame, pickle.loads(pickle.dumps(frame))):
        assert copy["t"].dt.day.tolist()[:2] == [20, 1]
        assert str(copy["t"][0]) == "2026-12-20 00:30:00+01:00"
    at = datetime(2026, 12, 19, 23, 30, tzinfo=UTC)
    assert local_time(at, "Europe/Berlin") == "2026-12-20 00:30 UTC+01:00"
