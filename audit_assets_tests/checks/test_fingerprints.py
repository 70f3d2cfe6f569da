"""The expected hashes are those of the release that defined format 1."""

from datetime import date
from decimal import Decimal

import pytest

from audit_assets.checks.fingerprints import fingerprint, format_for_hash
from audit_assets.project.model import rules
from audit_assets.state.ledger import Watermark

STORED = {
    "beb57a32377981de": rules.NotNull("a"),
    "e5de818be9c54e2c": rules.Unique(("a",)),
    "31c9fda53166a4e9": rules.AcceptedValues("a", ("it's 5%s", 1, None)),
    "d6b4a9746539f538": rules.AcceptedRange("a", Decimal("0.5"), date(2026, 1, 1)),
    "974ecc713399fdc4": rules.Relationship("a", "silver.b", "c"),
    "f15195a111723cad": rules.Expression("a > 0"),
    "8b4a99bb6f3cd842": rules.Reconciles("silver.b", (rules.Measure("n", "count(*)", "sum(n)"),)),
    "3b03c64060cc91a4": rules.SqlCheck("select 1"),
    "77656dba122b44b0": rules.Threshold(Decimal(5), is_percent=True),
}


@pytest.mark.parametrize("stored", STORED)
def test_a_rule_has_the_fingerprint_that_format_1_stored(stored):
    assert fingerprint(STORED[stored], ("a", "b"), ()) == stored


def test_a_watermark_has_the_fingerprint_that_format_1_stored():
    assert fingerprint([format_for_hash(Watermark("e", 2, 3))]) == "9d85e6a9732a6bbd"
