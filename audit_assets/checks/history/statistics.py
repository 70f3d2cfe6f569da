"""The robust statistics and tail probabilities that the rules share."""

import math
from collections.abc import Iterable, Sequence

from audit_assets.checks.history.past import Day


def quantile(values: Iterable[float], share: float) -> float:
    ordered = sorted(values)
    place = share * (len(ordered) - 1)
    below = int(place)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (place - below)


def estimate_deviation(deviations: Iterable[float]) -> float:
    """Estimate a standard deviation about zero that a quarter of wild values cannot move."""
    return quantile(map(abs, deviations), 0.75) / 1.15


def score_binomial_tail(count: int, trials: int, chance: float) -> float:
    """Give a lower bound on -ln of the chance of `count` or more in `trials` (Chernoff's)."""
    share = count / trials
    if share <= chance:
        return 0.0
    rest = (1 - share) * math.log((1 - share) / (1 - chance)) if share < 1 else 0.0
    return trials * (share * math.log(share / chance) + rest)


def find_poisson_floor(mean: float, risk: float) -> float:
    """Find the count below which a Poisson variable falls with a chance of at most `risk`."""
    if mean > 200:
        return mean - math.sqrt(-2 * math.log(risk) * mean)
    count, term = 0, math.exp(-mean)
    total = term
    while total <= risk:
        count += 1
        term *= mean / count
        total += term
    return count


def estimate_usual_max(day: Day, earlier: Sequence[tuple[Day, float]]) -> float:
    """Estimate the most that a measure usually reaches on a day like this one.

    A weekday has habits of its own, a holiday may behave like any weekday, and whatever the last
    three days all showed has become usual.
    """
    values = [value for _, value in earlier]
    alike = [value for other, value in earlier if other.weekday == day.weekday][-6:]
    if day.holiday or not alike:
        return quantile(values, 0.93)
    # One odd day must not blind its weekday for weeks.
    on_weekday = sorted(alike)[-2 if len(alike) > 3 else -1]
    return max(on_weekday, quantile(values, 0.7), min(values[-3:]))
