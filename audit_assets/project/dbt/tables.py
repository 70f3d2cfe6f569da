"""Makes a table of each model, seed and snapshot of dbt's, and of each source that it checks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from audit_assets.errors import Origin
from audit_assets.project.assembly import Assembler, to_fields
from audit_assets.project.dbt.lineage import Lineage, make_name
from audit_assets.project.dbt.manifest import hash_part
from audit_assets.project.model.dbt import DBT_LAYER, DbtModel
from audit_assets.project.model.dbt_project import DbtNode, DbtProject, DbtSource, DbtTest
from audit_assets.project.model.tables import Ages, Column, Freshness
from audit_assets.project.parsing import values
from audit_assets.project.parsing.config import Config, Layer
from audit_assets.project.parsing.data_tests import BUILT_IN_CHECKS
from audit_assets.project.parsing.documents import Node
from audit_assets.project.problems import MistakeError
from audit_assets.project.validation import consistency

META_KEY = "audit_assets"
NEWEST = "loaded_at"
"""The column of a source's one row that holds the time of its newest row."""
NO_GRAIN = "no test of dbt's and no unique_key shows one"
_LEFT_TO_DBT = (
    *("materialized", "incremental_strategy", "unique_key", "latest_by", "partition_by"),
    *("on_schema_change", "full_refresh"),
)
_OF_ARRIVING_DATA = ("freshness", "loaded_at_field", "history", "event_time")
_UNIQUE_TESTS = ("unique", "unique_combination_of_columns")


class DbtTables:
    def __init__(self, dbt: DbtProject, bronze: Sequence[str]) -> None:
        self._dbt = dbt
        self._lineage = lineage = Lineage(dbt.manifest, bronze)
        self._tests = lineage.group_tests()
        self._read = {key for name in lineage.keys for key in lineage.list_inputs(name)}
        self.paths = {key: self._make_path(name, key) for name, key in lineage.keys.items()}
        """By key, the path under `models:` in the project file."""

    def list_names(self) -> list[tuple[str, Origin]]:
        return [(key, Origin(self._lineage.get(n).file)) for n, key in self._lineage.keys.items()]

    def assemble(self, assembler: Assembler, lower: Mapping[str, list[Layer]]) -> list[DbtModel]:
        """`lower` has the layers of the project file, by key."""
        return [
            self._assemble_table(assembler, self._lineage.get(name), key, lower[key])
            for name, key in self._lineage.keys.items()
        ]

    def _make_path(self, node_id: str, key: str) -> tuple[str, ...]:
        node, (layer, name) = self._lineage.get(node_id), key.split(".")
        if isinstance(node, DbtSource):
            return layer, name
        package = () if node.package == self._dbt.manifest.name else (node.package,)
        return DBT_LAYER, *package, *node.folders, name

    def _assemble_table(
        self, assembler: Assembler, node: DbtNode | DbtSource, key: str, lower: Sequence[Layer]
    ) -> DbtModel:
        origin, (layer, name) = Origin(node.file), key.split(".")
        config = _configure(assembler, node, key, lower)
        fields: dict[str, Any] = {"description": node.description, **to_fields(DbtModel, config)}
        table = DbtModel(
            layer=layer,
            name=name,
            origin=origin,
            path=self._dbt.settings.project_dir / node.file,
            code="",
            node=node,
            tests=_name_checks(self._tests[node.id]),
            inputs=self._lineage.list_inputs(node.id),
            reads_outside=self._lineage.reads_outside(node.id),
            **fields,
        )
        if isinstance(node, DbtSource):
            table = _describe_source(table, node, config)
        else:
            table = self._describe_node(table, node, config)
            if node.other_database:
                assembler.problems.add(
                    origin,
                    f"dbt builds {node.name} in the database {node.other_database}, where it "
                    "would be readable before its audit. Build it in the profile's own database.",
                )
            if node.materialized != "seed":
                assembler.check_freshness(table, config)
        consistency.check_history(table, assembler.problems)
        return replace(table, code_version=hash_part(table.code_parts))

    def _describe_node(self, table: DbtModel, node: DbtNode, config: Config) -> DbtModel:
        is_seed, is_snapshot = node.materialized == "seed", node.materialized == "snapshot"
        is_step = is_seed or (node.materialized == "view" and table.key in self._read)
        grain = table.grain or _infer_grain(node, self._tests[node.id]) or node.unique_key
        if table.no_grain and "no_grain" not in config.inherited:
            grain = table.grain
        parts = dict(node.code_parts)
        for inlined in self._lineage.list_inlined(node.id):
            parts |= {
                f"{name} of {inlined.name}" if name.startswith("config ") else name: part
                for name, part in inlined.code_parts.items()
            }
        if is_seed:
            table = replace(table, freshness=Freshness(reason="a seed is code, and does not age"))
        return replace(
            table,
            code=node.code,
            code_parts=parts,
            columns=tuple(Column(name, description=text) for name, text in node.columns.items()),
            grain=grain,
            no_grain=None if grain else table.no_grain or NO_GRAIN,
            release=config.values.get("release", not is_step),
            tags=tuple(dict.fromkeys((*node.tags, *table.tags))),
            meta={k: v for k, v in node.meta.items() if k != META_KEY} | dict(table.meta),
            reads_outside=table.reads_outside and not is_seed,
            accumulates=is_snapshot or node.materialized == "incremental",
            full_refresh=False if is_snapshot else node.full_refresh,
        )


def _configure(
    assembler: Assembler, node: DbtNode | DbtSource, key: str, lower: Sequence[Layer]
) -> Config:
    layers, origin = list(lower), Origin(node.file)
    if isinstance(node, DbtNode) and META_KEY in node.meta:
        with assembler.problems.collecting(origin):
            own = Node.of(node.meta[META_KEY], f"meta.{META_KEY}", origin, assembler.problems)
            layers.append(assembler.model_keys.read_layer(values.entries(own)))
    config = Config(assembler.model_keys, layers)
    for name in filter(config.settings.__contains__, _LEFT_TO_DBT):
        if name in config.values and name not in config.inherited:
            advice = "Use grain" if name == "unique_key" else "Set it in the dbt project"
            message = f"dbt builds {key}, so {name} would do nothing here. {advice}."
            assembler.problems.add(config.settings[name].origin or origin, message)
        config.drop(name)
    # What is written for a whole folder is meant for its models.
    unfit: Sequence[str] = ()
    if isinstance(node, DbtSource):
        unfit = (*_OF_ARRIVING_DATA, "release", "restatement", "grain")
    elif node.materialized == "seed":
        unfit = _OF_ARRIVING_DATA
    for name in config.inherited.intersection(unfit):
        config.drop(name)
    return config


def _describe_source(table: DbtModel, source: DbtSource, config: Config) -> DbtModel:
    freshness = Freshness(reason="dbt's source has no freshness rule")
    if source.has_freshness:
        ages = (age and timedelta(seconds=age) for age in (source.warn_after, source.error_after))
        freshness = Freshness(loaded_at_field=NEWEST, event=Ages(*(age or None for age in ages)))
    if "freshness" in config.values:
        if table.freshness.arrival != Ages() and not source.has_freshness:
            raise MistakeError(
                f"dbt's source {source.title} has no freshness rule whose limits this could "
                "replace. Give it one in the dbt project, with a loaded_at_field.",
                consistency.origin_of(table, "freshness"),
            )
        own = table.freshness
        freshness = replace(freshness, event=own.arrival, reason=own.reason)
    return replace(
        table,
        description=f"The checks on dbt's source {source.title}. {table.description}".strip(),
        freshness=freshness,
        grain=("source",),
    )


def _infer_grain(node: DbtNode, tests: Sequence[DbtTest]) -> tuple[str, ...]:
    """Give the first key that is tested both unique and not null, on every row."""
    own = [test for test in tests if test.attached_to == node.id and test.columns]
    strict = [test for test in own if not (test.only_warns or test.error_if or test.where)]
    filled = {test.columns[0].lower() for test in strict if test.kind == "not_null"}
    keys = (test.columns for test in strict if test.kind in _UNIQUE_TESTS)
    return next((key for key in keys if filled.issuperset(map(str.lower, key))), ())


def _name_checks(tests: Sequence[DbtTest]) -> dict[str, DbtTest]:
    named: dict[str, DbtTest] = {}
    for test in tests:
        name = make_name(test.name)[:200]
        if name in named or name in (*BUILT_IN_CHECKS, "restatement", "unit_tests"):
            name += f"_{hash_part(test.id)[:6]}"
        named[name] = test
    return named
