"""Loads a project: reads every declaration, and reports every mistake."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

from audit_assets.errors import Origin
from audit_assets.project.assembly import Assembler
from audit_assets.project.dbt.reading import read_dbt_project
from audit_assets.project.dbt.tables import DbtTables
from audit_assets.project.model.dbt import DbtModel
from audit_assets.project.model.identifiers import attach_identifiers
from audit_assets.project.model.tables import Model, Project, Source, WatchedTable
from audit_assets.project.parsing import config_keys
from audit_assets.project.parsing.config import ConfigSchema, layers_along, read_layers
from audit_assets.project.parsing.data_tests import BUILT_IN_CHECKS
from audit_assets.project.parsing.documents import parse_yaml
from audit_assets.project.parsing.files import SEED_LAYER, File, Files, find_files, read_file
from audit_assets.project.parsing.properties import DeclaredTables, Properties
from audit_assets.project.parsing.table_names import TableNames
from audit_assets.project.problems import MistakeError, Problems, collect_problems, suggest
from audit_assets.project.project_file import ProjectFile, read_kpis, read_project_file
from audit_assets.project.seeds import assemble_seed, make_seed_schema
from audit_assets.project.templating.compiler import load_macros
from audit_assets.project.templating.materializations import read_materialization
from audit_assets.project.templating.scope import BUILT_IN_NAMES, ProjectInfo
from audit_assets.project.templating.sql_checks import read_check
from audit_assets.project.unit_tests import attach_unit_tests
from audit_assets.project.validation import consistency, graph, timing
from audit_assets.project.watched import find_view_on_watched
from audit_assets.settings import DBT_PROJECT_FILE, PROJECT_FILE
from audit_assets.sql.time_zones import load_zone


def load_project(
    project_dir: Path,
    target: str | None = None,
    *,
    today: date | None = None,
    refresh_dbt: bool = False,
) -> Project:
    """Load it, or raise `DeclarationError`. `today` only bounds how far ahead a waiver may end.

    Whatever is to build asks for `refresh_dbt`, which has dbt parse its project if that changed.
    """
    root = Path(project_dir).resolve()
    with collect_problems(Origin(PROJECT_FILE)) as problems:
        if not (root / PROJECT_FILE).is_file() and (root / DBT_PROJECT_FILE).is_file():
            raise MistakeError(
                f"There is no such file in {root}. Its {DBT_PROJECT_FILE} is not read, and so "
                "neither are its models. To put this dbt project behind the gate, make a project "
                "beside it with: audit-assets init DIR --dbt PATH"
            )
        if not (root / PROJECT_FILE).is_file():
            raise MistakeError(
                f"There is no such file in {root}. Point --project at a folder that has one, "
                "or make one with: audit-assets init DIR"
            )
        files = find_files(root, problems)
        settings, declared = _read_yaml(root, files, target, problems)
        if "dbt" in settings.project.origins:
            settings = _read_dbt(settings, refresh_dbt, problems)
        project = _assemble(settings, declared, files, problems)
        if not problems:  # A faulty model's inputs are not all known.
            project = attach_unit_tests(project, declared.unit_tests)
        project = attach_identifiers(project)
        project = replace(project, kpis=tuple(read_kpis(settings.kpis, project)))

        today = today or datetime.now(load_zone(project.timezone)).date()
        for table in project.tables.values():
            consistency.check_rules(table, today, BUILT_IN_CHECKS, problems)
        _check_release_names(project, problems)
        if not (project.tables or project.dbt or problems):
            raise MistakeError("The project has no source and no model. Add one under models/.")
        for problem in timing.find_impossible_limits(project):
            problems.add(problem.origin, problem.message)
    return project


def _read_yaml(
    root: Path, files: Files, target: str | None, problems: Problems
) -> tuple[ProjectFile, DeclaredTables]:
    settings, declared, files_read = None, DeclaredTables(), 0
    with problems.collecting(Origin(PROJECT_FILE)):
        document = parse_yaml(read_file(root, PROJECT_FILE).text, PROJECT_FILE, problems)
        settings = read_project_file(document, root, target)
    for file in files.properties:
        with problems.collecting(Origin(file.path)):
            declared.read(parse_yaml(file.text, file.path, problems))
            files_read += 1
    if settings is None or files_read < len(files.properties):
        problems.raise_if_any()  # Going on would only report all that those files declare missing.
    assert settings is not None
    return settings, declared


def _read_dbt(settings: ProjectFile, refresh: bool, problems: Problems) -> ProjectFile:
    project, dbt = settings.project, None
    with problems.collecting(project.origins["dbt"]):
        if settings.dbt:
            dbt = read_dbt_project(settings.dbt, project.root, refresh=refresh)
    if dbt is None:
        problems.raise_if_any()  # Going on would only report its models missing.
    elif dbt.is_gated and project.target.type != "duckdb":
        message = f"dbt's tables are published on DuckDB only, not on {project.target.type}."
        problems.add(project.origins["dbt"], f"{message} Use the default target.")
    return replace(settings, project=replace(project, dbt=dbt))


def _assemble(
    settings: ProjectFile, declared: DeclaredTables, files: Files, problems: Problems
) -> Project:
    project = settings.project
    custom = {file.name: read_materialization(file, problems) for file in files.materializations}
    custom_keys = [*project.custom_configs, *(key for m in custom.values() for key in m.configs)]
    project = replace(
        project,
        custom_configs=tuple(dict.fromkeys(custom_keys)),
        macros={file.path: file.text for file in files.macros},
        materializations={name: project.root / m.file.path for name, m in custom.items()},
    )
    sources = {f"bronze.{source.name}": source for source in declared.sources}
    models = {file.key: file for file in files.models}
    _check_distinct("Source", ((s.name, s.origin) for s in declared.sources), problems)
    seeds = {f"{SEED_LAYER}.{file.name}": file for file in files.seeds}
    dbt = DbtTables(project.dbt, [*sources]) if project.dbt and project.dbt.is_gated else None
    named = [(file.key, Origin(file.path)) for file in files.models]
    _check_distinct("Model", [*(dbt.list_names() if dbt else ()), *named], problems)
    dbt_paths = dbt.paths if dbt else {}
    in_layer = [file for file in files.models if seeds and file.parts[0].lower() == SEED_LAYER]
    _check_distinct("Seed", ((f.name, Origin(f.path)) for f in in_layer + files.seeds), problems)
    _check_distinct("Layer", {f.parts[0]: Origin(f.path) for f in files.models}.items(), problems)
    for kind, group in (("Check", files.checks), ("Materialization", files.materializations)):
        _check_distinct(kind, ((file.name, Origin(file.path)) for file in group), problems)

    macros = load_macros(project.macros, problems)
    for name in macros.keys() & BUILT_IN_NAMES:
        problems.add(macros[name].origin, f'"{name}" is built in. Give the macro another name.')
    keys = {**sources, **dbt_paths, **seeds, **models}
    zone, own_keys = project.timezone, project.custom_configs
    info = ProjectInfo(keys, zone, project.target, project.vars, macros, own_keys)
    assembler = Assembler(
        project.root,
        info,
        ConfigSchema("source", config_keys.source_keys(zone), own_keys),
        ConfigSchema("model", config_keys.model_keys(zone, custom), own_keys),
        custom,
        problems,
    )

    tables: dict[str, Source | Model] = {}
    paths = {key: (*filter(None, [s.group]), s.name) for key, s in sources.items()}
    layers = read_layers(settings.sources, {*paths.values()}, assembler.source_keys, project.name)
    for key, source in sources.items():
        tables[key] = assembler.assemble_source(source, layers_along(paths[key], layers))
    info = info.with_sources(tables.values())
    assembler = replace(assembler, info=info)

    schema = make_seed_schema(zone, own_keys)
    properties = _match_properties(declared.seeds, TableNames(seeds), schema, problems)
    layers = read_layers(settings.seeds, {f.parts for f in files.seeds}, schema, project.name)
    for key, file in seeds.items():
        own = properties.get(key) or Properties(file.name, Origin(file.path))
        tables[key] = assemble_seed(assembler, schema, file, own, layers_along(file.parts, layers))

    schema = assembler.model_keys
    properties = _match_properties(declared.models, TableNames(models), schema, problems)
    paths = dbt_paths | {key: file.parts for key, file in models.items()}
    layers = read_layers(settings.models, {*paths.values()}, assembler.model_keys, project.name)
    if dbt:
        lower = {key: layers_along(path, layers) for key, path in dbt_paths.items()}
        tables |= {table.key: table for table in dbt.assemble(assembler, lower)}
    for key, file in models.items():
        own = properties.get(key) or Properties(file.name, Origin(file.path))
        tables[key] = assembler.assemble_model(file, own, layers_along(file.parts, layers))

    _attach_checks(files.checks, info, tables, problems)
    _check_dbt_reads(tables, problems)
    for table in tables.values():
        if isinstance(table, Model) and (problem := find_view_on_watched(table, tables)):
            problems.add(table.origin, problem)
    # dbt builds all of its tables at once, and reads only Bronze.
    order = graph.sort_for_build(tables, problems).values()
    in_turn = sorted(order, key=lambda t: (t.layer != "bronze", not isinstance(t, DbtModel)))
    return replace(project, tables={table.key: table for table in (in_turn if dbt else order)})


def _check_dbt_reads(tables: dict[str, Source | Model], problems: Problems) -> None:
    for table in (table for table in tables.values() if isinstance(table, DbtModel)):
        for rule in table.rules:
            earlier = Source | WatchedTable | DbtModel
            if later := [key for key in rule.reads if not isinstance(tables[key], earlier)]:
                problems.add(
                    rule.origin,
                    f"Check {rule.name} guards {table.key} and reads {later[0]}, which is built "
                    f"after all of dbt's tables. Let it guard {later[0]}.",
                )


def _match_properties(
    declared: list[Properties], info: TableNames, schema: ConfigSchema, problems: Problems
) -> dict[str, Properties]:
    matched: dict[str, Properties] = {}
    for properties in declared:
        name = properties.name
        keys = info.models.get(name, [])
        beside = f"{properties.origin.file.split('/')[1]}.{name}"
        if len(keys) > 1 and beside in keys:
            keys = [beside]
        if len(keys) != 1:
            known = [other for other in info.models if "." not in other]
            problems.add(
                properties.origin,
                f'Several models are named "{name}". Write name: {" or ".join(keys)}.'
                if keys
                else f'These properties are for "{name}", but there is no such {schema.kind}.'
                + suggest(name, known),
            )
            for nodes in properties.configs:
                schema.read_layer(nodes)
        elif first := matched.get(keys[0]):
            message = f"{keys[0]} already has properties, at {first.origin}. Keep one entry."
            problems.add(properties.origin, message)
        else:
            matched[keys[0]] = properties
    return matched


def _attach_checks(
    files: list[File], info: ProjectInfo, tables: dict[str, Source | Model], problems: Problems
) -> None:
    depths = graph.measure_depths(tables, Problems()) if files else {}
    for file in files:
        with problems.collecting(Origin(file.path, 1)):
            if found := read_check(file, info, tables, depths, problems):
                key, rule = found
                tables[key] = replace(tables[key], rules=(*tables[key].rules, rule))


def _check_release_names(project: Project, problems: Problems) -> None:
    first: dict[str, Model] = {}
    for model in sorted(project.released, key=lambda model: model.key):
        other = first.setdefault(model.name.lower(), model)
        if other.layer != model.layer:
            problems.add(
                model.origin,
                f'{model.key} and {other.key} would both be released as "{model.name}". '
                "Rename one, or set release: false on it.",
            )


def _check_distinct(kind: str, named: Iterable[tuple[str, Origin]], problems: Problems) -> None:
    """Refuse names that differ only by case, which engines and some file systems ignore."""
    seen: dict[str, Origin] = {}
    for name, origin in named:
        if name.lower() in seen:
            problems.add(
                origin,
                f'{kind} "{name}" is also declared in {seen[name.lower()]}, letter case aside. '
                "Rename one.",
            )
        seen.setdefault(name.lower(), origin)
