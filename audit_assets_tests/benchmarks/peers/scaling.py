"""How the product's cost grows with history, data and files, and whether it builds in 1 GB.

    python -m audit_assets_tests.benchmarks.peers.scaling [--only NAME...] [--scale FRACTION]

It fails if a run fails or loses orders. A missed target is only reported.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from audit_assets_tests.benchmarks.peers.comparison import (
    FIRST_BUILD,
    NOTHING_NEW,
    ONE_MORE_DAY,
    Reading,
    markdown,
    show,
    take,
    typical,
)
from audit_assets_tests.benchmarks.peers.contenders import Product, verify
from audit_assets_tests.benchmarks.peers.extracts import cached, census, yesterday
from audit_assets_tests.benchmarks.peers.measuring import hardware
from audit_assets_tests.benchmarks.peers.workspace import parser_for, run_folder, save

FULL_SIZE = 3_000_000
DAYS = 60
SAMPLES = 3


@dataclass
class Trial:
    cache: Path
    folder: Path
    scale: float
    repeats: int
    last_day: date = field(default_factory=yesterday)
    readings: list[Reading] = field(default_factory=list)

    def scaled(self, number: int) -> int:
        return max(1, round(number * self.scale))

    def extracts(self, orders: int, days: int) -> list[Path]:
        return cached(self.cache, orders, days, self.last_day)

    def product(self, label: str, **variables: str) -> Product:
        return Product(self.folder / label.replace(",", "").replace(" ", "-"), variables)

    def take(self, product: Product, step: str, label: str) -> None:
        self.readings.append(take(product, step, label))

    def medians(self, step: str, small: str, large: str) -> tuple[float, float, str]:
        low, high = (typical(self.readings, label, step).seconds for label in (small, large))
        return low, high, f"{low:.2f} s with {small}; {high:.2f} s with {large}"


def history(trial: Trial) -> list[str]:
    orders = trial.scaled(FULL_SIZE // 10)
    sides = {}
    for times in (1, 10):
        label = f"{DAYS * times} days of {orders // DAYS:,} orders"
        product, files = trial.product(label), trial.extracts(orders * times, DAYS * times)
        product.receive(files[:-SAMPLES])
        trial.take(product, FIRST_BUILD, label)
        sides[label] = product, files
    for day in range(-SAMPLES, 0):
        for label, (product, files) in sides.items():
            product.receive([files[day]])
            trial.take(product, ONE_MORE_DAY, label)
    for product, files in sides.values():
        verify([product], census(files)[0])
    low, high, words = trial.medians(ONE_MORE_DAY, *sides)
    return ["Ten times the history, one more day", words, *_ratio(high / low, 1.3)]


def data(trial: Trial) -> list[str]:
    tenth = trial.scaled(FULL_SIZE // 10)
    sides = {f"{n:,} orders": trial.extracts(n, DAYS)[:-SAMPLES] for n in (tenth, tenth * 10)}
    orders = {label: census(files)[0] for label, files in sides.items()}
    for _ in range(trial.repeats):
        for label, files in sides.items():
            product = trial.product(label)
            product.receive(files)
            trial.take(product, FIRST_BUILD, label)
            verify([product], orders[label])
    low, high, words = trial.medians(FIRST_BUILD, *sides)
    return ["Ten times the data, first build", words, *_ratio(high / low, 11)]


def many_files(trial: Trial) -> list[str]:
    """The same rows of 50 days, in one file a day and in a hundred more."""
    days, more = 50, trial.scaled(100)
    files = trial.extracts(more * 1000, days)
    sides = {}
    for parts in (1, 1 + more):
        label = f"{days * parts:,} files"
        sides[label] = product = trial.product(label)
        for file in files:
            header, *rows = file.read_text().splitlines(keepends=True)
            for part in range(parts):
                piece = product.landing / f"{file.stem}_part{part:03}.csv"
                piece.write_text(header + "".join(rows[part::parts]))
        trial.take(product, FIRST_BUILD, label)
    verify(list(sides.values()), census(files)[0])
    for _ in range(5):  # A difference of two times is noisier than either.
        for label, product in sides.items():
            trial.take(product, NOTHING_NEW, label)
    low, high, words = trial.medians(NOTHING_NEW, *sides)
    claim = f"{days * more:,} more files loaded, nothing new"
    return [claim, words, f"{high - low:+.2f} s", _verdict("under 0.5 s", high - low < 0.5)]


def memory(trial: Trial) -> list[str]:
    files = trial.extracts(trial.scaled(FULL_SIZE), DAYS)
    orders, events = census(files)
    label = "a limit of 1 GB"
    product = trial.product(label, AUDIT_ASSETS_MEMORY_LIMIT="1GB")
    product.receive(files)
    trial.take(product, FIRST_BUILD, label)
    verify([product], orders)
    cost = trial.readings[-1].cost
    words = f"{show(cost, 'seconds')}; the process peaks at {show(cost, 'peak_bytes')}"
    return [f"{events:,} events under {label}", words, "completes", _verdict("completes", True)]


CLAIMS: dict[str, Callable[[Trial], list[str]]] = {
    "history": history,
    "data": data,
    "files": many_files,
    "memory": memory,
}


def _ratio(ratio: float, target: float) -> tuple[str, str]:
    return f"{ratio:.2f}x", _verdict(f"at most {target}x", ratio <= target)


def _verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else 'missed'}"


def main() -> None:
    parser = parser_for(__doc__, CLAIMS)
    parser.add_argument("--scale", type=float, default=1.0, help="of the full size (default: 1)")
    options = parser.parse_args()
    if not options.scale > 0:
        parser.error("--scale must be above 0")
    versions = Product.prepare()
    rows = []
    with run_folder(options.work, options.keep) as folder:
        trial = Trial(options.work / "extracts", folder, options.scale, options.repeats)
        try:
            for name in dict.fromkeys(options.only):
                rows.append(CLAIMS[name](trial))
        finally:  # A claim that fails does not cost the results of those before it.
            setting = {"scale": options.scale, "hardware": hardware(), "versions": versions}
            saved = save(options.work, "scaling", trial.readings, **setting)
            print(f"\n{markdown([['Claim', 'Times', 'Result', 'Target'], *rows])}\n")
            print(f"- {hardware()}.")
            print(f"- {', '.join(' '.join(package) for package in versions.items())}.")
            print(f"\nThe readings are in {saved}")


if __name__ == "__main__":
    main()
