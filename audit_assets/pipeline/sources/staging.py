"""Keeps a pull's files out of landing until the ledger has committed them.

A run that is killed between the commit and the move leaves the files here, and the next one moves
them. Landing also gets a copy of a Python extractor's state, from which a new warehouse carries on.
The other extractors need none: what they read twice is not loaded twice.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from audit_assets.ingest.extractors.pulls import Pull
from audit_assets.ingest.landing.files import Scan, scan_folder
from audit_assets.project.model.feeds import FromPython
from audit_assets.project.model.tables import Source
from audit_assets.settings import DataDir
from audit_assets.state.ledger import PullState

_LANDED_STATE = ".pull.json"


@dataclass(frozen=True)
class StagedPull:
    id: str
    number: int
    follows: str
    """The id of the published pull from whose state it began."""
    declared: str
    """A hash of the declarations under which it was made."""
    pull: Pull

    @property
    def state(self) -> PullState:
        return PullState(self.id, self.number, self.pull.state)


_STAGED, _STATE = TypeAdapter(StagedPull), TypeAdapter(PullState)


class Stage:
    def __init__(self, data: DataDir, source: Source) -> None:
        self._source, self._landing = source, data.landing / source.name
        self._root = data.state / "pulls" / source.name
        self._real_root = data.shared_state / "pulls" / source.name

    @property
    def folder(self) -> Path:
        return self._root / "files"

    @property
    def scratch(self) -> Path:
        return self._root / "scratch"

    @property
    def hashes(self) -> Path:
        return self._root / "hashes.json"

    def copy_for_plan(self) -> None:
        """Give a plan its own copy of what the last run left."""
        if self._real_root.is_dir():
            shutil.copytree(self._real_root, self._root, dirs_exist_ok=True)

    def begin(self) -> None:
        self.clear()
        self.folder.mkdir(parents=True)
        self.scratch.mkdir()

    def finish(self, staged: StagedPull) -> None:
        shutil.rmtree(self.scratch)
        _write_whole(self._root / "pull.json", _STAGED.dump_json(staged))

    def read(self) -> StagedPull | None:
        """Give the pull that was made whole here, if there is one."""
        path = self._root / "pull.json"
        return _STAGED.validate_json(path.read_bytes()) if path.exists() else None

    def scan(self) -> Scan:
        return scan_folder(self.folder, self._source, self.hashes)

    def land(self, state: PullState) -> None:
        """Move the files into landing. It can be done again after any interruption."""
        for file in self.scan().files:
            target = self._landing / file.name
            target.parent.mkdir(parents=True, exist_ok=True)
            # Landing may be on another disk, and a copy must not be seen halfway.
            draft = target.with_name(f".{target.name}.part")
            shutil.copyfile(file.path, draft)
            draft.replace(target)
        if isinstance(self._source.feed, FromPython):
            self._landing.mkdir(parents=True, exist_ok=True)
            _write_whole(self._landing / _LANDED_STATE, _STATE.dump_json(state))
        self.clear()

    def read_landed_state(self) -> PullState:
        path = self._landing / _LANDED_STATE
        return _STATE.validate_json(path.read_bytes()) if path.exists() else PullState()

    def clear(self) -> None:
        (self._root / "pull.json").unlink(missing_ok=True)
        shutil.rmtree(self._root, ignore_errors=True)


def _write_whole(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}.part")
    draft.write_bytes(content)
    draft.replace(path)
