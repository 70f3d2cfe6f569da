"""The options and the work folder that both benchmarks share."""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from audit_assets_tests.benchmarks.peers.comparison import Reading
from audit_assets_tests.benchmarks.peers.contenders import BENCH
from audit_assets_tests.benchmarks.peers.measuring import BenchmarkError


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not at least 1")
    return int(text)


def parser_for(description: str, names: Iterable[str]) -> argparse.ArgumentParser:
    names = list(names)
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--repeats", type=positive, default=3, help="first builds (default: 3)")
    parser.add_argument("--keep", action="store_true", help="keep the warehouses and logs")
    parser.add_argument(
        "--work",
        type=lambda text: Path(text).resolve(),
        default=BENCH,
        metavar="DIR",
        help="for cached extracts, warehouses and readings (default: .bench)",
    )
    return parser


@contextmanager
def run_folder(work: Path, keep: bool) -> Iterator[Path]:
    """A new folder, which stays if asked for or if a contender fails."""
    (work / "runs").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{_now()}-", dir=work / "runs"))
    try:
        yield folder
    except BenchmarkError as error:
        keep = True
        raise SystemExit(str(error)) from None
    finally:
        if keep:
            print(f"Warehouses and logs are kept in {folder}", flush=True)
        else:
            shutil.rmtree(folder)


def save(work: Path, name: str, readings: Sequence[Reading], **setting: object) -> Path:
    file = work / "readings" / f"{name}-{_now()}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    content = {**setting, "readings": [asdict(reading) for reading in readings]}
    file.write_text(json.dumps(content, indent=2) + "\n")
    return file


def _now() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
