"""Places a measure that a check on history found off, beside the range that it had learned."""

import math
from dataclasses import dataclass

from audit_assets.outcomes import RuleKind, RuleResult
from audit_assets.report.language import Language

_MARGIN = 4
_COUNTS = (RuleKind.VOLUME, RuleKind.MISSING_DAY, RuleKind.COMPANIONS)


@dataclass(frozen=True)
class Gauge:
    """Places are in percent of the width."""

    observed: float
    expected: float
    low: float
    high: float
    caption: str


def place_gauge(result: RuleResult, language: Language) -> Gauge | None:
    """Give None for a result that has no measure with a range."""
    observed, expected, low, high = result.observed, result.expected, result.low, result.high
    if observed is None or expected is None or (low is None and high is None):
        return None
    known = [number for number in (observed, expected, low, high) if number is not None]
    is_share = len(known) == 4 and max(known) <= 1 and result.scope.kind not in _COUNTS
    # A hundredfold would leave the range a sliver.
    scale = math.log if min(known) > 0 and max(known) > 20 * min(known) else float
    least, most = scale(min(known)), scale(max(known))

    def place(number: float) -> float:
        share = (scale(number) - least) / ((most - least) or 1)
        return round(_MARGIN + share * (100 - 2 * _MARGIN), 2)

    def say(number: float) -> str:
        if is_share:
            return f"{language.number(round(100 * number, 1), 'g')}%"
        return language.number(number, ",.0f" if abs(number) >= 100 else ".3g")

    ends = [] if low is None else [language.gettext("from %(low)s", low=say(low))]
    ends += [] if high is None else [language.gettext("up to %(high)s", high=say(high))]
    return Gauge(
        place(observed),
        place(expected),
        0 if low is None else place(low),
        100 if high is None else place(high),
        language.gettext(
            "Found %(found)s. Expected about %(expected)s, in a range %(ends)s.",
            found=say(observed),
            expected=say(expected),
            ends=" ".join(ends),
        ),
    )
