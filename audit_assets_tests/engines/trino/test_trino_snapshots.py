"""Releases are read in place, and upkeep spares what they name."""

import json

import pytest

from audit_assets.engines.changes import Comment, Drop, Patch, Replace
from audit_assets.engines.opening import open_engine
from audit_assets.errors import BrokeError
from audit_assets_tests.engines import trino_cluster
from audit_assets_tests.engines.trino.test_trino_failures import address_of, data_files
from audit_assets_tests.sales import declare_latest_sales, declare_sales, land_sales, sale

pytestmark = pytest.mark.engines("trino")


@pytest.fixture
def engine(workspace):
    declare_sales(workspace)
    with open_engine(workspace.data, workspace.project) as engine:
        yield engine


def uploaded(engine, select, becomes=None):
    local = engine.local_stage(becomes=becomes)
    engine.local.execute(f"create table {local} as {select}")
    return engine.adopt(local)


def read(engine, pin):
    """A pinned version, which must be the same through Trino and straight from its files."""
    relation = engine.pinned(pin)
    rows = engine.rows(f"select * from {relation} order by 1")
    files = engine.to_local(f"select * from {relation}")
    assert engine.local.execute(f"from {files} order by 1").fetchall() == rows
    return rows


def test_the_manifest_names_a_snapshot_that_any_client_can_read_after_a_rebuild(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace, release=True)
    land_sales(workspace, 1, sale("a"), sale("b"))
    workspace.run().good()
    manifest = json.loads((workspace.data.current_release / "manifest.json").read_text())
    pin = manifest["tables"]["silver.latest_sales"]["snapshot"]
    assert not list(workspace.data.published.rglob("*.parquet"))

    land_sales(workspace, 2, sale("c", 2))
    workspace.run(full_refresh=True).good()
    count = f"select count(*) from {pin['table']}"
    port = address_of(workspace).port
    assert trino_cluster.ask(port, count) == [[3]]
    assert trino_cluster.ask(port, f"{count} for version as of {pin['snapshot_id']}") == [[2]]


def test_upkeep_compacts_and_expires_all_but_what_releases_name(workspace, engine, monkeypatch):
    monkeypatch.setattr("audit_assets.engines.trino.upkeep.MOST_SMALL_FILES", 4)
    pins = []

    def publish(change):
        engine.publish([change], [])
        engine.clear_stage()
        pins.append(engine.pin("gold.n"))

    def append(n, keys=None):
        publish(Patch("gold.n", uploaded(engine, f"select {n} as n"), ("n",), keys, ("n",)))

    publish(Replace("gold.n", uploaded(engine, "select 'old' as word", "gold.n")))
    publish(Replace("gold.n", engine.stage("select 1 as n union select 2", becomes="gold.n")))
    append(3, keys=uploaded(engine, "select 1 as n"))
    for n in range(4, 10):
        append(n)
    everything = [(n,) for n in range(2, 10)]
    kept = [pins[0], pins[2], pins[-1]]

    stamp = engine.write_stamp("gold.n")
    assert stamp.startswith(f"{pins[-1]['snapshot_id']}:")

    engine.maintain(kept)
    assert engine.pin("gold.n") == pins[-1]
    assert engine.write_stamp("gold.n") == stamp
    assert engine.rows("select n from gold.n order by n") == everything
    assert [read(engine, pin) for pin in kept] == [[("old",)], [(2,), (3,)], everything]
    with pytest.raises(BrokeError, match="is gone"):
        engine.pinned(pins[1])
    address = address_of(workspace)
    files = f'select count(*) from {address.prefix}gold."n$files"'
    assert trino_cluster.ask(address.port, files) == [[1]]

    monkeypatch.setattr("audit_assets.engines.trino.upkeep.EXPIRED_AT_ONCE", 1)
    append(10)
    engine.maintain(pins[-1:])
    assert read(engine, pins[-1]) == [*everything, (10,)]
    assert len(data_files(workspace)) == 2

    appended = engine.write_stamp("gold.n")
    trino_cluster.ask(address.port, f"alter table {address.prefix}gold.n rename column n to m")
    assert len({stamp, appended, engine.write_stamp("gold.n")}) == 3


def test_a_draft_that_is_not_published_and_a_dropped_table_leave_no_files(workspace, engine):
    engine.publish([Replace("gold.n", uploaded(engine, "select 1 as n", "gold.n"))], [])
    published = data_files(workspace)
    engine.stage("select 2 as n", becomes="gold.n")
    engine.stage("select 3 as n", becomes="gold.other")
    assert len(data_files(workspace)) == 3
    engine.clear_stage()
    assert data_files(workspace) == published
    assert engine.rows("from gold.n") == [(1,)]
    engine.publish([Drop("gold.n")], [])
    engine.clear_stage()
    assert (engine.kind("gold.n"), data_files(workspace)) == (None, set())


def test_descriptions_reach_the_catalog_and_do_not_outlive_their_table(workspace, engine):
    address = address_of(workspace)

    def definition():
        return trino_cluster.ask(address.port, f"show create table {address.prefix}gold.n")[0][0]

    first = Replace("gold.n", uploaded(engine, 'select 1 as "N.o"', "gold.n"))
    engine.publish([first, Comment("gold.n", "One row", {"N.o": "It's a number"})], [])
    assert "COMMENT 'One row'" in definition()
    assert "COMMENT 'It''s a number'" in definition()
    engine.publish([Replace("gold.n", engine.stage("from gold.n", becomes="gold.n"))], [])
    assert "COMMENT" not in definition()
    assert engine.describe("gold.n") == {"N.o": "INTEGER"}
