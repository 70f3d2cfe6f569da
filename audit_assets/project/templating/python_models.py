"""Models written in Python: `def model(dbt, session)`, returning a pandas DataFrame."""

import ast
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from audit_assets.errors import Origin
from audit_assets.project.model.invocation import Bindings, Invocation
from audit_assets.project.model.tables import Model, Project
from audit_assets.project.parsing.documents import Node
from audit_assets.project.problems import MistakeError, Problems, collect_problems
from audit_assets.project.templating import python_rowwise, scripts
from audit_assets.project.templating.compiler import bind_names
from audit_assets.project.templating.discovery import Discovery
from audit_assets.project.templating.scope import ProjectInfo, Scope

if TYPE_CHECKING:
    from pandas import DataFrame

_TRACKING = ("changes", "touched")


@dataclass(frozen=True)
class Script:
    file: str
    tree: ast.Module
    parameters: tuple[str, ...]

    def function_of(self, node: ast.AST) -> str:
        """Return `config.get` for a call of `dbt.config.get`; empty if it is no `dbt` call."""
        if not isinstance(node, ast.Call):
            return ""
        owner, _, name = ast.unparse(node.func).partition(".")
        return name if owner in ("dbt", self.parameters[0]) else ""

    def calls(self, *functions: str) -> Iterator[ast.Call]:
        calls = [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]
        calls.sort(key=lambda call: (call.lineno, call.col_offset))
        return (call for call in calls if self.function_of(call) in functions)

    def table_of(self, call: ast.Call, info: ProjectInfo) -> str:
        function = self.function_of(call)
        first = call.args[0] if call.args else None
        is_nested = isinstance(first, ast.Call) and self.function_of(first) in ("ref", "source")
        if function in _TRACKING and is_nested:
            assert isinstance(first, ast.Call)
            return self.table_of(first, info)
        what = f"The table in dbt.{function}()"
        names = [scripts.read_constant(argument, what, self.file) for argument in call.args]
        if function in _TRACKING:
            return info.table_key(str(names[-1]) if names else "")
        return (info.model_key if function == "ref" else info.source_key)(*names)


def parse(text: str, file: str) -> Script:
    tree = scripts.parse_python(text, file)
    function = scripts.find_function(tree, "model")
    parameters = [*function.args.posonlyargs, *function.args.args] if function else []
    if len(parameters) not in (1, 2):
        raise MistakeError(
            "A Python model defines model(dbt, session), which returns a DataFrame.",
            Origin(file, function.lineno if function else 1),
        )
    return Script(file, tree, tuple(parameter.arg for parameter in parameters))


def read_config(script: Script, problems: Problems) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for call in script.calls("config"):
        if call.args or any(keyword.arg is None for keyword in call.keywords):
            problems.add(Origin(script.file, call.lineno), "Write dbt.config(key=value, ...).")
        for keyword in call.keywords:
            with problems.collecting(origin := Origin(script.file, keyword.lineno)):
                if keyword.arg in found:
                    raise MistakeError(f'"{keyword.arg}" is set by two config() calls. Keep one.')
                if keyword.arg:
                    value = scripts.read_constant(keyword.value, keyword.arg, script.file)
                    found[keyword.arg] = Node.of(value, keyword.arg, origin, problems)
    return found


def discover(info: ProjectInfo, model: Model, script: Script, problems: Problems) -> Discovery:
    """Find its inputs. It counts as using `as_of`, since code can read the clock unseen."""
    found = Discovery(names={"as_of"})
    found.names |= {node.attr for node in ast.walk(script.tree) if isinstance(node, ast.Attribute)}
    followed = [argument for call in script.calls(*_TRACKING) for argument in call.args]
    read_whole = set()
    for call in script.calls("ref", "source", *_TRACKING):
        with problems.collecting(Origin(script.file, call.lineno)):
            key = script.table_of(call, info)
            found.inputs[key] = None
            if script.function_of(call) in _TRACKING:
                found.tracked[key] = None
            elif call not in followed:
                read_whole.add(key)
    # Run on the new rows alone, it would not give a full build's rows. So it is given all.
    is_users_own = "is_incremental" in found.names or model.incremental_strategy == "append"
    reads_one_table = len(found.inputs) == 1 and not read_whole
    is_rowwise = reads_one_table and python_rowwise.is_rowwise(
        script.tree, {"dbt", script.parameters[0]}
    )
    if not is_rowwise and not is_users_own:
        found.tracked.clear()

    scope = Scope(info, model, Invocation(as_of=date.min), Bindings(), loaded=False)
    custom = {key: scope.config.get(key) for key in info.custom_configs}
    for call in script.calls("var", "env_var", "config.get", "config.require"):
        function = script.function_of(call)
        first = call.args[0] if call.args else None
        name = str(first.value) if isinstance(first, ast.Constant) else None
        if function == "env_var":
            found.values[f"env_var {name}"] = os.environ.get(name or "")
        elif function == "var":
            found.values[f"var {name}"] = info.vars.get(name) if name else dict(info.vars)
        elif name is None:
            found.values["config"] = custom
        else:
            with problems.collecting(Origin(script.file, call.lineno)):
                is_required = function == "config.require" and not any(script.calls("config.set"))
                read = scope.config.require if is_required else scope.config.get
                found.values[f"config {name}"] = read(name)
    found.code.append(ast.unparse(_WithoutConfig(script).visit(script.tree)))
    return found


def run_python_model(
    project: Project,
    model: Model,
    invocation: Invocation,
    bindings: Bindings,
    fetch: Callable[[str], "DataFrame"],
) -> "DataFrame":
    from audit_assets.project.templating.python_frames import prepare_frame

    info = ProjectInfo.of(project)
    scope = Scope(info, model, invocation, bindings, is_building=True)
    with collect_problems(model.origin):
        script = parse(model.code, model.origin.file)
        # `dbt.changes(dbt.ref("x"))` must not fetch all of x only to name it.
        for call in script.calls(*_TRACKING):
            call.args = [ast.copy_location(ast.Constant(script.table_of(call, info)), call)]

    def rows(relation: str) -> "DataFrame":
        return fetch(f"select * from {relation}")

    def followed(follow: Callable[[str], str], name: str) -> "DataFrame":
        relation = scope.read(info.table_key(name))
        return rows(follow(relation) if model.tracked else relation)

    def own_rows() -> "DataFrame":
        if not bindings.is_incremental:
            raise MistakeError("dbt.this() has rows only while dbt.is_incremental is true.")
        return rows(bindings.relation(model.key))

    dbt: Any = SimpleNamespace(
        ref=lambda *names: rows(scope.read(info.model_key(*names))),
        source=lambda *names: rows(scope.read(info.source_key(*names))),
        changes=lambda name: followed(scope.changes, name),
        touched=lambda name: followed(scope.touched, name),
        this=own_rows,
        is_incremental=bindings.is_incremental,
        **scope.shared_names(),
    )
    with (
        scripts.run_module(script.tree, script.file, model.key) as module,
        bind_names(scope.names()),
    ):
        result = module.model(*(dbt, None)[: len(script.parameters)])
    no_rows = f"select * from {bindings.relation(model.key)} where false"
    stored = partial(fetch, no_rows) if bindings.is_incremental else None
    return prepare_frame(result, model, project.timezone, stored)


class _WithoutConfig(ast.NodeTransformer):
    """Leaves out what does not decide rows: `dbt.config(...)` statements and docstrings."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        is_config = self._script.function_of(node.value) == "config"
        return None if is_config or isinstance(node.value, ast.Constant) else node
