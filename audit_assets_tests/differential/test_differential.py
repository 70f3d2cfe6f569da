"""Random models, through random histories, hold the rows of a plain query or are not trusted.

`hunt.py` runs any seeds at any size.
"""

from collections import Counter

import pytest

from audit_assets.pipeline.models.evaluation import Evaluation
from audit_assets_tests.differential.hunt import Size, try_seed


def try_seeds(new_workspace, seeds, size):
    """Also require progress, since a product that refuses or recomputes all is never wrong."""
    total = Counter()
    for seed in seeds:
        counts, reports = try_seed(new_workspace, seed, size)
        if reports:
            pytest.fail("\n\n".join(reports), pytrace=False)
        total += counts
    assert total["patches"] > total["recomputations"] / 4
    assert total["tables found equal"] > total["cases"] * size.runs / 2
    assert total["released tables found equal"] > 0
    return total


def test_every_table_equals_a_plain_query_or_is_not_trusted(new_workspace):
    total = try_seeds(new_workspace, [11], Size(models=16, runs=3, kills=1))
    assert total["kills before the switch"] + total["kills after the switch"] == 1


@pytest.mark.slow
def test_so_it_is_with_more_models_and_longer_histories(new_workspace):
    total = try_seeds(new_workspace, [10, 11, 12], Size(models=35, runs=6, kills=2))
    for tried in ("kills before the switch", "kills after the switch", "partial runs"):
        assert total[tried] > 0
    assert total["retractions"] + total["reloads"] > 0


@pytest.mark.slow
@pytest.mark.contract
def test_so_it_is_on_every_engine(new_workspace):
    try_seeds(new_workspace, [4], Size(models=8, runs=2, portable=True))


@pytest.mark.slow
def test_a_patch_that_is_not_safe_is_found_and_shown_in_a_small_case(new_workspace, monkeypatch):
    monkeypatch.setattr(Evaluation, "find_row_combination", lambda self: None)
    _, reports = try_seed(new_workspace, 4, Size(models=12, runs=1))
    assert reports[0].startswith("Seed 4, gold.")
    assert reports[0].count("\nRun(") == 2
    assert reports[0].count("\n-- gold.") == 1
