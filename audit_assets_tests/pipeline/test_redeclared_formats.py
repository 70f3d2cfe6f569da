"""Every key of `format`, on a source or on a column, counts in what its batches mean."""

from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from audit_assets.pipeline.sources.differences import list_differences
from audit_assets.pipeline.sources.readings import make_reading
from audit_assets.project.model.tables import Project
from audit_assets.state.ledger import Batch
from audit_assets_tests.ingest.harness import source_of
from audit_assets_tests.pipeline.test_redeclaration import KEY, declare, live, reload

COLUMNS = "at timestamp, n double"
JSON = {"file": "a.json", "conventions": {"records": "orders"}}


@pytest.fixture
def reading_of(workspace):
    with workspace.opened() as run:
        project: Project = replace(run.project, timezone="America/Sao_Paulo")
    return lambda source: make_reading(project, source)


def own(column, **settings):
    return {"formats": {column: settings}}


CHANGES = [
    ({}, {"header": False}, {}, "format.header"),
    ({}, {"header": True, "truncate_fractions": False}, {}, None),
    ({"header": False}, {"header": False, "columns": "n double, at timestamp"}, {}, "the order"),
    ({}, {"quote": "none"}, {}, "format.quote"),
    ({}, {"ends_before": "Notas"}, {}, "format.ends_before"),
    ({}, {"ends_before": "Notas", "quote": "none", "header": False}, JSON, None),
    ({}, {"records": "refunds"}, JSON, "format.records"),
    ({}, {"records": "$.orders[*]"}, JSON, None),
    ({}, {"records": "orders"}, {"file": "unrecorded.json"}, "format.records"),
    ({}, {"records": "orders"}, {}, None),
    ({"records": "orders"}, {}, JSON, "format.records"),
    ({"epoch": "s"}, {"epoch": "ms"}, {}, "format.epoch"),
    ({"truncate_fractions": True}, {}, {}, "format.truncate_fractions"),
    ({}, {"epoch": "s", "truncate_fractions": True}, {}, None),
    ({"epoch": "s"}, own("at", epoch="s"), {}, None),
    ({}, own("at", timezone="UTC"), {}, "format.timezone of column at"),
    ({}, own("at", timezone="UTC"), {"conventions": {"at.timezone": "UTC"}}, None),
    ({}, own("at", timezone="America/Sao_Paulo"), {"conventions": {"at.timezone": "UTC"}}, "zone"),
    ({}, own("n", decimal="."), {"conventions": {"n.decimal": ","}}, "decimal of column n"),
    (own("n", decimal=","), own("n", decimal=",") | {"decimal": "."}, {}, None),
    ({}, own("at", date_order="mdy"), {"conventions": {"at.date_order": "dmy"}}, "date_order"),
    ({}, own("n", null_values=("999",)), {}, "null_values of column n"),
    ({}, {"aliases": {"n": ("total.n",)}}, JSON | {"extra_columns": ("Total",)}, "are nested"),
    ({}, {"aliases": {"n": ("total.n",)}}, JSON, None),
    ({}, {"aliases": {"n": ("../n",)}}, JSON, "were not loaded"),
]


def test_a_change_concerns_the_batches_that_it_may_read_differently(reading_of):
    plain = Batch(1, KEY, "a.csv", "", date(2026, 3, 1), False, datetime(2026, 3, 1, tzinfo=UTC))
    for before, after, batch, named in CHANGES:
        old, new = (source_of(**{"columns": COLUMNS} | settings) for settings in (before, after))
        differences = list_differences(new, reading_of(old), reading_of(new), was_live=True)
        found = [d.what for d in differences if d.concerns(replace(plain, **batch))]
        assert named in found[0] if named else not found, (before, after)


def test_a_reading_without_the_newer_keys_has_the_id_that_ledgers_store(reading_of):
    source = source_of(COLUMNS, aliases={"n": ("Total",)}, decimal=",", null_values=("?",))
    assert reading_of(source).id == "0cf63c2bf2cc"


def test_another_path_is_blocked_until_the_files_are_read_again(workspace):
    declare(workspace, records="gross")
    workspace.land("feed/1.json", '{"gross": [{"id": 1, "v": "a"}], "net": [{"id": 1, "v": "b"}]}')
    workspace.run().good()
    declare(workspace, records="net")
    assert "format.records was 'gross' and is 'net'" in workspace.run()[KEY].message
    reload(workspace, KEY)
    workspace.run().good()
    assert live(workspace) == ["b"]
