"""The deployment's processes, started from its own systemd units and environment file."""

import configparser
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PROCESSES = ("daemon", "webserver", "watchdog")
UNSHARE = ("unshare", "--map-root-user", "--mount")


def unit(name):
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str
    parser.read_string((DEPLOY / f"systemd/audit-assets-{name}.service").read_text())
    return parser["Service"]


def here(text):
    """With this checkout in the place where the units expect it."""
    text = text.replace("/opt/audit-assets/.venv/bin", str(Path(sys.executable).parent))
    return text.replace("/opt/audit-assets", str(ROOT))


def example_environment():
    lines = (DEPLOY / "audit-assets.env.example").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if line and not line.startswith("#"))


def _family(pid):
    found = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # that thread has ended
            found += map(int, file.read_text().split())
    return [pid, *(member for child in found for member in _family(child))]


class Supervisor:
    def __init__(self, folder, settings, private_tmp=False):
        """With `private_tmp`, each process mounts its own temporary folder, as under systemd."""
        self._private_tmp = private_tmp
        assert set(settings) <= set(example_environment())
        self.folder, self._running = folder, {}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AUDIT_", "DAGSTER"))}
        self.environment = inherited | example_environment() | settings
        home = Path(self.environment["DAGSTER_HOME"])
        home.mkdir()
        shutil.copy(DEPLOY / "dagster.yaml", home)

    def _launch(self, name, command, **overrides):
        service, words = unit(name), shlex.split(here(command))
        if self._private_tmp and service.getboolean("PrivateTmp"):
            private = self.folder / "private"
            private.mkdir(exist_ok=True)
            mount = 'mount -t tmpfs tmpfs "$0" && exec "$@"'
            words = [*UNSHARE, "sh", "-c", mount, private, *words]
            overrides["TMPDIR"] = str(private)
        for path in service.get("StateDirectory", "").split():
            (self.folder / path).mkdir(exist_ok=True)
        for setting in service.get("Environment", "").split():
            key, _, value = setting.partition("=")
            overrides[key] = value.replace("/var/lib", str(self.folder))
        with (self.folder / f"{name}.log").open("a") as log:
            return subprocess.Popen(
                words,
                cwd=here(unit(name)["WorkingDirectory"]),
                env=self.environment | overrides,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def start(self, name, **overrides):
        if before := unit(name).get("ExecStartPre"):
            assert self._launch(name, before).wait(120) == 0, self.logs()
        self._running[name] = self._launch(name, unit(name)["ExecStart"], **overrides)

    def kill(self, name):
        """The process and all that it started, as a supervisor's last resort does."""
        process = self._running.pop(name)
        with suppress(FileNotFoundError, ProcessLookupError):
            os.killpg(process.pid, signal.SIGSTOP)
            for pid in _family(process.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def is_healthy(self, name):
        check = unit("health@")["ExecStart"].replace("%i", name)
        return self._launch("health@", check).wait(60) == 0

    def logs(self):
        return "\n".join(log.read_text() for log in sorted(self.folder.glob("*.log")))

    def wait_for(self, condition, seconds=240):
        give_up = time.monotonic() + seconds
        while not (found := condition()):
            ended = [name for name, process in self._running.items() if process.poll() is not None]
            assert not ended and time.monotonic() < give_up, (ended, self.logs()[-6000:])
            time.sleep(1)
        return found

    def close(self):
        for name in list(self._running):
            self.kill(name)
