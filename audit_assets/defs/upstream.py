"""The user's own Dagster assets that a project's tables name under `upstream_assets`."""

from collections.abc import Sequence, Set
from typing import Any

import dagster as dg

from audit_assets.defs import internals
from audit_assets.errors import DeclarationError, Problem
from audit_assets.project.model.tables import Project, Table
from audit_assets.project.problems import suggest
from audit_assets.project.validation.consistency import origin_of

_SETTING = "upstream_assets"


def list_upstream_assets(project: Project, table: Table) -> list[dg.AssetKey]:
    setting = None if _SETTING in project.custom_configs else table.settings.get(_SETTING)
    written = (setting.value if setting else None) or []
    names = written if isinstance(written, list) else [written]
    return [dg.AssetKey.from_user_string(str(name)) for name in names]


def select_job(project: Project, own: Sequence[dg.AssetsDefinition]) -> dg.AssetSelection:
    """Select the project's assets, and those of the user's that it names."""
    selection = dg.AssetSelection.assets(*own)
    named = [
        (key, origin_of(table, _SETTING))
        for table in project.tables.values()
        for key in list_upstream_assets(project, table)
    ]
    if not named:
        return selection

    class Upstream(dg.AssetSelection):
        """Resolved only once the user has merged these definitions with their own."""

        def resolve_inner(self, asset_graph: Any, allow_missing: bool) -> Set[dg.AssetKey]:
            nodes = {node.key: node for node in asset_graph.asset_nodes}
            known = [key.to_user_string() for key, n in nodes.items() if not internals.is_stub(n)]
            problems = [
                Problem(
                    origin,
                    f'{_SETTING} names "{name}", which these Definitions do not have.'
                    f"{suggest(name, known)} If another code location has it, declare it here "
                    "with dg.AssetSpec.",
                )
                for key, origin in named
                if (name := key.to_user_string()) not in known
            ]
            if problems:
                raise DeclarationError([*dict.fromkeys(problems)])
            # The schedule names no partition, so a partitioned asset keeps a schedule of its own.
            found = (nodes[key] for key, _ in named)
            return {n.key for n in found if n.is_materializable and not n.is_partitioned}

    return selection | Upstream().required_multi_asset_neighbors()
