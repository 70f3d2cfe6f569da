"""Reads the public surface off the product, from outside, as lists of names by section."""

import difflib
import inspect
import json
import re
from enum import StrEnum
from pathlib import Path
from unittest import mock

import click

import audit_assets
from audit_assets.cli import main
from audit_assets_tests.compatibility.projects import (
    HOLDS,
    TODAY,
    ago,
    declare,
    land,
    land_an_order,
    sales,
)
from audit_assets_tests.release import tills


def commands():
    context = click.Context(main)
    named = {f" {name}": main.get_command(context, name) for name in main.list_commands(context)}
    return {
        f"audit-assets{name}": [_parameter(parameter) for parameter in command.params]
        for name, command in {"": main, **named}.items()
    }


def _parameter(parameter):
    """As in a usage line, with dots if it may be repeated."""
    if isinstance(parameter, click.Argument):
        text = "ARGUMENT"
    else:
        text = "/".join([*parameter.opts, *parameter.secondary_opts])
        choices = getattr(parameter.type, "choices", ["VALUE"])
        text += "" if parameter.is_flag else f" {'|'.join(choices)}"
    text += "..." if parameter.multiple or parameter.nargs == -1 else ""
    return f"{text} (required)" if parameter.required else text


def environment_variables():
    files = Path(audit_assets.__file__).parent.rglob("*.py")
    code = "\n".join(file.read_text(encoding="utf-8") for file in files)
    return {"environment variables": re.findall(r"\bAUDIT_ASSETS_[A-Z_]+", code)}


def exported_names():
    return {"exported names": [_export(name) for name in audit_assets.__all__]}


def _export(name):
    thing = getattr(audit_assets, name)
    if inspect.isclass(thing):
        bases = [base.__name__ for base in thing.__mro__[1:-2]]
        return f"class {name}({', '.join(bases)})"
    parameters = inspect.signature(thing).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return f"{name}{inspect.Signature(bare)}"


def dagster_names(workspace):
    workspace.copy_delivery_audit()
    workspace.edit("audit_project.yml", "\nmodels:", "\nrun_on_arrival: true\nmodels:")
    definitions = audit_assets.build_definitions(workspace.project_dir, workspace.root / "data")
    graph = definitions.resolve_asset_graph()
    assets = {key: graph.get(key) for key in graph.get_all_asset_keys()}
    return {
        "Dagster assets": [f"{k.to_user_string()} in {a.group_name}" for k, a in assets.items()],
        "Dagster checks": [key.to_user_string() for key in graph.asset_check_keys],
        "Dagster jobs": [job.name for job in definitions.jobs],
        "run config of the recovery jobs": [
            f"{job.name}.{field}"
            for job in definitions.jobs[1:]
            for field in job.run_config_schema.config_type.fields
        ],
        "Dagster schedules": [schedule.name for schedule in definitions.schedules],
        "Dagster sensors": [sensor.name for sensor in definitions.sensors],
        "Dagster resources and their run config": [
            f"{name}.{field}"
            for name, resource in definitions.resources.items()
            for field in resource.to_config_schema().as_field().config_type.fields
        ],
    }


def delivery_audit_tables(workspace, program):
    land_an_order(workspace)
    run = program.json("run")
    tables = [*(key for key in run["tables"] if key != "release.current"), "audit.ledger"]
    return {
        "KPIs of the Delivery Audit": list(run["kpis"]),
        **{
            f"columns of {table}": [
                f"{column['column_name']} {column['column_type'].lower()}"
                for column in program.query(f"describe {table}")
            ]
            for table in tables
        },
    }


UNKNOWN = "zzz"
_SOURCE = "sources: [{name: s, columns: [{name: c, data_type: text}], %s}]"
_MODEL = "models: [{name: m, %s}]"
_TEST = _MODEL % "data_tests: [%s]"
_UNIT_TEST = "unit_tests: [{name: t, model: m, %s}]"
_TESTS = (
    *("not_null", "unique", "accepted_values", "accepted_range"),
    *("relationships", "expression", "reconciles"),
)
_PLACES = {
    "audit_project.yml": {
        "keys of the project file": "zzz: 1",
        "keys of dbt": "dbt: {zzz: 1}",
        "keys of retention": "retention: {zzz: 1}",
        "keys of a calendar": "schedule: {zzz: 1}",
        "keys of a duration": "run_deadline: {zzz: 1}",
        "values of a duration's period": "run_deadline: {count: 1, period: zzz}",
        "keys of a target": "targets: {t: {zzz: 1}}",
        "values of a target's type": "targets: {t: {type: zzz}}",
        "keys of a KPI": "kpis: [{zzz: 1}]",
        "values of a KPI's format": "kpis: [{label: a, table: m, value: b, format: zzz}]",
    },
    "models/properties.yml": {
        "keys of a properties file": "zzz: 1",
        "keys of a group of sources": "sources: [{name: g, tables: [], zzz: 1}]",
        "keys of a source": _SOURCE % "zzz: 1",
        "keys of a source's column": "sources: [{name: s, columns: [{zzz: 1}]}]",
        "values of data_type": "sources: [{name: s, columns: [{name: c, data_type: zzz}]}]",
        "keys of a source's config": _SOURCE % "config: {zzz: 1}",
        "values of extract": _SOURCE % "config: {extract: zzz}",
        "keys of a from with database": _SOURCE % "config: {from: {database: a, zzz: 1}}",
        "keys of a from with files": _SOURCE % "config: {from: {files: a, zzz: 1}}",
        "keys of a from with python": _SOURCE % "config: {from: {python: a, zzz: 1}}",
        "keys of a from with table": _SOURCE % "config: {from: {table: a.b, zzz: 1}}",
        "keys of a layout": _SOURCE % "config: {layouts: {a: {zzz: 1}}}",
        "keys of format": _SOURCE % "config: {format: {zzz: 1}}",
        "values of date_order": _SOURCE % "config: {format: {date_order: zzz}}",
        "keys of freshness": _SOURCE % "config: {freshness: {zzz: 1}}",
        "keys of history": _SOURCE % "config: {history: {zzz: 1}}",
        "keys of history's skip": _SOURCE % "config: {history: {skip: {zzz: A reason.}}}",
        "values of a column's role": _SOURCE % "config: {history: {roles: {c: zzz}}}",
        "keys of a waiver": _SOURCE % "config: {history: {waiver: {zzz: 1}}}",
        "keys of persist_docs": _SOURCE % "config: {persist_docs: {zzz: 1}}",
        "keys of a seed's config": "seeds: [{name: m, config: {zzz: 1}}]",
        "keys of a unit test": _UNIT_TEST % "zzz: 1",
        "keys of a unit test's input": _UNIT_TEST % "given: [{zzz: 1}]",
        "keys of a unit test's overrides": _UNIT_TEST % "overrides: {zzz: 1}",
        "keys of restatement": _MODEL % "config: {restatement: {zzz: 1}}",
        "keys of a model": _MODEL % "zzz: 1",
        "keys of a model's column": _MODEL % "columns: [{zzz: 1}]",
        "keys of a model's config": _MODEL % "config: {zzz: 1}",
        **{
            f"values of {key}": _MODEL % f"config: {{{key}: zzz}}"
            for key in ("materialized", "incremental_strategy", "on_schema_change")
        },
        "data tests": _TEST % "zzz",
        **{f"keys of the test {test}": _TEST % f"{{{test}: {{zzz: 1}}}}" for test in _TESTS},
        "values of severity": _TEST % "{not_null: {column_name: c, severity: zzz}}",
        "keys of a measure": _TEST % "{reconciles: {to: m, measures: {n: {zzz: 1}}}}",
    },
    "checks/c.sql": {"keys of a SQL check's config": "{{ config(zzz=1) }} from {{ ref('m') }}"},
    "models/silver/m.sql": {"names in templates": "select {{ zzz }}"},
}
_SOUND = {
    "audit_project.yml": """
name: shop
sources: {+freshness: {error_after: 50h}}
models: {+freshness: {error_after: 50h}, +grain: c, +release: true}
""",
    "models/properties.yml": "",
    "checks/c.sql": "select * from {{ ref('m') }} as m where false",
    "models/silver/m.sql": "select 1 as c",
}


def declarations(workspace, program):
    """What may be written in each place: all that `validate` weighs to correct an unknown word."""
    offered = set()

    class Recorder(difflib.SequenceMatcher):
        def set_seq1(self, known):
            if self.b == UNKNOWN:
                offered.add(known)
            super().set_seq1(known)

    found = {}
    for path, places in _PLACES.items():
        for place, text in places.items():
            is_added = path == "audit_project.yml"
            declare(workspace, _SOUND | {path: _SOUND[path] + text if is_added else text})
            with mock.patch("difflib.SequenceMatcher", Recorder):
                program("validate", exits=2)
            found[place] = list(offered - {"c"})  # the source's own column can be skipped too
            offered.clear()
    return found


_PROBED = {
    "audit_project.yml": _SOUND["audit_project.yml"]
    + "kpis: [{label: Rows, table: probe, value: count(*)}]",
    "models/bronze/s.yml": """
sources:
  - name: s
    config: {max_rejected: 1}
    columns: [{name: c, data_type: integer}]
    data_tests: [{expression: {expression: c > 1, severity: warn, reason: It is a probe.}}]
""",
    "models/silver/probe.py": """
import json, pathlib
import audit_assets

def model(dbt, session):
    seen = {"dbt": dir(dbt), "status": audit_assets.status().to_json()}
    seen["config"] = [name for name in dir(dbt.config) if callable(getattr(dbt.config, name))]
    for name in ("flags", "target", "model", "exceptions", "adapter"):
        seen[name] = dir(getattr(dbt, name))
    pathlib.Path(dbt.env_var("PROBES"), "model.json").write_text(json.dumps(seen))
    return dbt.source("s")[["c"]]
""",
    # These two use the names that work but are never offered as a correction.
    "models/silver/m.sql": """
{{ config(materialized='probing') }}
{% for value, name in zip([1], ['c']) %}
select {{ literal(value) }} as {{ quote(name) }}, {{ value | literal }} as {{ 'd' | quote }}
{% endfor %}
""",
    "models/silver/m.yml": """
models:
  - name: m
    data_tests:
      - dbt_utils.accepted_range: {column_name: c, min_value: 1}
      - dbt_utils.expression_is_true: {expression: c = d}
      - dbt_utils.unique_combination_of_columns: {combination_of_columns: [c, d]}
      - expression_is_true: {expression: c = d}
      - {test_name: unique_combination_of_columns, combination_of_columns: [c, d]}
""",
    "materializations/probing.py": """
import json, pathlib

def build(context):
    pathlib.Path(context.env_var("PROBES"), "context.json").write_text(json.dumps(dir(context)))
    return f"select * from {context.sql} as built"
""",
}
_KEYED_BY_USERS = {
    "tables",
    "kpis",
    "columns",
    "files",
    "sha256",
    "skipped",
    "lineage",
    "examples",
    "kpis_before",
}
_CUT = "models/bronze/cut_waiting.yml"
_TRUST = ("trusted", "tables", "to_json")


def batches_json(workspace, program):
    """It takes a batch that was accepted and one that was retracted to show every key."""
    declare(workspace, {path: HOLDS[path] for path in ("audit_project.yml", _CUT)})
    for day in map(ago, range(2, 17)):
        land(workspace, "cut_waiting", day, sales(day))
    program("run")
    land(workspace, "cut_waiting", ago(1), sales(ago(1), rows=4))
    program("run", exits=1)
    program("accept", "cut_waiting", "--reason", "Real")
    program("run")
    backtest = program.json("backtest", "cut_waiting")
    program("retract", "1", "--reason", "Wrong")
    return {
        "keys of batches --json": _paths(program.json("batches")),
        "keys of backtest --json": _paths(backtest),
    }


def releases_json(workspace, program):
    """It takes two releases and a rollback to show every key."""
    tills.mistaken(workspace)
    program("rollback", "--reason", "Wrong")
    return {
        "keys of releases --json": _paths(program.json("releases")),
        "keys of diff --json": _paths(program.json("diff")),
        "keys of rollback.json": _paths(
            json.loads((workspace.data.current_release / "rollback.json").read_text())
        ),
    }


def results(workspace, program):
    """What a small project's run shows to its own code, and what is said of it afterwards.

    The program's environment must name the workspace in `PROBES`, and a receiver that is down.
    """
    declare(workspace, _PROBED)
    workspace.land(f"s/s_{TODAY}.csv", "c", *range(1, 30), "many")
    plan = program.json("plan")
    run = program.json("run")
    in_model = json.loads((workspace.root / "model.json").read_text())
    statuses = [in_model.pop("status")]  # taken while a run is under way
    in_model["context"] = json.loads((workspace.root / "context.json").read_text())
    manifest = json.loads((workspace.root / "data/published/current/manifest.json").read_text())
    drill = program.json("drill", "--fault", "scaled", exits=1)
    program("watchdog", "--once")
    statuses.append(program.json("status"))
    set_aside = program.query("describe failures.bronze__s__set_aside")
    workspace.land(f"s/s_{TODAY}_wrong.csv", "c", "few", "many")
    exit_codes = {
        "published": run["exit_code"],
        "blocked": program.exit_code("run"),
        "untrusted": program.exit_code("query", "select * from probe"),
        "bad usage": program.exit_code("run", "--select", UNKNOWN),
        "broke": program.exit_code("report", "--output", workspace.root / "model.json/page.html"),
    }
    return {
        **{f"attributes of {name}": _public(names) for name, names in in_model.items()},
        "keys of run --json": _paths(run),
        "keys of plan --json": _paths(plan),
        "keys of status --json": [path for status in statuses for path in _paths(status)],
        "keys of drill --json": _paths(drill),
        "keys of manifest.json": _paths(manifest),
        "values of a table's status": _values_beside("unchanged"),
        "values of a table's state": _values_beside("trusted"),
        "values of a check's verdict": _values_beside("learning"),
        "values of an alert's kind": _values_beside("recovered"),
        "columns of rows set aside": [column["column_name"] for column in set_aside],
        "exit codes": [f"{code} {meaning}" for meaning, code in exit_codes.items()],
        **_returned(workspace, statuses[-1]["tables"]["silver.probe"]),
    }


def _returned(workspace, json_fields):
    """These objects have internals too, so only what the manual names is looked for."""
    where = {"project_dir": workspace.project_dir, "data_dir": workspace.root / "data"}
    trust = audit_assets.status(**where)
    refusal = None
    try:
        audit_assets.read("silver.probe", **where)
    except audit_assets.UntrustedError as error:
        refusal = error
    documented = {
        "status()": (trust, _TRUST),
        "status().tables[name]": (trust.tables["silver.probe"], json_fields),
        "UntrustedError": (refusal, ("table", "trust")),
        "UntrustedError.trust": (getattr(refusal, "trust", None), json_fields),
    }
    return {
        f"attributes of {name}": [field for field in fields if hasattr(thing, field)]
        for name, (thing, fields) in documented.items()
    }


def _public(names):
    return [name for name in names if not name.startswith("_")]


def _paths(value, path=()):
    """The dotted path of each key, with `*` for an entry of a list or a name that a user chose."""
    if path[-1:] == ("sample",):  # rows of the user's table
        return []
    if isinstance(value, list):
        return [found for item in value for found in _paths(item, (*path, "*"))]
    if not isinstance(value, dict):
        return []
    if path and path[-1] in _KEYED_BY_USERS:
        return _paths(list(value.values()), path)
    return [
        found
        for key, item in value.items()
        for found in (".".join((*path, key)), *_paths(item, (*path, key)))
    ]


def _values_beside(value):
    """All values of the package's enumeration that has this one, wherever it is defined."""
    ours = [
        kind for kind in StrEnum.__subclasses__() if kind.__module__.startswith("audit_assets.")
    ]
    return [member.value for kind in ours if value in list(kind) for member in kind]
