"""Runs dbt on a mirror of the user's project, so that dbt writes nothing into the project itself.

The mirror links to the project's folders, and has its own project file, profile and packages.
dbt still starts in the real folder, which is where the models' relative paths lead from.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from audit_assets.project.dbt.profile import Profile, read_profile, read_yaml, render
from audit_assets.project.model.dbt_project import DbtSettings
from audit_assets.project.problems import MistakeError
from audit_assets.settings import DBT_PROJECT_FILE

PACKAGES = ".dbt_packages"
"""The folder of the audit project that gets the packages, unless the dbt project has them."""
_OWN_MACROS = "audit_assets_macros"
_FOLDERS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "test-paths": "tests",
    "macro-paths": "macros",
    "analysis-paths": "analyses",
    "function-paths": "functions",
    "docs-paths": None,
}
_PACKAGE_FILES = ("packages.yml", "dependencies.yml", "package-lock.yml")
_FILES = (*_PACKAGE_FILES, ".dbtignore", "vars.yml")
"""Without selectors.yml, whose default selector could leave models or tests out."""
_READ_BY_DBT = (".sql", ".py", ".yml", ".yaml", ".md", ".csv", ".jinja", ".jinja2", ".j2")
_UNWANTED = re.compile(
    r"DBT_(ENGINE_)?(EMPTY|SAMPLE|(EXCLUDE_)?RESOURCE_TYPES|DEFER\w*|FAVOR_STATE\w*|STATE|"
    r"ARTIFACT_STATE_PATH|EVENT_TIME_(START|END)|FULL_REFRESH|PARTIAL_PARSE_FILE_\w+)"
)
"""Variables with which dbt would build other rows, or run fewer tests."""
_FLAGS = (
    *("--quiet", "--no-use-colors", "--log-level-file=none", "--log-format=text"),
    *("--no-send-anonymous-usage-stats", "--write-json", "--no-fail-fast"),
)
_LINES_SHOWN = 20


@dataclass(frozen=True)
class Finished:
    is_success: bool
    output: str
    """The end of what dbt printed, without secrets."""


class Mirror:
    """`work` is a private folder. Kept between runs, it lets dbt parse only what has changed."""

    def __init__(self, settings: DbtSettings, audit_root: Path, work: Path) -> None:
        self.settings, self.work = settings, work
        self.profile: Profile = read_profile(settings)
        self.target = work / "target"
        self._packages = audit_root / PACKAGES
        self._config = read_yaml(settings.project_dir / DBT_PROJECT_FILE)
        self._root = self._locate(settings.project_dir)

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Lock the folder. dbt inherits the lock, so one that outlives its run is waited for."""
        self.work.mkdir(parents=True, exist_ok=True)
        with (self.work / "lock").open("w") as self._lock:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            yield

    def prepare(self, output: Mapping[str, Any], macros: str = "", last_hook: str = "") -> None:
        """Lay out the mirror. `output` replaces keys of the profile's."""
        real = self.settings.project_dir
        shutil.rmtree(self.work / "tree", ignore_errors=True)
        (self._root / _OWN_MACROS).mkdir(parents=True)
        (self._root / _OWN_MACROS / "gate.sql").write_text(macros, encoding="utf-8")
        for folder in _list_folders(self.settings, self._config):
            # A package may have the project inside it, and then cannot be one link.
            for path in folder.iterdir() if folder in real.parents else [folder]:
                if not (link := self._locate(path)).exists():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(path)
        for name in _FILES:
            if (real / name).is_file():
                shutil.copyfile(real / name, self._root / name)
        profile = self.profile
        outputs = {profile.target: {**profile.output, **output}}
        _write_yaml(
            self.work / "profiles.yml",
            {profile.name: {"target": profile.target, "outputs": outputs}},
        )
        hooks = self._config.get("on-run-end") or []
        config = self._config | {
            "macro-paths": [*self._config.get("macro-paths", ["macros"]), _OWN_MACROS],
            "on-run-end": [*([hooks] if isinstance(hooks, str) else hooks), last_hook],
            "packages-install-path": str(self._provide_packages()),
        }
        _write_yaml(self._root / DBT_PROJECT_FILE, config)

    def run(self, *words: str, variables: Mapping[str, str] | None = None) -> Finished:
        executable = shutil.which(self.settings.executable)
        if executable is None:
            raise MistakeError(
                f'There is no program "{self.settings.executable}". Install dbt in an environment '
                "of its own, and give its path as executable under dbt in audit_project.yml."
            )
        command = [str(Path(executable).absolute()), *words, *_FLAGS]
        command += [f"--project-dir={self._root}", f"--profiles-dir={self.work}"]
        command += [f"--profile={self.profile.name}", f"--target={self.profile.target}"]
        command += [f"--log-path={self.work / 'logs'}"]
        command += [f"--target-path={self.target}"] * (words[0] != "deps")
        if self.settings.vars:
            command += ["--vars", json.dumps(self.settings.vars, default=str)]
        environment = {k: v for k, v in os.environ.items() if not _UNWANTED.fullmatch(k)}
        environment |= {**self.profile.secrets, **(variables or {})}
        environment |= {"PYTHONDONTWRITEBYTECODE": "1", "AUDIT_ASSETS_GATE": "true"}
        for name in ("manifest.json", "run_results.json"):
            (self.target / name).unlink(missing_ok=True)
        # The guard ends dbt when this pipe closes, as it does if this process is killed.
        reading, writing = os.pipe()
        with os.fdopen(reading) as lifeline, os.fdopen(writing, "w"):
            done = subprocess.run(
                command,
                cwd=self.settings.project_dir,
                env=environment,
                stdin=lifeline,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[self._lock.fileno()],
                check=False,
            )
        lines = self.clean(done.stdout.decode(errors="replace")).splitlines()
        shown = [re.sub(r"^\d\d:\d\d:\d\d +", "", line) for line in lines if line.strip()]
        if len(shown) > _LINES_SHOWN:
            shown[_LINES_SHOWN // 2 : -_LINES_SHOWN // 2] = ["..."]
        return Finished(done.returncode == 0, "\n".join(shown) or f"Exit code {done.returncode}.")

    def clean(self, text: str) -> str:
        """Make a message of dbt's name the real files, and no secret."""
        return self.profile.hide_secrets(text).replace(str(self.work / "tree"), "")

    def read_artifact(self, name: str) -> Any:
        """Give a JSON file that the last command wrote, or None."""
        file = self.target / name
        return json.loads(file.read_bytes()) if file.is_file() else None

    def _locate(self, path: Path) -> Path:
        """The mirror repeats the real path, so that a path with `..` leads to a link too."""
        return self.work / "tree" / path.relative_to(path.anchor)

    def _provide_packages(self) -> Path:
        """Give the project's own packages if it has them, and else install them once."""
        own = _locate_own_packages(self.settings, self._config)
        if any(own.glob("*/")) or not _list_packages(self.settings):
            return own
        files = [self.settings.project_dir / name for name in _PACKAGE_FILES]
        folder = self._packages / _hash_files(files, str(self.settings.project_dir))
        if folder.is_dir():
            return folder
        self._packages.mkdir(exist_ok=True)
        (self._packages / ".gitignore").write_text("*\n")
        with FileLock(self._packages / "lock"):
            if not folder.is_dir():
                self._install(folder)
        return folder

    def _install(self, folder: Path) -> None:
        for earlier in self._packages.glob("*/"):
            shutil.rmtree(earlier)
        draft = self._packages / "draft"
        config = self._config | {"packages-install-path": str(draft)}
        _write_yaml(self._root / DBT_PROJECT_FILE, config)
        if not (done := self.run("deps")).is_success:
            raise MistakeError(f"`dbt deps` failed:\n{done.output}")
        for link in filter(Path.is_symlink, list(draft.iterdir())):  # It leads into the mirror.
            real = link.resolve()
            link.unlink()
            link.symlink_to(real)
        draft.rename(folder)


def hash_project(settings: DbtSettings) -> str:
    """Hash the files that dbt reads and the settings that it is given. No secret is among them."""
    config, real = read_yaml(settings.project_dir / DBT_PROJECT_FILE), settings.project_dir
    files = [real / name for name in (DBT_PROJECT_FILE, *_FILES)]
    for folder in (*_list_folders(settings, config), _locate_own_packages(settings, config)):
        for here, _, names in sorted(os.walk(folder)):
            files += [Path(here, n) for n in sorted(names) if n.lower().endswith(_READ_BY_DBT)]
    profile = read_profile(settings)
    names = [os.path.relpath(file, real) for file in files]
    return _hash_files(files, repr((names, settings.vars, profile.target, profile.output)))


def _hash_files(files: Sequence[Path], more: str) -> str:
    digest = hashlib.sha256(more.encode())
    for file in filter(Path.is_file, files):
        with file.open("rb") as opened:
            digest.update(hashlib.file_digest(opened, "sha256").digest())
    return digest.hexdigest()[:16]


def _list_folders(settings: DbtSettings, config: Mapping[str, Any]) -> list[Path]:
    """List the folders of the project and of its local packages, each before those inside it."""
    named = [path for key, usual in _FOLDERS.items() for path in config.get(key) or [usual]]
    named += [package.get("local") for package in _list_packages(settings)]
    paths = (settings.project_dir / render(path, settings) for path in named if path)
    return sorted({Path(os.path.normpath(path)) for path in paths if path.is_dir()})


def _list_packages(settings: DbtSettings) -> list[dict[str, Any]]:
    files = filter(Path.is_file, (settings.project_dir / name for name in _PACKAGE_FILES[:2]))
    listed = (package for file in files for package in read_yaml(file).get("packages") or ())
    return [package for package in listed if isinstance(package, dict)]


def _locate_own_packages(settings: DbtSettings, config: Mapping[str, Any]) -> Path:
    named = config.get("packages-install-path", "dbt_packages")
    return settings.project_dir / render(named, settings)


def _write_yaml(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
