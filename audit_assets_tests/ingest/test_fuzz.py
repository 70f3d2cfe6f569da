from collections import Counter

import pytest

from audit_assets.ingest.landing import files
from audit_assets_tests.benchmarks.fuzz import run_round


@pytest.mark.slow
def test_damaged_files_give_rows_or_a_refusal(con, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SETTLE_NS", 0)
    counts = sum((run_round(con, seed, tmp_path / str(seed)) for seed in range(4)), Counter())
    assert min(counts["read"], counts["refused"]) > 10
