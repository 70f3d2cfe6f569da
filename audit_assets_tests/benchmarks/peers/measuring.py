"""What one whole process costs, and the machine that it ran on."""

import json
import os
import platform
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}
# The caller's own settings would send a contender to real warehouses, journals and alert channels.
NOT_INHERITED = ("AUDIT_ASSETS_", "DAGSTER_", "DBT_", "SQLMESH", "PYTHON")


class BenchmarkError(Exception):
    """A contender failed or gave a wrong answer, so its times mean nothing."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: float


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
    return {**kept, **extra, **NO_TELEMETRY}


def measure(command: Sequence[str | Path], log: Path, variables: Mapping[str, str]) -> Cost:
    """Run the command in the log's folder, from its start to its exit."""
    with log.open("w") as output:
        stopwatch = subprocess.run(
            [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py"), *command],
            cwd=log.parent,
            env=environment(variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
        )
    cost = json.loads(stopwatch.stdout or "{}")
    if code := stopwatch.returncode or cost.pop("exit_code"):
        end = "\n".join(log.read_text(errors="replace").splitlines()[-40:])
        raise BenchmarkError(f"{' '.join(map(str, command))} exited with {code}. See {log}:\n{end}")
    return Cost(**cost)


def median(costs: Iterable[Cost]) -> Cost:
    return _average(statistics.median, costs)


def mean(costs: Iterable[Cost]) -> Cost:
    return _average(statistics.mean, costs)


def _average(kind: Callable[[Iterable[float]], float], costs: Iterable[Cost]) -> Cost:
    columns = zip(*((c.seconds, c.cpu_seconds, c.peak_bytes) for c in costs), strict=True)
    return Cost(*map(kind, columns))


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return (
        f"{cores} cores of {model[1] if model else platform.machine()}, "
        f"{memory / 2**30:.0f} GiB of memory, {platform.system()}, "
        f"Python {platform.python_version()}"
    )
