"""Times whose zone, unit or precision the text alone does not settle."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from audit_assets.ingest.values.zones import find_heading_zone
from audit_assets.project.model.rules import Threshold

BRAZIL = "America/Sao_Paulo"
AT = "at timestamp"


def utc(*fields):
    return datetime(*fields, tzinfo=UTC)


def in_both_routes(heading, *values):
    """A CSV, which SQL types, and the same values as JSON, which Python types."""
    return {
        "a.csv": "\n".join([f"id;{heading}", *(f"1;{value}" for value in values)]),
        "b.json": json.dumps([{"id": 1, heading: value} for value in values]),
    }


def int96(values, kind, writer=None):
    table, file = pa.table({"at": pa.array(values, kind)}), io.BytesIO()
    pq.write_table(table, file, use_deprecated_int96_timestamps=True, store_schema=not writer)
    ours = b"parquet-cpp-arrow"
    return file.getvalue().replace(ours, writer.ljust(len(ours))) if writer else file.getvalue()


@pytest.mark.parametrize(
    ("heading", "minutes"),
    [
        *((name, 0) for name in ("Created (UTC)", "date_gmt", "paidAtUtc", "UTCTime", "T utc+0")),
        *((name, -180) for name in ("Hora (GMT-03:00)", "Time UTC-3", "Data BRT")),
        *((name, None) for name in ("outcome", "mgmt_at", "DUTCH", "created")),
        ("Date (PST)", -480),
        *((name, None) for name in ("EST delivery", "Prazo (SLA)", "Data/Hora")),
    ],
)
def test_a_zone_is_found_in_a_heading_only_as_a_word(heading, minutes):
    hint = find_heading_zone(heading)
    assert (hint and hint.minutes) == minutes


def test_a_heading_that_says_utc_comes_before_the_project_s_zone(read):
    files = in_both_routes("At (UTC)", "2026-03-25 01:00:00", "2026-03-25 01:00:00-03:00")
    files["c.csv"] = "at\n2026-03-25 01:00:00\n"
    result = read(files, AT, zone=BRAZIL, aliases={"at": ("At (UTC)",)})
    assert [value.astimezone(UTC).hour for value in result.values] == [1, 4, 1, 4, 4]
    assert [b.conventions.get("at.timezone") for b in result.loaded.batches] == ["UTC", "UTC", None]


@pytest.mark.parametrize(
    ("heading", "zone"),
    [("t UTC", BRAZIL), ("t GMT-3", "UTC"), ("t (PST)", BRAZIL), ("t America/Manaus", BRAZIL)],
)
def test_a_heading_against_the_source_s_zone_is_refused_until_the_column_has_one(
    read, refusal, heading, zone
):
    files = in_both_routes(heading, "2026-03-25 01:00:00")
    settings = {"timezone": zone, "aliases": {"at": (heading,)}}
    message = refusal(files, AT, max_rejected=Threshold(Decimal(9)), **settings)
    assert message.count("Set format.timezone on column at") == 2
    own = {"at": {"timezone": "Asia/Tokyo"}}
    assert read(files, AT, formats=own, **settings).values == [utc(2026, 3, 24, 16)] * 2


@pytest.mark.parametrize("heading", ["t (PST)", "t (US/Pacific)", "t (America/Los_Angeles)"])
def test_a_heading_that_names_the_project_s_zone_is_read_in_it(read, heading):
    files = in_both_routes(heading, "2026-03-25 01:00:00")
    result = read(files, AT, zone="America/Los_Angeles", aliases={"at": (heading,)})
    assert result.values == [utc(2026, 3, 25, 8)] * 2


def test_int96_times_are_in_the_zone_of_their_writer(read, refusal):
    one = [datetime(2026, 3, 25, 1), datetime(9999, 12, 30)]
    files = {
        "a.parquet": int96(one, pa.timestamp("us", "UTC")),
        "b.parquet": int96(one, pa.timestamp("us"), b"parquet-mr"),
        "c.parquet": int96(one, pa.timestamp("us")),
        "d.parquet": int96(one, pa.timestamp("us"), b"impala"),
    }
    hours = [value.astimezone(UTC).hour for value in read(files, AT, zone=BRAZIL).values[::2]]
    assert hours == [1, 1, 4, 4]
    unknown = int96(one, pa.timestamp("us"), b"other")
    assert "Set format.timezone on column at" in refusal(unknown, AT, "a.parquet", zone=BRAZIL)


def test_digits_past_a_microsecond_are_dropped_only_if_the_format_says_so(read, refusal):
    files = in_both_routes("at", "2026-03-25T15:00:00.1234569+00:00", "2026-03-25 15:00:00.1234569")
    nanos = [1774450800_123456900]
    files["c.parquet"] = int96(nanos, pa.timestamp("ns"))
    pq.write_table(pa.table({"at": pa.array(nanos, pa.timestamp("ns", "UTC"))}), f := io.BytesIO())
    files["d.parquet"] = f.getvalue()
    assert refusal(files, AT).count("format.truncate_fractions") == 4
    assert (
        read(files, AT, truncate_fractions=True).values == [utc(2026, 3, 25, 15, 0, 0, 123456)] * 6
    )


@pytest.mark.slow
def test_an_abbreviation_counts_if_the_zone_had_it_at_that_time(read, refusal):
    values = ("Apr 15, 2026 3:48:00 AM PDT", "2026-11-01 01:30 PDT", "Sun Nov 1 01:30:00 PST 2026")
    content, zone = "\n".join(["at;n", *(f"{value};1" for value in values)]), "America/Los_Angeles"
    expected = [utc(2026, 4, 15, 10, 48), utc(2026, 11, 1, 8, 30), utc(2026, 11, 1, 9, 30)]
    assert read(content, AT, timezone=zone).values == expected
    assert "says PDT, which was not then the time in UTC (set format.timezone" in refusal(
        content, AT
    )
    for wrong in ("2026-07-01 10:00 PST", "2026-03-08 02:30 PST"):
        assert "says PST" in refusal(f"at\n{wrong}", AT, timezone=zone)
    manaus = read("at\n2026-03-25 10:00 AMT", AT, zone="America/Manaus")
    assert manaus.values == [utc(2026, 3, 25, 14)]


@pytest.mark.parametrize(
    ("unit", "other", "whole", "fraction"),
    [("s", "ms", 1774450800, "1774450800.25"), ("ms", "s", 1774450800000, "1774450800250")],
)
def test_an_epoch_is_read_only_in_its_declared_unit(read, refusal, unit, other, whole, fraction):
    files = in_both_routes("at", whole, fraction, "20260325", "20260325120000")
    at = utc(2026, 3, 25, 15)
    expected = [at, at.replace(microsecond=250000), at.replace(hour=3), at]
    assert read(files, AT, zone=BRAZIL, epoch=unit).values == expected * 2
    for wrong in (None, other):
        assert refusal(files, AT, epoch=wrong).count(f"set format.epoch to {unit}") == 2


def test_an_epoch_is_a_date_only_at_the_zone_s_midnight(read, refusal):
    content = "day\n1774396800\n"
    assert read(content, "day date", epoch="s").values == [date(2026, 3, 25)]
    assert "format.timezone" in refusal(content, "day date", zone=BRAZIL, epoch="s")
    assert "format.epoch reads only" in refusal("day\n0\n", "day date", epoch="s")
