from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit_assets.project.model.tables import Kpi
from audit_assets.release.kpis import Figure, Series
from audit_assets.report.charts import plot_kpi
from audit_assets.report.language import load_language

START = date(2026, 3, 1)
ENGLISH = load_language("en")


def chart(values, format="number", open_from=date.max):
    points = tuple((START + timedelta(n), Figure(value)) for n, value in enumerate(values))
    series = Series("day", START, points[-1][0], points)
    return plot_kpi(Kpi("x", "t", "x", format), series, ENGLISH, open_from)


def test_the_day_of_the_last_load_is_still_filling_and_its_stretch_is_drawn_apart():
    drawn = chart([0.1, 0.2, 0.3], "percent", START + timedelta(2))
    assert [mark.name for mark in drawn.marks[1:]] == ["2026-03-02", "2026-03-03 (still filling)"]
    assert (drawn.line, drawn.provisional) == ("M16.67 100.0L50.0 50.0", "M50.0 50.0L83.33 0.0")


def test_bars_start_at_zero_and_go_down_for_a_loss():
    drawn = chart([30, -10])
    assert [tick.label for tick in drawn.y_ticks] == ["-10", "0", "10", "20", "30"]
    assert (drawn.zero, [mark.y for mark in drawn.marks]) == (75, [0, 100])


def test_a_line_is_broken_where_there_is_no_value():
    drawn = chart([0.1, 0.2, None, 0.3], "percent")
    assert drawn.line.count("M") == 2
    assert [mark.kind for mark in drawn.marks] == ["", "", "alone"]
    assert chart([None]) is None


def test_a_rate_far_from_the_others_is_named_instead_of_flattening_them():
    drawn = chart([0.01, 0.02] * 8 + [1.0], "percent")
    assert drawn.y_ticks[-1].label == "2%"
    assert "2026-03-17: 100.0%" in drawn.note


@pytest.mark.parametrize(("format", "whole"), [("number", ""), ("percent", "alone")])
def test_a_month_that_is_not_whole_is_marked_and_a_missing_one_keeps_its_place(format, whole):
    months = (date(2025, 11, 1), date(2025, 12, 1), date(2026, 2, 1))
    points = tuple((month, Figure(1)) for month in months)
    for last, kind in ((date(2026, 2, 28), whole), (date(2026, 2, 27), "partial")):
        series = Series("month", date(2025, 11, 9), last, points)
        drawn = plot_kpi(Kpi("x", "t", "x", format), series, ENGLISH, START)
        marks = [(mark.x, mark.kind) for mark in drawn.marks]
        assert marks == [(12.5, "partial"), (37.5, ""), (87.5, kind)]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.lists(st.floats(-1e15, 1e15, width=64), min_size=1, max_size=20),
    st.sampled_from(["number", "money", "percent"]),
)
def test_any_values_fit_a_readable_scale(values, format):
    drawn = chart(values, format)
    assert all(0 <= mark.x <= 100 and 0 <= mark.y <= 100 for mark in drawn.marks)
    labels = [tick.label for tick in drawn.y_ticks]
    assert 2 <= len(set(labels)) == len(labels) <= 7
