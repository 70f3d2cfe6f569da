import math
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pytest

from audit_assets.outcomes import Outcome, RuleResult, Status, Verdict
from audit_assets.state.journal_json import JsonCodec

OUTCOME = JsonCodec(Outcome, "an outcome")
FORMAT_1 = (
    r'{"table":"a.b","status":"blocked","at":1772434800000001,"message":"\u00e7\u0000\udce9",'
    r'"results":[{"check":"c","rule":"r","verdict":"failed","message":"\ud800","failures":2,'
    r'"advice":"","sample":[{"at":"5","\udce9":"\u0000\udfff","b":null}],"stored_in":null,'
    r'"subject":"","observed":9007199254740993,"expected":NaN,"low":-Infinity,"high":2.0}],'
    r'"notices":["n"],"rows":3,"rows_added":0,"rows_removed":0,"version":1,"data_at":5,'
    r'"newest_event":-1,"columns":{"at":"INT"},"seconds":0.5}'
)


def test_format_1_reads_back_exactly_and_survives_being_stored_again():
    first = OUTCOME.decode(FORMAT_1)
    for outcome in (first, OUTCOME.decode(OUTCOME.encode(first))):
        (result,) = outcome.results
        assert outcome.at == datetime(2026, 3, 2, 7, 0, 0, 1, UTC)
        assert outcome.data_at == datetime(1970, 1, 1, 0, 0, 0, 5, UTC)
        assert outcome.newest_event == datetime(1969, 12, 31, 23, 59, 59, 999_999, UTC)
        assert outcome.status is Status.BLOCKED and result.verdict is Verdict.FAILED
        assert (outcome.message, result.message) == ("ç\0\udce9", "\ud800")
        assert result.sample == ({"at": "5", "\udce9": "\0\udfff", "b": None},)
        numbers = (result.observed, result.expected, result.low, result.high)
        assert repr(numbers) == "(9007199254740993, nan, -inf, 2.0)"


def test_other_numbers_are_stored_as_floats_and_a_naive_time_as_utc():
    numbers = {"observed": Decimal("1.50"), "low": np.int64(2), "high": Decimal("Infinity")}
    result = RuleResult("c", "r", Verdict.PASSED, "", **numbers)
    columns = MappingProxyType({"a": "INT"})
    at = datetime(1970, 1, 1, 0, 0, 1)
    text = OUTCOME.encode(Outcome("a.b", Status.PUBLISHED, at, results=(result,), columns=columns))
    assert '"at":1000000,' in text and '"observed":1.5,' in text
    stored = OUTCOME.decode(text)
    assert (stored.results[0].low, stored.results[0].high) == (2, math.inf)
    assert stored.columns == {"a": "INT"}


def test_a_field_may_be_added_without_a_new_format():
    @dataclass(frozen=True)
    class Later(Outcome):
        day: date | None = None
        times: tuple[datetime, ...] = ()

    codec = JsonCodec(Later, "an outcome")
    assert codec.decode(FORMAT_1).times == ()
    at = datetime(2026, 3, 2, tzinfo=UTC)
    later = Later("a.b", Status.PUBLISHED, at, day=at.date(), times=(at,))
    assert codec.decode(codec.encode(later)) == later
    assert OUTCOME.decode(codec.encode(later)) == Outcome("a.b", Status.PUBLISHED, at)


@pytest.mark.parametrize("text", ["", "[]", "{}", FORMAT_1.replace("blocked", "fine")])
def test_damaged_json_is_refused(text):
    with pytest.raises(ValueError, match="an outcome is damaged"):
        OUTCOME.decode(text)
