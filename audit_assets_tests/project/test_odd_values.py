"""Whatever stands in the place of a value, loading succeeds or reports a problem."""

import json
import random
from contextlib import suppress
from pathlib import Path

import yaml

from audit_assets.errors import DeclarationError
from audit_assets_tests.project.shop import load

FRESHNESS = "{warn_after: 26h, error_after: {count: 3, period: day}}"
DOCUMENTS = {
    "audit_project.yml": f"""
        name: shop
        timezone: UTC
        schedule: {{cron: "0 6 * * *", timezone: UTC}}
        retention: {{releases: 2, history: 9d}}
        monitor_interval: 30s
        target: a
        targets: {{a: {{type: postgres, url: "postgresql://localhost/a", threads: 1}}}}
        vars: {{a: 1}}
        custom_configs: [own]
        kpis: [{{label: A, table: daily, value: a, by: a, examples: b, format: money}}]
        sources: {{+freshness: {FRESHNESS}, sales: {{+expected: {{cron: "0 6 * * *"}}}}}}
        models: {{+freshness: {FRESHNESS}, +meta: {{a: 1}}, gold: {{+release: true, +tags: [a]}}}}
        """,
    "models/bronze/sales.yml": """
        sources:
          - name: sales
            config:
              format: {encoding: utf-8, delimiter: ";", null_values: [NA], max_columns: 9}
              history: {skip: {mix: Varies}, waiver: {reason: New, owner: A, until: "2026-03-02"}}
              max_rejected: 5
              event_time: [day]
              persist_docs: {relation: true}
            columns:
              - name: day
                data_type: date
                aliases: [dia]
                tests: [accepted_range: {min_value: "2020-01-01"}]
              - name: n
                data_type: integer
                tests: [accepted_values: {values: [1], config: {where: a}}]
        """,
    "models/silver/latest.yml": """
        models:
          - name: daily
            config: {materialized: incremental, unique_key: [day], deadline: "0 9 * * *"}
            columns: [{name: a, tests: [relationships: {to: latest, field: a, error_if: ">1%"}]}]
            tests:
              - reconciles: {to: latest, measures: {a: {here: a, there: b}}}
              - expression: {expression: a, name: b}
              - unique: {columns: [a, b]}
          - {name: latest, config: {grain: a}}
        """,
}
ODD = [
    None,
    "",
    True,
    0,
    -1,
    1.5,
    10**30,
    "x",
    "{{",
    "\0",
    "é/..",
    [],
    [None],
    [[1]],
    {},
    {"a": {}},
]


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def try_odd_values(root: Path, per_place: int) -> int:
    documents = {path: yaml.safe_load(text) for path, text in DOCUMENTS.items()}
    sound = {path: json.dumps(document) for path, document in documents.items()}
    assert len(load(root, sound).tables) == 3
    chance, tried = random.Random(0), 0
    for path, document in documents.items():
        for holder, key in list(places(document)):
            original = holder[key]
            for holder[key] in chance.sample(ODD, per_place):
                with suppress(DeclarationError):
                    load(root, sound | {path: json.dumps(document)})
                tried += 1
            holder[key] = original
    return tried


def test_no_odd_value_ends_in_a_traceback(tmp_path):
    assert try_odd_values(tmp_path, per_place=1) > 100
