"""A merge warns of rows that only their place in a file kept from being published."""

import random

import pytest

from audit_assets.outcomes import Verdict
from audit_assets.pipeline.models import ties
from audit_assets_tests.sales import declare_latest_sales, declare_sales, land_sales, sale

TABLE, RULE = "silver.latest_sales", "latest_by_is_decisive"


@pytest.fixture
def shop(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    return workspace


def tied(workspace, **flags):
    """The day, line and key of each row that a run warns of."""
    result = workspace.run(**flags).good().result(TABLE, RULE)
    assert result.verdict is (Verdict.WARNED if result.failures else Verdict.PASSED)
    if not result.failures:
        return []
    rows = workspace.rows(f"select _file, _line, sale_id from {result.stored_in}")
    assert len(rows) == result.failures
    return sorted((int(file[-6:-4]), line, key) for file, line, key in rows)


@pytest.mark.contract
def test_the_warning_stands_until_a_later_row_decides_the_key(shop):
    land_sales(shop, 1, sale("a", total="100"), sale("b"), sale("a", total="10"))
    assert tied(shop) == [(1, 2, "a"), (1, 4, "a")]
    assert shop.value(f"select total from {TABLE} where sale_id = 'a'") == 10
    land_sales(shop, 2, sale("b", 2), sale("b", 2, store=""))
    both = [(1, 2, "a"), (1, 4, "a"), (2, 2, "b"), (2, 3, "b")]
    assert tied(shop) == tied(shop) == tied(shop, full_refresh=True) == both
    # This row is the published one again, so the table does not change.
    land_sales(shop, 3, sale("a", total="10"))
    assert tied(shop) == both[2:]
    land_sales(shop, 4, sale("b", 4))
    assert tied(shop) == []


def test_copies_losing_rows_and_rows_of_different_files_are_no_ties(shop):
    losers = [sale("b", total="1"), sale("b", total="2"), sale("b", hour=11)]
    land_sales(shop, 1, sale("a"), sale("a"), *losers, sale("c", total="1"))
    land_sales(shop, 2, sale("c", total="2"), sale("c", total="2"))
    assert tied(shop) == []


def test_the_message_shows_the_lines_and_first_the_column_that_differs(shop):
    land_sales(shop, 1, sale("a", total="100"), sale("a", total="10"))
    result = shop.run(warn_error=True).result(TABLE, RULE)
    assert result.blocks
    assert "rows of one file with the same sale_id, sold_at do not differ" in result.message
    assert [list(row.values())[:4] for row in result.sample] == [
        ["sales_2026-03-01.csv", "2", "a", "100.00"],
        ["sales_2026-03-01.csv", "3", "a", "10.00"],
    ]


def test_the_advice_for_a_last_line_that_is_right_ends_the_warning(shop):
    land_sales(shop, 1, sale("a", total="100"), sale("a", total="10"))
    assert "_batch_day, _file, _batch_id, _line" in shop.run().result(TABLE, RULE).advice
    declare_latest_sales(shop, latest_by=["sold_at", "_batch_day", "_file", "_batch_id", "_line"])
    shop.edit(
        "models/silver/latest_sales.sql", "total", "total, _batch_day, _file, _batch_id, _line"
    )
    assert tied(shop) == []
    assert shop.value(f"select total from {TABLE}") == 10


def test_a_table_built_before_the_rule_existed_is_checked_whole_once(shop, monkeypatch):
    land_sales(shop, 1, sale("a", total="100"), sale("a", total="10"))
    with monkeypatch.context() as patch:
        patch.setattr(ties, "RULE", "another_rule")
        shop.run().good()
    assert tied(shop) == [(1, 2, "a"), (1, 3, "a")]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_patches_report_the_ties_that_plain_python_finds(shop, seed):
    rng, lines = random.Random(seed), []
    for day in rng.sample(range(1, 7), 6):
        rows = [(rng.choice("abcd"), rng.randint(8, 9), rng.randint(1, 2)) for _ in range(7)]
        land_sales(shop, day, *(sale(key, hour=hour, total=total) for key, hour, total in rows))
        lines += [(key, (hour, day), n, total) for n, (key, hour, total) in enumerate(rows, 2)]
        expected = []
        for key in {line[0] for line in lines}:
            last = max(line[1] for line in lines if line[0] == key)
            group = [line for line in lines if line[:2] == (key, last)]
            if len({line[3] for line in group}) > 1:
                expected += [(last[1], line[2], key) for line in group]
        assert tied(shop) == sorted(expected)
    assert tied(shop, full_refresh=True) == sorted(expected)
