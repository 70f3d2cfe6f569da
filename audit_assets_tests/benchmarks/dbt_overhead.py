"""Time the benchmark's dbt project under `dbt build` alone, and behind the gate.

    python -m audit_assets_tests.benchmarks.dbt_overhead [--orders N] [--repeats N] [--dbt FILE]

The gated project is as `init --dbt` writes it. It fails if a run fails or the KPIs differ.
"""

import argparse
import subprocess
import sys
from datetime import date
from pathlib import Path

import audit_assets
from audit_assets_tests.benchmarks.peers.contenders import (
    BENCH,
    Contender,
    Dbt,
    Product,
    read_released_kpis,
    verify,
)
from audit_assets_tests.benchmarks.peers.extracts import cached, census, yesterday
from audit_assets_tests.benchmarks.peers.measuring import Cost, environment, hardware, median
from audit_assets_tests.benchmarks.peers.workspace import positive, run_folder

DAYS = 60
STEPS = ("First build", "One more day", "Nothing new")
PROGRAM = (sys.executable, "-m", "audit_assets")
CHECKOUT = {"PYTHONPATH": str(Path(audit_assets.__file__).parents[1])}


class Alone(Contender):
    name = "dbt"
    project = Dbt.project

    def __init__(self, folder: Path, dbt: Path) -> None:
        super().__init__(folder, CHECKOUT)
        self.dbt = dbt

    def command(self, as_of: date) -> list[str | Path]:
        return [self.dbt, "build"]


class Gated(Alone):
    name = "gated"

    def __init__(self, folder: Path, dbt: Path) -> None:
        """`validate` has dbt parse the project, which a run repeats only after an edit."""
        super().__init__(folder, dbt)
        self.places = ["--project", folder / "audit", "--data-dir", folder / "audit" / "data"]
        variables = environment({**CHECKOUT, "AS_OF": str(yesterday())})
        init = ["init", folder / "audit", "--dbt", folder, "--dbt-executable", dbt]
        for words in (init, ["validate", *self.places]):
            subprocess.run([*PROGRAM, *words], env=variables, check=True, stdout=subprocess.DEVNULL)

    def command(self, as_of: date) -> list[str | Path]:
        return [*PROGRAM, "run", *self.places]

    def kpis(self) -> list[tuple]:
        return read_released_kpis(self.folder / "audit" / "data")


def time_steps(contenders: list[Contender], files: list[Path]) -> dict[tuple[str, str], Cost]:
    costs = {}
    for step, arriving in zip(STEPS, (files[:-1], files[-1:], []), strict=True):
        for contender in contenders:
            contender.receive(arriving)
            costs[step, contender.name] = contender.run()
    verify(contenders, census(files)[0])
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--orders", type=positive, default=3_000_000, help="(default: 3000000)")
    parser.add_argument("--repeats", type=positive, default=3, help="(default: 3)")
    parser.add_argument("--dbt", type=Path, metavar="FILE", help="(default: installs its own)")
    parser.add_argument("--work", type=Path, default=BENCH, metavar="DIR", help="(default: .bench)")
    parser.add_argument("--keep", action="store_true", help="keep the warehouses and logs")
    options = parser.parse_args()
    Product.install()
    if options.dbt is None:
        Dbt.install()
    dbt, work = (options.dbt or Dbt.python.with_name("dbt")).absolute(), options.work.resolve()
    with run_folder(work, options.keep) as folder:
        files = cached(work / "extracts", options.orders, DAYS, yesterday())
        rounds = [
            time_steps([kind(folder / kind.name, dbt) for kind in (Alone, Gated)], files)
            for _ in range(options.repeats)
        ]
    print(f"| {options.orders:,} orders | dbt build | Behind the gate | Added | Added CPU time |")
    print("|---|--:|--:|--:|--:|")
    for step in STEPS:
        alone, gated = (median(r[step, kind.name] for r in rounds) for kind in (Alone, Gated))
        print(
            f"| {step} | {alone.seconds:.1f} s | {gated.seconds:.1f} s "
            f"| {gated.seconds / alone.seconds - 1:.0%} "
            f"| {gated.cpu_seconds / alone.cpu_seconds - 1:.0%} |"
        )
    print(f"\nMedians of {options.repeats}. The daily KPIs are equal. {hardware()}.")


if __name__ == "__main__":
    main()
