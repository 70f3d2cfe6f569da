"""The demo, day after day and under the drill: no false alarm, and no miss.

    python -m audit_assets_tests.benchmarks.demo_drill FIRST_DAY DAYS [--drill-every N]

Exits 1 if a day warns or blocks, or a fault is missed.
"""

import argparse
import sys
import tempfile
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from audit_assets.demo.files import write_missing_days
from audit_assets.drill.results import Result
from audit_assets.drill.runner import run_drill
from audit_assets_tests.workspace import Workspace

HOURS = (0, 9, 23, 14)


def alarms(outcomes):
    for key, outcome in outcomes.items():
        if not outcome.status.is_good:
            yield f"{key}: {outcome.message}"
        for result in outcome.results:
            if result.verdict.is_warning or result.verdict.is_failure:
                yield f"{key} {result.rule}: {result.message}"


def misses(shop):
    wall, cpu = time.monotonic(), time.process_time()
    found = run_drill(shop.project, shop.data, shop.now)
    took = f"{time.monotonic() - wall:.0f} s, {time.process_time() - cpu:.0f} s of CPU"
    print(f"drilled {found.days[0]}: {len(found.trials)} faults in {took}", flush=True)
    for trial in found.trials:
        if trial.result in (Result.MISSED, Result.BROKE):
            yield f"{trial.result} {trial.table} {trial.fault} {trial.column}: {trial.detail}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_day", type=date.fromisoformat)
    parser.add_argument("days", type=int)
    parser.add_argument("--drill-every", type=int, default=30, metavar="N")
    given, problems = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as folder:
        shop = Workspace(Path(folder))
        for number in range(given.days):
            day = given.first_day + timedelta(number)
            shop.now = datetime(day.year, day.month, day.day, HOURS[number % 4], 10, tzinfo=UTC)
            write_missing_days(shop.data, shop.project, day)
            found = list(alarms(shop.run(as_of=day)))
            if number % given.drill_every == 0:
                found += misses(shop)
            for problem in found:
                print(day, problem, flush=True)
            problems += len(found)
    print(f"{given.days} days, {problems} problems")
    return int(problems > 0)


if __name__ == "__main__":
    sys.exit(main())
