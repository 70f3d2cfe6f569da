"""Reloads the project when its files change, for monitors that outlive an edit.

Sensor and watchdog share one alert state. If one of them kept old limits, they would take turns
announcing an alert and its recovery.
"""

import threading
from contextlib import suppress

from audit_assets.project.loading import load_project
from audit_assets.project.model.dbt_project import MANIFEST_FILE
from audit_assets.project.model.tables import Project
from audit_assets.settings import PROJECT_FILE, Settings

_FOLDERS = ("models", "checks", "macros", "materializations", "seeds", "tests/fixtures")


class Declarations:
    def __init__(self, settings: Settings, loaded: Project | None = None) -> None:
        self.settings = settings
        self._project = loaded
        self._files = self._stat_files() if loaded else None
        self._lock = threading.Lock()
        self.error: Exception | None = None
        """Why the files on disk do not load."""

    def current(self) -> Project | None:
        """Return the last declarations that loaded, read again if a file has changed."""
        with self._lock:
            files = self._stat_files()
            if files != self._files or self.error:
                self._files = files
                try:
                    self._project = load_project(self.settings.project_dir, self.settings.target)
                    self.error = None
                except Exception as error:
                    self.error = error
            return self._project

    def _stat_files(self) -> set[tuple[str, int, int]]:
        root, stamps = self.settings.project_dir, set()
        found = (path for folder in _FOLDERS for path in (root / folder).rglob("*.*"))
        for path in (root / PROJECT_FILE, root / MANIFEST_FILE, *found):
            with suppress(OSError):
                stat = path.stat()
                stamps.add((str(path), stat.st_mtime_ns, stat.st_size))
        return stamps
