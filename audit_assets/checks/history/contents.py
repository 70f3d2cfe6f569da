"""Whether a day's rows look like those before: nulls, size of numbers, mix of values.

A rule gives a result for each column that is off, or else one for all its columns.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from audit_assets.checks.history.past import FEWEST_DAYS, Day
from audit_assets.checks.history.results import make_result, set_scope
from audit_assets.checks.history.statistics import (
    estimate_deviation,
    estimate_usual_max,
    score_binomial_tail,
)
from audit_assets.outcomes import RuleKind, RuleResult, RuleScope, Verdict

FEWEST_ROWS = 30
FEWEST_OF_A_GROUP = 4
NULL_JUMP = 0.35
MIX_JUMP = 0.5
RARE = 0.12
FACTOR = 4
UNLIKELY = math.log(1e5)
UNLIKELY_FOR_ALL = math.log(500)
"""Less evidence is asked when every row is affected, which is how faults look and chance rarely."""


def _has_enough_history(earlier: Sequence[Day]) -> bool:
    return len(earlier) >= FEWEST_DAYS and sum(day.rows for day in earlier) >= FEWEST_ROWS


def _summarize(kind: RuleKind, day: Day, every: Sequence[RuleResult | None]) -> list[RuleResult]:
    """Keep the columns that are off, or else sum all up. `None` is a column still learning."""
    checked = [result for result in every if result]
    if off := [result for result in checked if result.verdict != Verdict.PASSED]:
        return off
    if not every:
        return []
    if not checked:
        message = f"{day.place}: too few earlier days or rows to know what is usual."
        return [make_result(kind, Verdict.LEARNING, message)]
    closest = max(checked, key=_measure_deviation)
    learning = f", {len(every) - len(checked)} still learning" if None in every else ""
    message = f"{closest.message} Columns as usual: {len(checked)}{learning}."
    return [set_scope(replace(closest, message=message), RuleScope(kind))]


def _measure_deviation(result: RuleResult) -> float:
    observed, expected, high = result.observed or 0, result.expected or 0, result.high or 0
    return abs(observed - expected) / (high - expected) if high > expected else 0


def _make_rounded(rule: RuleScope, verdict: Verdict, message: str, *numbers: float) -> RuleResult:
    return make_result(rule, verdict, message, *(float(f"{number:.4g}") for number in numbers))


def check_nulls(day: Day, baseline: Sequence[Day], group_by: str | None) -> list[RuleResult]:
    results = [_check_column_nulls(day, baseline, name, group_by) for name in day.profile.columns]
    return _summarize(RuleKind.NULL_RATE, day, results)


def _check_column_nulls(
    day: Day, baseline: Sequence[Day], column: str, group_by: str | None
) -> RuleResult | None:
    earlier = [other for other in baseline if column in other.profile.columns]
    if not _has_enough_history(earlier):
        return None
    rule = RuleScope(RuleKind.NULL_RATE, column)
    is_emptied = day.profile.filled(column) == 0
    evidence = 0.0
    closest = None
    # When the grouping column is itself null, its rows are in a group that was never seen.
    for name in [None] if column == group_by else _list_groups(day, earlier):
        rows, nulls = _count_nulls(day, column, name)
        if not nulls:
            continue
        counts = [(other, *_count_nulls(other, column, name)) for other in earlier]
        counts = [count for count in counts if count[1]]
        if len(counts) < FEWEST_OF_A_GROUP:
            continue
        usual = (sum(lack for *_, lack in counts) + 0.5) / (sum(n for _, n, _ in counts) + 1)
        if usual > 0.9:
            continue
        most = max(usual, estimate_usual_max(day, [(other, lack / n) for other, n, lack in counts]))
        high = min(most + NULL_JUMP, 1)
        chance = min(max(usual, most - 0.5 / rows), 0.999)
        odds = score_binomial_tail(nulls, rows, chance)
        evidence += odds if most <= 0.9 else 0
        is_off = nulls / rows > high and odds > UNLIKELY and nulls > 2
        if closest is None or (is_off, odds) > closest[:2]:
            closest = (is_off, odds, name, rows, nulls, usual, high)
    if closest is None:
        message = f"{day.place}: {column} has no null where it is usually filled."
        return _make_rounded(rule, Verdict.PASSED, message, 0, 0, 0, NULL_JUMP)
    is_off, _, name, rows, nulls, usual, high = closest
    is_off = is_off or (is_emptied and evidence > UNLIKELY_FOR_ALL)
    # Among few rows, a share above the usual range can still be chance.
    high = min(high, (nulls - 1) / rows) if is_off else max(high, nulls / rows)
    where = f' whose {group_by} is "{name}"' if name else ""
    message = (
        f"{day.place}: {column} is null in {nulls:,} of {rows:,} rows{where} ({nulls / rows:.0%}); "
        f"expected about {usual:.0%} (range 0% to {high:.0%})."
    )
    verdict = Verdict.FAILED if is_off else Verdict.PASSED
    return _make_rounded(rule, verdict, message, nulls / rows, usual, 0, high)


def _list_groups(day: Day, earlier: Sequence[Day]) -> list[str | None]:
    """List the day's groups, and None for the whole day if most rows are in unknown groups."""
    unknown = sum(
        group.rows
        for name, group in day.profile.groups.items()
        if sum(name in other.profile.groups for other in earlier) < FEWEST_OF_A_GROUP
    )
    return [*day.profile.groups, *([None] if unknown * 2 > day.rows else [])]


def _count_nulls(day: Day, column: str, group: str | None) -> tuple[int, int]:
    if group is None:
        return day.rows, day.profile.nulls(column)
    found = day.profile.groups.get(group)
    return (found.rows, found.nulls.get(column, 0)) if found else (0, 0)


def check_scale(day: Day, baseline: Sequence[Day], *, signs: bool) -> list[RuleResult]:
    columns = [name for name in day.profile.numbers if day.profile.filled(name)]
    results = [_check_column_scale(day, baseline, column, signs) for column in columns]
    return _summarize(RuleKind.SCALE, day, results)


def _check_column_scale(
    day: Day, baseline: Sequence[Day], column: str, signs: bool
) -> RuleResult | None:
    earlier = [
        other for other in baseline if (n := other.profile.numbers.get(column)) and n.nonzero
    ]
    if not _has_enough_history(earlier):
        return None
    rule = RuleScope(RuleKind.SCALE, column)
    before = [other.profile.numbers[column] for other in earlier]
    means = [sums.logs / sums.nonzero for sums in before]
    usual = median(means)
    scatter = sum(sums.squares - sums.logs**2 / sums.nonzero for sums in before)
    pooled = scatter / max(sum(sums.nonzero - 1 for sums in before), 1)
    today = day.profile.numbers[column]
    by_chance = 4.5 * math.sqrt(max(pooled, 0) / max(today.nonzero, 1))
    slack = max(math.log(FACTOR), 5 * estimate_deviation(mean - usual for mean in means), by_chance)
    # The usual range stretches to a weekday's own habits, and to a level that has lasted.
    levels = list(zip(earlier, means, strict=True))
    top = estimate_usual_max(day, levels)
    bottom = -estimate_usual_max(day, [(other, -mean) for other, mean in levels])
    low = math.exp(min(usual - slack, bottom - math.log(2)))
    high = math.exp(min(max(usual + slack, top + math.log(2)), 700))
    expected = math.exp(usual)
    usually = f"expected about {expected:,.2f} (range {low:,.2f} to {high:,.2f})."

    filled = day.profile.filled(column)
    if signs and not today.positive:
        shares = [
            (other, 1 - other.profile.numbers[column].positive / count)
            for other in baseline
            if column in other.profile.numbers and (count := other.profile.filled(column))
        ]
        most = max(estimate_usual_max(day, shares), 0.05)
        if most < 0.3 and score_binomial_tail(filled, filled, most) > UNLIKELY:
            message = f"{day.place}: {column} is zero or negative in all {filled:,} rows; {usually}"
            return _make_rounded(rule, Verdict.FAILED, message, 0, expected, low, high)
    if not today.nonzero:
        message = f"{day.place}: {column} is zero throughout, as it can be."
        return _make_rounded(rule, Verdict.PASSED, message, 0, 0, 0, high)
    typical = math.exp(today.logs / today.nonzero)
    verdict = Verdict.PASSED if low <= typical <= high else Verdict.FAILED
    message = f"{day.place}: a typical {column} is {typical:,.2f}; {usually}"
    return _make_rounded(rule, verdict, message, typical, expected, low, high)


def check_mix(day: Day, baseline: Sequence[Day], declared: frozenset[str]) -> list[RuleResult]:
    columns = [name for name, counts in day.profile.mixes.items() if counts]
    results = [_check_column_mix(day, baseline, column, column in declared) for column in columns]
    return _summarize(RuleKind.MIX, day, results)


def _check_column_mix(
    day: Day, baseline: Sequence[Day], column: str, is_declared: bool
) -> RuleResult | None:
    """Check the commonest value's share. No other can have gained half of the rows."""
    earlier = [other for other in baseline if column in other.profile.mixes]
    if not _has_enough_history(earlier):
        return None
    value, count = max(day.profile.mixes[column].items(), key=lambda item: item[1])
    rows = day.profile.filled(column)
    shares, found, total = [], 0.0, 0
    takeovers: set[str] = set()
    for other in earlier:
        counts, filled = other.profile.mixes[column], other.profile.filled(column)
        # A value that a profile left out was no commoner than the rarest that it kept.
        unlisted = min(filled - sum(counts.values()), min(counts.values(), default=1))
        seen = counts.get(value, unlisted / 2)
        shares.append((other, seen / max(filled, 1)))
        found, total = found + seen, total + filled
        takeovers.update(name for name, n in counts.items() if n > max(0.9 * filled, 4))
    usual = (found + 0.5) / (total + 1)
    most = max(usual, estimate_usual_max(day, shares))
    high = min(most + MIX_JUMP, 1)
    share = count / rows
    odds = score_binomial_tail(count, rows, min(max(usual, most - 1 / rows, 0.01), 0.999))

    verdict = Verdict.PASSED
    # A column that names the day's driver, or its month, changes hands as a matter of course.
    takes_turns = len(takeovers - {value}) > 1 and not is_declared
    is_unlikely = odds > (UNLIKELY_FOR_ALL + 2 if count == rows > 2 else UNLIKELY)
    if share > high and count > 2 and is_unlikely and not takes_turns:
        is_label = not is_declared and takeovers and any(letter.isdigit() for letter in value)
        is_takeover = count == rows or (share > 0.8 and most < RARE) or most < RARE / 4
        verdict = Verdict.FAILED if is_takeover and not is_label else Verdict.WARNED
    else:
        high = max(high, share)
    message = (
        f'{day.place}: {column} is "{value}" in {count:,} of {rows:,} rows ({share:.0%}); '
        f"expected about {usual:.0%} (range 0% to {high:.0%})."
    )
    return _make_rounded(RuleScope(RuleKind.MIX, column), verdict, message, share, usual, 0, high)
