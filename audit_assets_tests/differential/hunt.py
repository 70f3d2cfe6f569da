"""Runs seeds, and shrinks what fails. As a program, it runs as many seeds as you like:

python -m audit_assets_tests.differential.hunt 100 140 --models 50 --runs 6 --kills 1
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from random import Random

from audit_assets.outcomes import RELEASE
from audit_assets_tests.differential.grammar import Is
from audit_assets_tests.differential.histories import Redefine, Run, make_history
from audit_assets_tests.differential.models import SOURCES, make_models
from audit_assets_tests.differential.trial import Trial
from audit_assets_tests.workspace import Workspace


@dataclass(frozen=True)
class Size:
    models: int = 40
    runs: int = 6
    kills: int = 0
    portable: bool = False


def generate(seed, size):
    random, wanted = Random(seed), Is.PORTABLE if size.portable else Is.NOTHING
    models = make_models(random, size.models, wanted)
    return models, make_history(random, models, size.runs, size.kills, wanted)


def try_seed(new_workspace, seed, size, shrunk=1):
    """Give the counts of what was tried, and a report on each failure. The first are shrunk."""
    models, events = generate(seed, size)
    trial = Trial(new_workspace(), models).play(events)
    flags = " ".join(f"--{name} {int(value)}" for name, value in asdict(size).items())
    command = f"python -m {__spec__.name} {seed} {seed} {flags}"
    reports = []
    for number, failure in enumerate(trial.failures.values()):
        lines = [f"Seed {seed}, {failure.key}: {failure.kind}. {failure.detail}", command]
        if number < shrunk:
            lines += _describe(*_shrink(new_workspace, models, events, failure))
        else:
            lines += _describe({failure.key: trial.models.get(failure.key)}, ())
        reports.append("\n".join(lines))
    return trial.counts, reports


def _shrink(new_workspace, models, events, failure):
    """Leave out the other models, and then each event that the failure does not need."""

    def still_fails(models, events):
        again = Trial(new_workspace(), models).play(events).failures.get(failure.key)
        return again is not None and again.kind == failure.kind

    chain, key = {}, failure.key
    while key in models:
        chain, key = {key: models[key], **chain}, models[key].input
    if still_fails(chain, events):
        models = chain
    kept = (*SOURCES, *models, RELEASE)
    events = [
        replace(event, only=tuple(key for key in event.only if key in kept) or ("nothing",))
        if isinstance(event, Run) and event.only
        else event
        for event in events
        if not isinstance(event, Redefine) or event.model.key in models
    ]
    first_run = events.index(Run())
    for position in range(len(events) - 1, first_run, -1) if models is chain else ():
        if still_fails(models, fewer := events[:position] + events[position + 1 :]):
            events = fewer
    return chain, events


def _describe(models, events):
    declared = [f"-- {m.key} {m.config}\n{m.code}" for m in models.values() if m]
    return [*declared, *(repr(event).replace("datetime.", "") for event in events)]


def main():
    parser = argparse.ArgumentParser(description="Compare random models with plain queries.")
    parser.add_argument("first", type=int, help="The first seed.")
    parser.add_argument("last", type=int, help="The last seed.")
    parser.add_argument("--shrink", type=int, default=1, help="How many failures of each seed.")
    for name, default in asdict(Size()).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    size, total = Size(*(getattr(options, name) for name in asdict(Size()))), Counter()
    for seed in range(options.first, options.last + 1):
        with tempfile.TemporaryDirectory() as folder:
            counts, reports = try_seed(
                lambda: Workspace(Path(tempfile.mkdtemp(dir=folder))), seed, size, options.shrink
            )
        total.update(counts, failures=len(reports))
        print(*reports, f"After seed {seed}: {dict(sorted(total.items()))}", sep="\n\n", flush=True)
    return bool(total["failures"])


if __name__ == "__main__":
    raise SystemExit(main())
