"""How long after a failure its alert arrives, with a real daemon and a real watchdog.

python -m audit_assets_tests.benchmarks.detection_times    (about six minutes, mostly waiting)
"""

import os
import random
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from audit_assets.state.journal import Journal
from audit_assets_tests.monitoring.daemon import Stack
from audit_assets_tests.monitoring.receiver import Receiver

WATCHDOG = (sys.executable, "-m", "audit_assets", "watchdog")
TRIALS = 5


def arrival(stack: Stack, receiver: Receiver, words: str, after: float) -> float:
    def found() -> list[float]:
        return [m["at"] for m in receiver.messages if m["at"] > after and words in m["message"]]

    return stack.wait_for(found, 180)[0]


def show(what: str, seconds: list[float]) -> None:
    middle = statistics.median(seconds)
    print(
        f"{what}: median {middle:.1f} s, longest {max(seconds):.1f} s, of {len(seconds)}",
        flush=True,
    )


def runs_that_never_end(stack: Stack, receiver: Receiver) -> list[float]:
    """Each is in the journal as a killed run leaves it. Deadlines fall anywhere between looks."""
    delays, chance = [], random.Random(0)
    with Journal.open(stack.data) as journal:
        for _ in range(TRIALS):
            now = datetime.now(UTC)
            run, deadline = now.isoformat(), now + timedelta(seconds=chance.uniform(1, 11))
            journal.run_started(run, now, deadline)
            delays.append(arrival(stack, receiver, "hung:", now.timestamp()) - deadline.timestamp())
            journal.run_ended(run, ended := datetime.now(UTC), True)
            arrival(stack, receiver, "recovered:", ended.timestamp())
    return delays


def whole_commands(stack: Stack) -> None:
    for command in (["status"], ["watchdog", "--once"]):
        wall, cpu = [], []
        for _ in range(TRIALS):
            start, used = time.monotonic(), sum(os.times()[2:4])
            stack.call("audit_assets", *command)
            wall.append(time.monotonic() - start)
            cpu.append(sum(os.times()[2:4]) - used)
        show(" ".join(command), wall)
        show("  of which CPU", cpu)


def main(root: Path) -> None:
    os.environ.pop("DAGSTER_HOME", None)
    with Receiver() as receiver:
        stack = Stack(root / "runs", receiver.url, "schedule: null", "")
        whole_commands(stack)
        with stack.running(*WATCHDOG):
            show("Run past its deadline, watchdog", runs_that_never_end(stack, receiver))
        with stack.daemon():
            stack.wait_for(lambda: stack.ticks("run_deadlines"))
            show("Run past its deadline, sensors", runs_that_never_end(stack, receiver))

    with Receiver() as receiver:
        stack = Stack(
            root / "missed", receiver.url, "schedule: null", '+deadline: {cron: "* * * * *"}'
        )
        with stack.daemon():
            alerted = arrival(stack, receiver, "missed:", 0)
            due = alerted - alerted % 60
            show("Missed deadline, alert", [alerted - due])
            failed = stack.wait_for(
                lambda: [t for t in stack.ticks("missing_materializations") if t.error]
            )
            show("Missed deadline, red asset and failed tick", [failed[-1].end_timestamp - due])
        killed = time.time()
        with stack.running(*WATCHDOG):
            show("Daemon killed", [arrival(stack, receiver, "daemon has stopped", killed) - killed])
    print(f"Load average: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
