"""A small sound project, which each test bends in one place."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from textwrap import dedent

import pytest

from audit_assets.errors import DeclarationError
from audit_assets.project.loading import load_project
from audit_assets.project.model.invocation import Invocation
from audit_assets.project.model.tables import Model, Project

TODAY = date(2026, 3, 1)
RUN = Invocation(as_of=TODAY)
PROJECT, SOURCES = "audit_project.yml", "models/bronze/sales.yml"
LATEST, LATEST_YML = "models/silver/latest.sql", "models/silver/latest.yml"
DAILY = "models/gold/daily.sql"
FILES = {
    PROJECT: """\
        name: shop
        timezone: America/Sao_Paulo
        custom_configs: [cadence]
        vars: {floor: 0, states: [SP, RJ]}
        sources:
          +freshness: {warn_after: 26h, error_after: 50h}
        models:
          +freshness: {warn_after: 26h, error_after: 50h}
          +tags: [shop]
          gold: {+release: true, +tags: [mart]}
        """,
    SOURCES: """\
        sources:
          - name: sales
            config:
              format: {date_order: dmy, decimal: ","}
            columns:
              - {name: sale_id, data_type: text, aliases: [Venda], data_tests: [not_null]}
              - {name: sold_at, data_type: timestamp}
              - {name: total, data_type: "decimal(12,2)"}
              - {name: note, data_type: text, optional: true}
        """,
    LATEST_YML: """\
        models:
          - name: latest
            description: One row per sale.
            config:
              materialized: incremental
              incremental_strategy: merge
              unique_key: sale_id
              latest_by: sold_at
            columns:
              - name: total
                data_tests:
                  - not_null
                  - accepted_range: {min_value: 0, config: {error_if: ">1%", warn_if: ">0"}}
        """,
    LATEST: "select sale_id, sold_at, total from {{ changes(source('sales')) }}\n",
    DAILY: """\
        {{ config(grain='day') }}
        select cast(sold_at as date) as day, sum(total) as total
        from {{ ref('latest') }} group by day
        """,
}
Edit = str | tuple[str, str] | None
"""A file's whole text; an old part and its replacement; or None for no file."""


def write(root: Path, edits: Mapping[str, Edit] | None = None) -> Path:
    for path, edit in {**FILES, **(edits or {})}.items():
        file = root / path
        if edit is None:
            file.unlink(missing_ok=True)
            continue
        if isinstance(edit, tuple):
            assert edit[0] in dedent(FILES[path])
            text = dedent(FILES[path]).replace(*edit, 1)
        else:
            text = dedent(edit)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    return root


def load(root: Path, edits: Mapping[str, Edit] | None = None, target: str | None = None) -> Project:
    return load_project(write(root, edits), target, today=TODAY)


def problems(root: Path, edits: Mapping[str, Edit], target: str | None = None) -> list[str]:
    with pytest.raises(DeclarationError) as raised:
        load(root, edits, target)
    return [str(problem) for problem in raised.value.problems]


def model(project: Project, key: str = "gold.daily") -> Model:
    found = project.tables[key]
    assert isinstance(found, Model)
    return found


def setting(line: str) -> tuple[str, str]:
    """An edit that adds a top-level key to the project file, on line 2."""
    return "name: shop\n", f"name: shop\n{line}\n"


def on_total(test: str) -> tuple[str, str]:
    """An edit that puts a test on `latest.total`, on line 12."""
    return "- not_null", f"- {test}"


def daily(body: str, config: str = "") -> str:
    """`gold.daily`, with `body` from line 2."""
    return "{{ config(grain='day', " + config + ") }}\n" + body
