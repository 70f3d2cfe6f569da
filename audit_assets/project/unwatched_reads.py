"""Finds the models that take data from where no check has seen it."""

import ast
import re
from collections.abc import Iterator
from datetime import date

from audit_assets.project.model.invocation import Bindings, Invocation
from audit_assets.project.model.tables import Model, Project
from audit_assets.project.templating.templates import render_model
from audit_assets.sql.analysis import analyze

_CLIENTS = frozenset(
    {
        *("sqlalchemy", "sqlite3", "psycopg", "psycopg2", "pymysql", "mysql", "pyodbc", "trino"),
        *("requests", "httpx", "urllib", "urllib3", "http", "socket", "ftplib", "paramiko"),
        *("boto3", "fsspec", "s3fs", "dlt", "pymongo", "subprocess"),
    }
)
_OPENERS = ("open", "connect", "urlopen", "create_engine")
_CURE = "Declare it as a source with from, and read it with source()."


def list_unwatched_reads(project: Project, today: date) -> Iterator[str]:
    sources = {table.provider.lower(): table.name for table in project.watched.values()}
    for model in project.models:
        if model.language == "python" and (found := _find_python_read(model)):
            yield f"{model.key} {found}, so no check sees the data before it does. {_CURE}"
        for name in _list_sql_reads(project, model, today) if model.language == "sql" else ():
            if name in sources:
                yield (
                    f"{model.key} names {name} directly, so it is not held when that table fails. "
                    f"Write {{{{ source('{sources[name]}') }}}}."
                )
            else:
                yield f"{model.key} reads {name}, which is not watched. {_CURE}"


def _list_sql_reads(project: Project, model: Model, today: date) -> list[str]:
    invocation = Invocation(today, which="validate", log=lambda message: None)
    found = []
    for is_incremental in {False, model.materialized == "incremental"}:
        compiled = render_model(project, model, invocation, Bindings(is_incremental))
        for select in filter(None, (compiled.sql, compiled.affected_keys)):
            analysis = analyze(select)
            own = {key.lower() for key in (*model.inputs, model.key)}
            names = analysis.tables
            if analysis.statement is None:  # Then they are all of its words.
                written = re.findall(r"(?i)\b(?:from|join|pivot)\s+(\w+\.\w+)", select)
                names = [name.lower() for name in written]
            found += [name for name in names if name not in own]
            found += [f"{name}()" for name in analysis.table_functions]
    return list(dict.fromkeys(found))


def _find_python_read(model: Model) -> str | None:
    """Python cannot be proved to read nothing, so this finds the usual ways only."""
    for node in ast.walk(ast.parse(model.code)):
        match node:
            case ast.Import(names=names):
                modules = [alias.name for alias in names]
            case ast.ImportFrom(module=str(module)):
                modules = [module]
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                if name in _OPENERS or name.startswith(("read_", "scan_")):
                    return f"calls {name}()"
                continue
            case _:
                continue
        if clients := _CLIENTS.intersection(name.partition(".")[0] for name in modules):
            return f"imports {min(clients)}"
    return None if model.inputs else "reads no table of the project"
