"""Time the orders pipeline in this product, dbt, SQLMesh and plain DuckDB, on the same files.

    python -m audit_assets_tests.benchmarks.peers [--orders N] [--repeats N] [--only NAME...]

It fails if a contender fails or the KPIs differ. A missed target is only reported.
"""

from audit_assets_tests.benchmarks.peers.comparison import compare, table
from audit_assets_tests.benchmarks.peers.contenders import CONTENDERS
from audit_assets_tests.benchmarks.peers.extracts import cached, census, yesterday
from audit_assets_tests.benchmarks.peers.measuring import hardware
from audit_assets_tests.benchmarks.peers.workspace import parser_for, positive, run_folder, save

DAYS = 60
SAMPLES = 7
"""The product compacts its tables on every seventh run that patches one."""


def main() -> None:
    parser = parser_for(__doc__, CONTENDERS)
    parser.add_argument(
        "--orders", type=positive, default=3_000_000, help="in the first build (default: 3000000)"
    )
    options = parser.parse_args()
    kinds = [kind for name, kind in CONTENDERS.items() if name in options.only]
    with run_folder(options.work, options.keep) as folder:
        versions = {kind.name: kind.prepare() for kind in kinds}
        days = DAYS + SAMPLES
        files = cached(options.work / "extracts", options.orders * days // DAYS, days, yesterday())
        orders, events = census(files)
        readings = compare(kinds, files, folder, options.repeats, SAMPLES)
    size = sum(file.stat().st_size for file in files)
    setting = {"orders": orders, "events": events, "bytes": size, "days": days}
    saved = save(options.work, "peers", readings, **setting, hardware=hardware(), versions=versions)

    print(f"\n{table(readings)}\n")
    print(f"- {orders:,} synthetic orders: {events:,} events, {size / 1e6:,.0f} MB, {days} files.")
    print(
        f"- Whole processes. First builds, of {DAYS} days: {options.repeats}. "
        f"Runs of each other step: {SAMPLES}. Means for a day, and else medians."
    )
    if len(kinds) > 1:
        print("- The daily KPIs of all contenders are equal.")
    print(f"- {hardware()}.")
    for name, packages in versions.items():
        print(f"- {name}: {', '.join(' '.join(package) for package in packages.items())}.")
    print(f"\nThe readings are in {saved}")


if __name__ == "__main__":
    main()
