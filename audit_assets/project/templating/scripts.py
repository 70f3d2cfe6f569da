"""Parses users' Python files at load, and runs them only when their table is built."""

import ast
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from audit_assets.errors import AuditAssetsError, BrokeError, Origin
from audit_assets.project.problems import MistakeError, collect_problems


def parse_python(text: str, file: str) -> ast.Module:
    try:
        tree = ast.parse(text, file)
        compile(tree, file, "exec", dont_inherit=True)  # Finds what the parser alone lets pass.
    except (SyntaxError, ValueError) as error:
        origin = Origin(file, getattr(error, "lineno", None))
        raise MistakeError(f"Not valid Python: {error.args[0]}.", origin) from None
    return tree


def find_function(tree: ast.Module, name: str) -> ast.FunctionDef | None:
    functions = (node for node in reversed(tree.body) if isinstance(node, ast.FunctionDef))
    return next((function for function in functions if function.name == name), None)


def read_constant(node: ast.expr, what: str, file: str) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise MistakeError(
            f"{what} is read without running the file, so write it out as a constant.",
            Origin(file, node.lineno),
        ) from None


@contextmanager
def run_module(tree: ast.Module, file: str, table: str) -> Iterator[ModuleType]:
    """Run the file as a fresh module. An error in it, or in the block, names file and line."""
    module = ModuleType(f"audit_assets_script_{id(tree)}")
    sys.modules[module.__name__] = module  # Dataclasses look their module up there.
    try:
        exec(compile(tree, file, "exec", dont_inherit=True), vars(module))
        yield module
    except AuditAssetsError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == file]
        origin = Origin(file, lines[-1] if lines else None)
        if isinstance(error, MistakeError):
            with collect_problems(origin):
                raise
        raise BrokeError(
            f"{origin}: building {table} raised {type(error).__name__}: {error}"
        ) from error
    finally:
        del sys.modules[module.__name__]
