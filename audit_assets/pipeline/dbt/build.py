"""Runs `dbt build` on a private database, and opens what it built."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from audit_assets.errors import BrokeError
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.dbt.copies import ORIGIN, find_kept_copy
from audit_assets.pipeline.dbt.inputs import provide_bronze, start_database
from audit_assets.project.dbt.manifest import condense_manifest
from audit_assets.project.dbt.mirror import Finished, Mirror, hash_project
from audit_assets.project.dbt.reading import store_manifest
from audit_assets.project.model.dbt import list_dbt_models
from audit_assets.project.model.dbt_project import DbtProject, DbtSource, Manifest
from audit_assets.project.problems import collect_problems
from audit_assets.sql.quoting import literal, quote

_HERE = Path(__file__).parent
_BUILT, _OUT = "_dbt", "audit_assets_out"


@dataclass(frozen=True)
class NodeResult:
    status: str
    """As dbt names it: success, pass, warn, fail, error, skipped, and others."""
    message: str
    failures: int
    compiled: str


@dataclass(frozen=True)
class Build:
    run: RunContext
    finished: Finished
    results: Mapping[str, NodeResult]
    """By the id of a node, test or hook."""
    folder: Path
    """What is kept if the build is published."""
    attached: ExitStack

    @property
    def errors(self) -> dict[str, str]:
        failed = ("error", "partial success")
        return {name: r.message for name, r in self.results.items() if r.status in failed}

    @property
    def is_success(self) -> bool:
        """Some versions of dbt end well although a hook failed."""
        return self.finished.is_success and not self.errors

    def find_stored(self, node_id: str) -> str | None:
        """Give what the last hook stored: a view's rows, a source's time, or offending rows."""
        return self._find(_OUT, node_id, "stored")

    def find_table(self, schema: str, name: str) -> str | None:
        return self._find(_BUILT, schema, name)

    def list_unstored(self) -> list[str]:
        """List the nodes on which the last hook failed."""
        schemas = f"from duckdb_schemas() where database_name = '{_OUT}' and not internal"
        named = (name for (name,) in self.run.engine.rows(f"select schema_name {schemas}"))
        return [name for name in named if not self.find_stored(name)]

    def _find(self, database: str, schema: str, name: str) -> str | None:
        found = self.run.engine.rows(
            f"select 1 from duckdb_tables() where database_name = '{database}' and "
            f"lower(schema_name) = lower({literal(schema)}) and "
            f"lower(table_name) = lower({literal(name)})"
        )
        return f"{database}.{quote(schema)}.{quote(name)}" if found else None


@contextmanager
def build_in_private(run: RunContext, dbt: DbtProject) -> Iterator[Build]:
    """Whatever is not moved out of the build's folder is gone at the end."""
    # Always in one place, since dbt parses everything again if its database moves.
    work = run.data.state / "dbt"
    draft = work / "draft"
    with ExitStack() as stack:
        with collect_problems(run.project.origins["dbt"]):
            mirror = Mirror(dbt.settings, run.project.root, work)
            stack.enter_context(mirror.hold())
            shutil.rmtree(draft, ignore_errors=True)
            stack.callback(shutil.rmtree, draft, ignore_errors=True)
            database = draft / "built" / "database" / mirror.profile.file_name
            finished = _run_build(run, dbt, mirror, draft, database)
            results = _read_results(run, dbt, mirror, finished)
        attached = stack.enter_context(ExitStack())
        for name, file in ((_BUILT, database), (_OUT, draft / "out.duckdb")):
            if file.exists():
                run.engine.rows(f"attach {literal(str(file))} as {name} (read_only)")
                attached.callback(run.engine.rows, f"detach {name}")
        yield Build(run, finished, results, draft / "built", attached)


def _run_build(
    run: RunContext, dbt: DbtProject, mirror: Mirror, draft: Path, database: Path
) -> Finished:
    profile, output = mirror.profile, mirror.profile.output
    own = None if profile.path == ":memory:" else dbt.settings.project_dir / profile.path
    origin = f"the target {profile.target} with the database {profile.path}"
    setup = start_database(run, dbt.manifest, own, find_kept_copy(run, origin), database)
    (draft / "built" / ORIGIN).write_text(origin)
    setup += provide_bronze(run, database, draft / "bronze")
    setup.append(f"attach {literal(str(draft / 'out.duckdb'))} as {_OUT}")
    (draft / "setup.json").write_text(json.dumps(setup))
    (draft / "plugin").mkdir()
    shutil.copyfile(_HERE / "guard.py", draft / "plugin" / "audit_assets_guard.py")
    private = {
        "path": str(database),
        "keep_open": True,
        "attach": [_make_read_only(attachment) for attachment in output.get("attach") or ()],
        "module_paths": [*(output.get("module_paths") or ()), str(draft / "plugin")],
        "plugins": [*(output.get("plugins") or ()), {"module": "audit_assets_guard"}],
    }
    macros = (_HERE / "gate.sql").read_text(encoding="utf-8")
    mirror.prepare(private, macros, "{{ audit_assets_finish(results) }}")
    nodes = (model.node for model in list_dbt_models(run.project))
    timed = [node.id for node in nodes if isinstance(node, DbtSource) and node.has_freshness]
    run.progress("dbt build")
    return mirror.run(
        "build",
        *["--full-refresh"] * run.invocation.full_refresh,
        variables={
            "_AUDIT_ASSETS_DBT_SETUP": str(draft / "setup.json"),
            "_AUDIT_ASSETS_DBT_SOURCES": json.dumps(timed),
        },
    )


def _make_read_only(attachment: Mapping[str, Any]) -> Mapping[str, Any]:
    if attachment.get("path") == ":memory:":
        return attachment
    options = (attachment.get("options") or {}).items()
    kept = {key: value for key, value in options if key.lower() not in ("read_only", "read_write")}
    return {**attachment, "read_only": True, "options": kept}


def _read_results(
    run: RunContext, dbt: DbtProject, mirror: Mirror, finished: Finished
) -> dict[str, NodeResult]:
    """Read what became of each node, if dbt built the very project that was loaded."""
    if (written := mirror.read_artifact("run_results.json")) is None:
        raise BrokeError(f"`dbt build` failed: {finished.output}")
    if _drop_settings(manifest := condense_manifest(mirror)) != _drop_settings(dbt.manifest):
        if not run.is_plan:
            store_manifest(run.project.root, hash_project(dbt.settings), manifest)
        raise BrokeError(
            "The dbt project, or a variable that shapes it, has changed since it was loaded, so "
            "nothing of this build was published. Run again; in Dagster, reload the code first."
        )
    return {
        result["unique_id"]: NodeResult(
            result["status"],
            mirror.clean(result["message"] or ""),
            result["failures"] or 0,
            result.get("compiled_code") or "",
        )
        for result in written["results"]
    }


def _drop_settings(manifest: Manifest) -> Manifest:
    """Leave out the settings of models, as one may hold the time at which dbt parsed it."""
    nodes = (
        replace(
            n, code_parts={k: v for k, v in n.code_parts.items() if not k.startswith("config ")}
        )
        for n in manifest.nodes
    )
    return replace(manifest, nodes=tuple(nodes))
