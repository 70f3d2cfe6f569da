"""Takes from dbt's manifest.json what the gate needs."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from audit_assets.project.dbt.mirror import Mirror
from audit_assets.project.dbt.profile import read_yaml
from audit_assets.project.model.dbt_project import DbtNode, DbtSource, DbtTest, Manifest
from audit_assets.settings import DBT_PROJECT_FILE

Entry = Mapping[str, Any]

_SECONDS = {"minute": 60, "hour": 3600, "day": 86_400}
_DECIDES_ROWS = (
    *("materialized", "incremental_strategy", "unique_key", "incremental_predicates"),
    *("merge_update_columns", "merge_exclude_columns", "pre-hook", "post-hook", "sql_header"),
    *("strategy", "updated_at", "check_cols", "hard_deletes", "invalidate_hard_deletes"),
    *("dbt_valid_to_current", "column_types", "delimiter", "event_time", "batch_size"),
)
_OUTSIDE = {"external_location", "plugin"}
_VAR = re.compile(r"""\bvar\(\s*['"]([^'"]+)""")
_COLUMN = re.compile(r'\w+|"[^"]+"')


def condense_manifest(mirror: Mirror) -> Manifest:
    """Read the manifest that dbt has just written."""
    whole = mirror.read_artifact("manifest.json")
    entries = [entry for _, entry in sorted(whole["nodes"].items())]
    tests = [entry for entry in entries if entry["resource_type"] == "test"]
    tests += [entry for _, entry in sorted(whole.get("unit_tests", {}).items())]
    disabled = [entry for _, group in sorted((whole["disabled"] or {}).items()) for entry in group]
    code, database = _Code(mirror, whole), Path(mirror.profile.file_name).stem
    return Manifest(
        name=whole["metadata"]["project_name"],
        adapter=mirror.profile.adapter,
        nodes=tuple(
            _read_node(entry, code, database)
            for entry in entries
            if entry["resource_type"] in ("model", "seed", "snapshot")
        ),
        sources=tuple(
            _read_source(entry, database) for _, entry in sorted(whole["sources"].items())
        ),
        tests=tuple(_read_test(entry, code) for entry in tests),
        disabled_tests={
            entry["name"]: code.locate(entry)
            for entry in disabled
            if entry["resource_type"] in ("test", "unit_test")
        },
    )


class _Code:
    def __init__(self, mirror: Mirror, whole: Entry) -> None:
        self._macros: Mapping[str, Entry] = whole["macros"]
        self._project = whole["metadata"]["project_name"]
        self._built_in = ("dbt", f"dbt_{whole['metadata']['adapter_type']}")
        folder = mirror.settings.project_dir
        files = filter(
            lambda file: file.is_file(), (folder / DBT_PROJECT_FILE, folder / "vars.yml")
        )
        self._vars = [*(read_yaml(file).get("vars") or {} for file in files), mirror.settings.vars]

    def locate(self, entry: Entry) -> str:
        package, file = entry["package_name"], str(entry["original_file_path"])
        return file if package == self._project else f"{package}/{file}"

    def hash_parts(self, entry: Entry) -> dict[str, str]:
        """Hash its file, its settings, and the macros and vars that it reaches."""
        macros = sorted(self._reach_macros(entry, set()), key=lambda macro: macro["unique_id"])
        parts = {self.locate(entry): entry["raw_code"] or entry["checksum"]["checksum"]}
        for macro in macros:
            parts[f"macro {macro['name']}"] = parts.get(f"macro {macro['name']}", "")
            parts[f"macro {macro['name']}"] += macro["macro_sql"]
        for name in sorted({name for text in parts.values() for name in _VAR.findall(text)}):
            scopes = [s for top in self._vars for s in (top, top.get(entry["package_name"]))]
            parts[f"var {name}"] = [scope.get(name) for scope in scopes if isinstance(scope, dict)]
        # A setting that is computed, say from today's date, is no new code each day.
        written = entry["config"] | entry["unrendered_config"]
        parts |= {f"config {key}": written[key] for key in _DECIDES_ROWS if written.get(key)}
        return {name: hash_part(part) for name, part in parts.items()}

    def _reach_macros(self, entry: Entry, seen: set[str]) -> Iterator[Entry]:
        for name in entry["depends_on"].get("macros", ()):
            macro = self._macros.get(name)
            if macro and name not in seen:
                seen.add(name)
                if macro["package_name"] not in self._built_in:  # An upgrade of dbt is no edit.
                    yield macro
                yield from self._reach_macros(macro, seen)


def hash_part(part: object) -> str:
    return hashlib.sha256(json.dumps(part, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _read_node(entry: Entry, code: _Code, database: str) -> DbtNode:
    config, version = entry["config"], entry.get("version")
    key = config.get("unique_key")
    if entry["resource_type"] == "snapshot":
        key = (config.get("snapshot_meta_column_names") or {}).get("dbt_scd_id") or "dbt_scd_id"
    elif config["materialized"] == "incremental" and config["incremental_strategy"] == "append":
        key = None
    return DbtNode(
        id=entry["unique_id"],
        name=entry["name"] if version is None else f"{entry['name']}_v{version}",
        package=entry["package_name"],
        folders=tuple(entry["path"].split("/")[:-1]),
        file=code.locate(entry),
        materialized=config["materialized"],
        other_database=entry["database"] if _is_elsewhere(entry, database) else None,
        schema=entry["schema"],
        alias=entry["alias"],
        parents=_list_parents(entry),
        language=entry.get("language", "csv"),
        code=entry["raw_code"],
        code_parts=code.hash_parts(entry),
        description=entry["description"],
        columns={name: column["description"] for name, column in entry["columns"].items()},
        unique_key=_read_columns(key),
        full_refresh=config.get("full_refresh"),
        tags=tuple(sorted(entry["tags"])),
        meta=entry["meta"] | (config.get("meta") or {}),
    )


def _read_columns(written: object) -> tuple[str, ...]:
    """Give the names of columns. There are none if one is an expression."""
    listed = written.split(",") if isinstance(written, str) else written
    names = [str(name).strip() for name in listed] if isinstance(listed, list) else []
    return tuple(name.strip('"') for name in names) if all(map(_COLUMN.fullmatch, names)) else ()


def _list_parents(entry: Entry) -> tuple[str, ...]:
    return tuple(sorted(set(entry["depends_on"].get("nodes", ()))))


def _is_elsewhere(entry: Entry, database: str) -> bool:
    return str(entry["database"]).strip('"').lower() != database.lower()


def _read_source(entry: Entry, database: str) -> DbtSource:
    meta = entry["source_meta"] | entry["meta"] | entry["config"] | entry["config"].get("meta", {})

    def read_age(name: str) -> int | None:
        age = (entry.get("freshness") or {}).get(name) or {}
        is_whole = age.get("count") is not None and age.get("period")
        return int(age["count"] * _SECONDS[age["period"]]) if is_whole else None

    return DbtSource(
        id=entry["unique_id"],
        group=entry["source_name"],
        name=entry["name"],
        file=entry["original_file_path"],
        is_in_database=not (_is_elsewhere(entry, database) or {*meta} & _OUTSIDE),
        schema=entry["schema"],
        identifier=entry["identifier"],
        description=entry["description"],
        loaded_at=entry.get("loaded_at_query") or entry.get("loaded_at_field"),
        warn_after=read_age("warn_after"),
        error_after=read_age("error_after"),
    )


def _read_test(entry: Entry, code: _Code) -> DbtTest:
    config, generic = entry["config"], entry.get("test_metadata") or {}
    arguments, parents = generic.get("kwargs", {}), _list_parents(entry)
    is_unit = entry["resource_type"] == "unit_test"
    error_if = str(config.get("error_if", "!= 0"))
    return DbtTest(
        id=entry["unique_id"],
        name=entry["name"],
        file=code.locate(entry),
        kind="unit" if is_unit else generic.get("name", "singular"),
        description=entry.get("description") or "",
        attached_to=entry["depends_on"]["nodes"][0] if is_unit else entry.get("attached_node"),
        parents=parents,
        columns=_read_columns(
            arguments.get("combination_of_columns") or arguments.get("column_name")
        ),
        only_warns=str(config.get("severity")).lower() == "warn",
        error_if=None if error_if.replace(" ", "") in ("!=0", ">0", "<>0", ">=1") else error_if,
        where=config.get("where"),
    )
