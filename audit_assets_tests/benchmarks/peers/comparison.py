"""The steps that every contender takes, and the table of what they cost."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from audit_assets_tests.benchmarks.peers.contenders import Contender, Dbt, Product, SqlMesh, verify
from audit_assets_tests.benchmarks.peers.extracts import census
from audit_assets_tests.benchmarks.peers.measuring import Cost, mean, median

FIRST_BUILD, ONE_MORE_DAY, NOTHING_NEW = STEPS = ("First build", "One more day", "Nothing new")
TARGETS = {
    (FIRST_BUILD, "seconds"): 0.7,
    (ONE_MORE_DAY, "seconds"): 0.6,
    (NOTHING_NEW, "seconds"): 0.88,
    (FIRST_BUILD, "peak_bytes"): 0.53,
}
MEASURES = {"seconds": "", "peak_bytes": ", peak memory", "cpu_seconds": ", CPU time"}


@dataclass(frozen=True)
class Reading:
    contender: str
    step: str
    cost: Cost
    load_average: float
    """Of the minute before: far above the number of cores, the machine had other work."""


def take(contender: Contender, step: str, label: str | None = None) -> Reading:
    load = os.getloadavg()[0]
    reading = Reading(label or contender.name, step, contender.run(), load)
    wall, peak, cpu = (show(reading.cost, measure) for measure in MEASURES)
    print(f"{step}, {reading.contender}: {wall} ({cpu} of CPU), {peak}", file=sys.stderr)
    return reading


def compare(
    kinds: Sequence[type[Contender]], files: Sequence[Path], work: Path, repeats: int, samples: int
) -> list[Reading]:
    """Build all but the last `samples` files, add those one at a time, then add nothing."""
    history, days = files[:-samples], files[-samples:]
    orders_in_history, _ = census(history)
    readings = []
    for repeat in range(repeats):
        contenders = [kind(work / kind.name) for kind in kinds]
        for contender in in_turn(contenders, repeat):
            contender.receive(history)
            readings.append(take(contender, FIRST_BUILD))
        verify(contenders, orders_in_history)
    for sample, day in enumerate(days):
        for contender in in_turn(contenders, sample):
            contender.receive([day])
            readings.append(take(contender, ONE_MORE_DAY))
    # Checked here too, or work put off until the next run would pass for speed.
    orders, _ = census(files)
    verify(contenders, orders)
    for sample in range(samples):
        readings += [take(contender, NOTHING_NEW) for contender in in_turn(contenders, sample)]
    verify(contenders, orders)
    return readings


def in_turn(contenders: Sequence[Contender], turn: int) -> list[Contender]:
    """Each round starts with another, so that a drifting machine favours none."""
    start = turn % len(contenders)
    return [*contenders[start:], *contenders[:start]]


def typical(readings: Sequence[Reading], contender: str, step: str) -> Cost:
    """The median, but the mean for a day: a median would hide the days that compact a table."""
    average = mean if step == ONE_MORE_DAY else median
    return average(r.cost for r in readings if (r.contender, r.step) == (contender, step))


def show(cost: Cost, measure: str) -> str:
    value = getattr(cost, measure)
    return f"{value / 1e9:.2f} GB" if measure == "peak_bytes" else f"{value:.2f} s"


def table(readings: Sequence[Reading]) -> str:
    """Costs, and the product's ratio to whichever of dbt and SQLMesh does better in that row."""
    names = list(dict.fromkeys(reading.contender for reading in readings))
    peers = [name for name in names if name in (Dbt.name, SqlMesh.name)]
    has_ratios = Product.name in names and bool(peers)
    rows = [["Step", *names, *(["Against the better peer", "Target"] if has_ratios else [])]]
    for measure, words in MEASURES.items():
        for step in STEPS:
            costs = {name: typical(readings, name, step) for name in names}
            row = [step + words, *(show(cost, measure) for cost in costs.values())]
            if has_ratios:
                best, peer = min((getattr(costs[name], measure), name) for name in peers)
                ratio = getattr(costs[Product.name], measure) / best
                target = TARGETS.get((step, measure))
                verdict = target and f"at most {target}x: {'met' if ratio <= target else 'missed'}"
                row += [f"{ratio:.2f}x {peer}", verdict or ""]
            rows.append(row)
    return markdown(rows)


def markdown(rows: Sequence[Sequence[str]]) -> str:
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
