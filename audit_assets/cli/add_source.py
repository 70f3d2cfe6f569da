"""`audit-assets add-source`: draft a source's declaration from a file or a database table."""

import os
import re
import shlex
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from audit_assets.cli.options import command, command_line
from audit_assets.drafting.draft import Draft, make_name
from audit_assets.drafting.writing import MARK, list_questions, write_yaml
from audit_assets.engines.local import connect, map_errors
from audit_assets.errors import DeclarationError, FileRefusedError, Origin, UsageError
from audit_assets.plain_text import printable
from audit_assets.project.loading import load_project
from audit_assets.project.model.feeds import FromDatabase
from audit_assets.project.model.formats import Format
from audit_assets.project.model.tables import Project
from audit_assets.project.parsing.documents import parse_yaml
from audit_assets.project.parsing.formats import read_format
from audit_assets.project.parsing.values import IDENTIFIER, PLAIN_NAME
from audit_assets.project.problems import collect_problems
from audit_assets.redaction import redact
from audit_assets.settings import DELIVERY_AUDIT, PROJECT_FILE, Settings

_FRESHNESS = {"freshness": {"warn_after": "26h", "error_after": "50h"}}


@command("add-source")
@click.argument(
    "file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--database", metavar="URL", help="A SQLAlchemy URL, in place of FILE.")
@click.option("--table", metavar="NAME", help="With --database: the table or view.")
@click.option("--name", help="The source's name. [default: that of the file or table]")
@click.option("--format", "written", metavar="YAML", help="Settings for FILE: '{sheet: Vendas}'.")
def add_source(
    settings: Settings,
    file: Path | None,
    database: str | None,
    table: str | None,
    name: str | None,
    written: str | None,
) -> None:
    """Draft a source from all the values of FILE, or of a table, into models/bronze/."""
    if bool(file) == bool(database) or bool(database) != bool(table) or (written and database):
        raise UsageError("Give a FILE, or --database and --table. --format is for a FILE.")
    project = _load(settings)
    draft = Draft(name or _choose_name(file, table or ""), [])
    path = _find_place(project, draft.name)
    with (
        tempfile.TemporaryDirectory(prefix="audit-assets-draft-") as folder,
        closing(connect(Path(folder) / "draft.duckdb", project)) as con,
        map_errors(),
    ):
        if file:
            from audit_assets.drafting.files import draft_from_file

            given, draft.format = _read_format(written or "{}")
            try:
                draft_from_file(con, draft, file, given, project.timezone, Path(folder))
            except FileRefusedError as refusal:
                way = "Nothing was written. Give a setting of format as --format '{KEY: VALUE}'."
                raise FileRefusedError(f"{refusal}\n{way}") from None
            landing = shlex.quote(str(settings.data.landing / draft.name))
            step = f"mkdir -p {landing} && cp {shlex.quote(str(file))} {landing} && "
        else:
            from audit_assets.drafting.databases import draft_from_table

            url, shown, step = _choose_url(database or "", draft.name)
            draft.feed = {"database": shown, "table": table}
            draft_from_table(con, draft, FromDatabase(url=url, table=table), project, Path(folder))
    _write(settings, path, draft)
    click.echo(f"Wrote {path}: {len(draft.columns)} columns, from {draft.rows:,} rows.")
    if questions := list_questions(draft):
        click.echo(f"These are marked {MARK} there")
        click.echo(printable("\n".join(f"  {question}" for question in questions)))
    click.echo(f"Next: {step}{command_line('run')}")


def _load(settings: Settings) -> Project:
    root = settings.project_dir
    if root == DELIVERY_AUDIT.resolve() or not (root / PROJECT_FILE).is_file():
        raise UsageError(
            "add-source writes into a project of your own. Make one here with "
            "`audit-assets init . --empty`, or name one with --project."
        )
    with suppress(DeclarationError):  # It may be waiting for this very source.
        return load_project(root, settings.target)
    return Project(name=root.name, root=root, tables={})


def _choose_name(file: Path | None, table: str) -> str:
    """A file's name is taken without its day and its extensions."""
    stem = file.name.partition(".")[0] if file else table.rpartition(".")[2]
    return make_name(re.sub(r"[-_ ]*\d{2,}[-_\d]{4,}", "", stem) if file else stem)


def _find_place(project: Project, name: str) -> Path:
    if not IDENTIFIER.fullmatch(name):
        raise UsageError(f'"{name}" cannot name a source. Give --name {PLAIN_NAME}.')
    path = project.root / "models" / "bronze" / f"{name}.yml"
    if path.exists() or f"bronze.{name.lower()}" in map(str.lower, project.tables):
        raise UsageError(f"{name} is declared already, and nothing is overwritten. Give --name.")
    return path


def _read_format(written: str) -> tuple[Format, dict[str, Any]]:
    with collect_problems(Origin("--format")) as problems:
        node = parse_yaml(written, "--format", problems)
        given = read_format(node)
    return given, node.plain()


def _choose_url(url: str, name: str) -> tuple[str, str, str]:
    """Give the URL to read, what the declaration says of it, and what to do before a run."""
    variable = min(
        (key for key, value in os.environ.items() if value == url and key != "_"), default=None
    )
    if (found := re.fullmatch(r"(sqlite:///)([^/~].*)", url)) and not variable:
        url = f"{found[1]}{Path(found[2]).resolve()}"  # A run would look from the project's folder.
    if variable or redact(url, url) != url:
        step = "" if variable else f"export {name.upper()}_URL='the URL, with its password' && "
        return url, f"{{{{ env_var('{variable or f'{name.upper()}_URL'}') }}}}", step
    return url, url, ""


def _write(settings: Settings, path: Path, draft: Draft) -> None:
    """Add a freshness rule if the project gives none. Leave no declaration that does not load."""
    path.parent.mkdir(parents=True, exist_ok=True)
    own = path.relative_to(settings.project_dir).as_posix()
    for config in ({}, _FRESHNESS):
        path.write_text(write_yaml(draft, config), encoding="utf-8")
        try:
            load_project(settings.project_dir, settings.target)
            return
        except DeclarationError as error:
            problems = [p for p in error.problems if p.origin.file == own or own in p.message]
        if not problems:
            return
    path.unlink()
    raise DeclarationError(problems)
