"""The tables that dbt builds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from audit_assets.project.model.dbt_project import DbtNode, DbtSource, DbtTest
from audit_assets.project.model.tables import Model, Project

DBT_LAYER = "dbt"
SOURCE_LAYER = "dbt_sources"


@dataclass(frozen=True, kw_only=True)
class DbtModel(Model):
    """A model, seed or snapshot of dbt's, or the one row that tells how new a source is."""

    language: Literal["dbt"] = "dbt"
    node: DbtNode | DbtSource = field(repr=False)
    tests: Mapping[str, DbtTest] = field(default_factory=dict, repr=False)
    """By the name of the check that shows each."""
    reads_outside: bool = False
    """It reads data that is no table of this project."""
    accumulates: bool = False
    """dbt builds it on its earlier rows."""

    @property
    def keeps_its_past(self) -> bool:
        return self.accumulates


def list_dbt_models(project: Project) -> list[DbtModel]:
    return [model for model in project.models if isinstance(model, DbtModel)]


def list_dbt_inputs(project: Project) -> list[str]:
    """List the sources in Bronze that the dbt project reads."""
    read = {key for model in list_dbt_models(project) for key in model.upstream}
    return [key for key, table in project.tables.items() if table.layer == "bronze" and key in read]
