"""`audit-assets init`: a project of one's own."""

import json
import os
import shlex
import shutil
from pathlib import Path

import click

from audit_assets.cli.options import command
from audit_assets.errors import Origin, UsageError
from audit_assets.project.dbt.profile import read_yaml
from audit_assets.project.problems import collect_problems
from audit_assets.settings import DBT_PROJECT_FILE, DELIVERY_AUDIT, PROJECT_FILE, Settings

_STARTER = DELIVERY_AUDIT.with_name("starter")
_MODELS = "\nmodels:\n"
_RESTATEMENT = """\
  # A change of code that alters or removes more of the published rows waits for `accept`.
  +restatement: {error_if: ">5%"}
"""
"""The templates lack it, since the built-in Delivery Audit only warns of a restatement."""
_FOR_DBT = """\
name: {name}
timezone: UTC # business days and schedules; for example America/Sao_Paulo
schedule: "0 6 * * *"

dbt: # Its models are the tables dbt.<name>.
  project_dir: {project_dir}
  executable: {executable}

sources:
  +freshness: {{warn_after: 26h, error_after: 50h}}

models:
  +freshness: {{warn_after: 26h, error_after: 50h}}
  +deadline: {{cron: "0 9 * * *"}}
  # A change of code that alters or removes more of the published rows waits for `accept`.
  +restatement: {{error_if: ">5%"}}
"""


@command("init")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--empty", is_flag=True, help="A minimal project, not a copy of the Delivery Audit.")
@click.option(
    "--dbt",
    metavar="PATH",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A project that puts the dbt project in PATH behind the gate.",
)
@click.option("--dbt-executable", metavar="FILE", help="With --dbt: its dbt. [default: dbt]")
def init(
    settings: Settings, folder: Path, empty: bool, dbt: Path | None, dbt_executable: str | None
) -> None:
    """Copy the Delivery Audit into DIR, to change it or add to it, or guard a dbt project."""
    if (dbt and empty) or (dbt_executable and not dbt):
        raise UsageError("--dbt cannot go with --empty, and --dbt-executable needs --dbt.")
    if dbt:
        _init_for_dbt(folder, dbt.resolve(), dbt_executable or "dbt")
    else:
        _copy_template(settings, folder, empty)


def _init_for_dbt(folder: Path, dbt: Path, executable: str) -> None:
    if not (dbt / DBT_PROJECT_FILE).is_file():
        raise UsageError(f"There is no {DBT_PROJECT_FILE} in {dbt}. Give --dbt that file's folder.")
    if folder.resolve() == dbt:
        raise UsageError("Nothing is written into the dbt project. Choose another folder for DIR.")
    if (folder / PROJECT_FILE).exists():
        raise UsageError(
            f"{folder / PROJECT_FILE} exists, and init overwrites nothing. Choose another folder, "
            "or add to that file: dbt: {project_dir: PATH}"
        )
    if not shutil.which(executable):
        raise UsageError(
            f'There is no program "{executable}". Name the dbt that this project uses, such as '
            "--dbt-executable .venv/bin/dbt."
        )
    with collect_problems(Origin(DBT_PROJECT_FILE)):
        name = read_yaml(dbt / DBT_PROJECT_FILE).get("name", dbt.name)
    written = {
        "name": f"{name}",
        "project_dir": os.path.relpath(dbt, folder.resolve()),
        "executable": str(Path(executable).absolute()) if "/" in executable else executable,
    }
    quoted = {key: json.dumps(text, ensure_ascii=False) for key, text in written.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PROJECT_FILE).write_text(_FOR_DBT.format(**quoted), encoding="utf-8")
    click.echo(f"Created a project in {folder} that guards the dbt project in {dbt}")
    click.echo(f"Next: cd {shlex.quote(str(folder))} && audit-assets validate && audit-assets run")


def _copy_template(settings: Settings, folder: Path, empty: bool) -> None:
    template = _STARTER if empty else DELIVERY_AUDIT
    files = [path.relative_to(template) for path in template.rglob("*") if path.is_file()]
    if taken := [file for file in sorted(files) if (folder / file).exists()]:
        raise UsageError(
            f"{folder / taken[0]} exists, and init overwrites nothing. Choose another folder."
        )
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(template / file, folder / file)
    settings_text = (folder / PROJECT_FILE).read_text(encoding="utf-8")
    guarded = settings_text.replace(_MODELS, _MODELS + _RESTATEMENT, 1)
    (folder / PROJECT_FILE).write_text(guarded, encoding="utf-8")
    here = shlex.quote(str(folder))
    what = "a minimal project" if empty else "a copy of the Delivery Audit"
    click.echo(f"Created {what} in {folder}")
    if not empty and settings.data.landing.exists():
        data = shlex.quote(str(settings.data.root))
        click.echo(f"Carry on with your data: audit-assets run --project {here} --data-dir {data}")
    else:
        move = "" if folder.resolve() == Path.cwd() else f"cd {here} && "
        click.echo(f"Next: {move}audit-assets {'run' if empty else 'demo'}")
