"""Reads the key `dbt`, and keeps in the project a summary of the dbt project's manifest.

With that summary, commands that only read need neither dbt nor the dbt project.
"""

import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from audit_assets.project.dbt.manifest import condense_manifest
from audit_assets.project.dbt.mirror import Mirror, hash_project
from audit_assets.project.model.dbt_project import MANIFEST_FILE, DbtProject, DbtSettings, Manifest
from audit_assets.project.parsing import values
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.values import Fields, Reader
from audit_assets.project.problems import MistakeError
from audit_assets.settings import DBT_PROJECT_FILE


@dataclass(frozen=True)
class _Stored:
    format_version: Literal[1]
    project_hash: str
    manifest: Manifest


def read_dbt_settings(node: Node, root: Path) -> DbtSettings | None:
    def read_path(entry: Node) -> Path:
        return (root / Path(values.text(entry)).expanduser()).resolve()

    def read_program(entry: Node) -> str:
        """A link is not followed, since a program in a virtual environment may be one."""
        name = values.text(entry)
        return os.path.normpath(root / Path(name).expanduser()) if "/" in name else name

    readers: dict[str, Reader[Any]] = {
        "executable": read_program,
        "profiles_dir": read_path,
        "target": values.text,
        "vars": values.mapping,
    }
    fields = Fields(node, ("project_dir", *readers))
    found = DbtSettings(
        project_dir=fields.require("project_dir", read_path, root), **fields.read(readers)
    )
    return found if fields.is_valid else None


def read_dbt_project(settings: DbtSettings, root: Path, *, refresh: bool) -> DbtProject:
    """Use the stored summary. dbt parses if there is none or, with `refresh`, if it is outdated."""
    stored = _read_stored(root)
    if stored and not refresh:
        return DbtProject(settings, stored.manifest)
    if not (settings.project_dir / DBT_PROJECT_FILE).is_file():
        raise MistakeError(
            f"There is no {DBT_PROJECT_FILE} in {settings.project_dir}. Name the dbt project's "
            "folder as project_dir."
        )
    project_hash = hash_project(settings)
    if stored and stored.project_hash == project_hash:
        return DbtProject(settings, stored.manifest)
    with tempfile.TemporaryDirectory(prefix="audit-assets-dbt-") as work:
        mirror = Mirror(settings, root, Path(work))
        with mirror.hold():
            mirror.prepare({})
            if not (done := mirror.run("parse")).is_success:
                raise MistakeError(f"`dbt parse` failed:\n{done.output}")
            manifest = condense_manifest(mirror)
    store_manifest(root, project_hash, manifest)
    return DbtProject(settings, manifest)


def store_manifest(root: Path, project_hash: str, manifest: Manifest) -> None:
    content = TypeAdapter(_Stored).dump_json(_Stored(1, project_hash, manifest), indent=1)
    draft = root / f".{MANIFEST_FILE}.{os.getpid()}"
    try:
        draft.write_bytes(content + b"\n")
        draft.replace(root / MANIFEST_FILE)
    except OSError as error:
        raise MistakeError(
            f"The dbt project has changed, and {root / MANIFEST_FILE} cannot be written: "
            f"{error.strerror}. Run `audit-assets validate` where it can, and deploy that file."
        ) from None


def _read_stored(root: Path) -> _Stored | None:
    with suppress(FileNotFoundError, ValidationError):  # dbt can give it again
        return TypeAdapter(_Stored).validate_json((root / MANIFEST_FILE).read_bytes())
    return None
