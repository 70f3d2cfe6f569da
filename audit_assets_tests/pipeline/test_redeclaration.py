import re
import shlex
from datetime import UTC, datetime

import pytest
import yaml

from audit_assets.errors import BlockedError, UsageError
from audit_assets.pipeline import recovery
from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

KEY = "bronze.feed"
NO_HISTORY = {"enabled": False, "reason": "The files are tiny."}


def declare(workspace, kind="text", *, aliases=(), more=None, config=None, name="feed", **format):
    types = {"id": "text", "v": kind, **(more or {})}
    columns = [{"name": n, "data_type": t, "optional": n != "id"} for n, t in types.items()]
    columns[1] |= {"aliases": list(aliases)} if aliases else {}
    config = {"history": NO_HISTORY, **({"format": format} if format else {}), **(config or {})}
    source = {"name": name, "config": config, "columns": columns}
    workspace.write(f"models/bronze/{name}.yml", yaml.safe_dump({"sources": [source]}))


def move(workspace, zone="America/Sao_Paulo"):
    workspace.edit("audit_project.yml", "name: shop", f"name: shop\ntimezone: {zone}")


def reload(workspace, *names):
    with workspace.opened() as run:
        return recovery.retract(run, names, "Misread", reload=True)


def accept(workspace, key=KEY):
    with workspace.opened() as run:
        recovery.accept(run, key, "The old rows are right")


def live(workspace, select="v"):
    with workspace.opened() as run:
        rows = run.engine.rows(f"select {select} from {run.relation(KEY)} as t order by id")
    return [row[0] for row in rows]


NOON = "2026-03-01 12:00:00"
TIMESTAMP, DOUBLE, DATE = ({"kind": kind} for kind in ("timestamp", "double", "date"))
BLOCKED = {
    "format.timezone": (NOON, TIMESTAMP, TIMESTAMP | {"timezone": "Asia/Tokyo"}),
    "format.decimal": ("1.234", DOUBLE | {"decimal": "."}, DOUBLE | {"decimal": ","}),
    "format.date_order": ("01/02/2026", DATE | {"date_order": "dmy"}, DATE | {"date_order": "mdy"}),
    "format.encoding": ("ação", {}, {"encoding": "shift_jis"}),
    "format.delimiter": ("x", {}, {"delimiter": "|"}),
    "format.null_values was not set": ("-999", DOUBLE, DOUBLE | {"null_values": ["-999"]}),
    "format.null_values was ['?']": ("?", {"null_values": ["?"]}, {}),
    "aliases of column v was not set": ("x", {}, {"aliases": ["other"]}),
    "aliases of column v was ['w']": ("x", {"aliases": ["w"]}, {}),
    "column other is newly declared": ("x", {}, {"more": {"other": "text"}}),
    "'VARCHAR' and is 'DOUBLE'": ("1.234", {"decimal": ","}, DOUBLE | {"decimal": ","}),
    "'DATE' and is 'TIMESTAMP": ("2026-03-01", DATE, TIMESTAMP),
    "ZONE' and is 'DATE'": ("2026-03-01", TIMESTAMP, DATE),
    "'BIGINT' and is 'VARCHAR'": ("007", {"kind": "integer"}, {}),
}
SAME = {
    "the detected mark": ("1,5", DOUBLE, DOUBLE | {"decimal": ","}),
    "the detected order": ("13/02/2026", DATE, DATE | {"date_order": "dmy"}),
    "the detected encoding": ("ação", {}, {"encoding": "UTF8", "delimiter": ";"}),
    "a zone without timestamps": ("2026-03-01", DATE, DATE | {"timezone": "Asia/Tokyo"}),
    "a wider decimal": ("1.5", {"kind": "decimal(5,1)"}, {"kind": "decimal(12,3)"}),
    "plain digits": ("12", {}, {"kind": "integer"}),
    "a null that no row has": ("1.5", DOUBLE, DOUBLE | {"null_values": ["-999", "?"]}),
    "names that no file has": ("x", {}, {"aliases": ["w"], "more": {"fresh": "text"}}),
}


def load_then_redeclare(workspace, value, before, after):
    declare(workspace, **before)
    workspace.land("feed/1.csv", "id;v;other", f"a;{value};y")
    workspace.run().good()
    declare(workspace, **after)


@pytest.mark.contract("postgres")
@pytest.mark.parametrize("named", BLOCKED)
def test_a_change_of_meaning_is_blocked_until_it_is_undone(workspace, named):
    load_then_redeclare(workspace, *BLOCKED[named])
    stored = workspace.contents(KEY)
    outcomes = workspace.run()
    assert outcomes.failed == {KEY: "blocked"}
    assert named in outcomes[KEY].message
    assert f"retract {KEY} --reload" in outcomes[KEY].message
    declare(workspace, **BLOCKED[named][1])
    workspace.run().good()
    assert workspace.contents(KEY) == stored


@pytest.mark.contract("postgres")
@pytest.mark.parametrize("change", SAME)
def test_a_change_that_means_the_same_passes(workspace, change):
    load_then_redeclare(workspace, *SAME[change])
    workspace.run().good()


def test_a_decimal_mark_is_compared_also_where_only_the_engine_met_it(workspace):
    declare(workspace, "double")
    workspace.land("feed/1.csv", "id;v", *(f"{n};{n}" for n in range(300)), "z;1.5")
    workspace.run().good()
    declare(workspace, "double", decimal=",")
    assert "format.decimal" in workspace.run()[KEY].message


def test_another_sheet_is_blocked_and_the_one_that_was_read_is_not(workspace):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    for title in ("Gross", "Net"):
        sheet = book.create_sheet(title)
        for row in (("id", "v"), ("a", title)):
            sheet.append(row)
    book.save(workspace.land("feed/1.xlsx"))
    for title, failed in (("Gross", {}), ("gross", {}), ("Net", {KEY: "blocked"})):
        declare(workspace, sheet=title)
        assert workspace.run().failed == failed
    reload(workspace, "feed")
    workspace.run().good()
    assert live(workspace) == ["Net"]


@pytest.mark.contract
def test_text_that_becomes_a_number_cannot_be_accepted_and_is_read_again(workspace):
    load_then_redeclare(workspace, *BLOCKED["'VARCHAR' and is 'DOUBLE'"])
    workspace.land("feed/2.csv", "id;v", "b;1.234")
    assert "accept" not in workspace.run()[KEY].message
    with pytest.raises(BlockedError):
        accept(workspace)
    reload(workspace, KEY)
    workspace.run().good()
    assert live(workspace) == [1234, 1234]


@pytest.mark.slow
def test_the_command_in_the_message_reads_every_affected_source_again(workspace):
    for name in ("feed", "other"):
        declare(workspace, "timestamp", name=name)
        workspace.land(f"{name}/1.csv", "id,v", f"{name},{NOON}")
    workspace.run().good()
    move(workspace)
    blocked = workspace.invoke("run")
    assert blocked.exit_code == 1
    message = workspace.run()[KEY].message
    done = workspace.invoke(*shlex.split(re.findall("`audit-assets (.*?)`", message)[0]))
    assert done.exit_code == 0, done.output
    assert live(workspace) == [datetime(2026, 3, 1, 15, tzinfo=UTC)]


@pytest.mark.contract
def test_an_accepted_move_keeps_the_old_instants_and_covers_no_later_change(workspace):
    declare(workspace, "timestamp")
    workspace.land("feed/1.csv", "id,v", f"a,{NOON}Z")
    workspace.run().good()
    move(workspace)
    workspace.land("feed/2.csv", "id,v", f"b,{NOON}")
    assert f"accept {KEY}" in workspace.run()[KEY].message
    accept(workspace)
    workspace.run().good()
    declare(workspace, "timestamp", more={"fresh": "text"})
    workspace.run().good()
    assert live(workspace) == [datetime(2026, 3, 1, hour, tzinfo=UTC) for hour in (12, 15)]
    workspace.edit("audit_project.yml", "America/Sao_Paulo", "UTC")
    message = workspace.run()[KEY].message
    assert "2.csv" in message
    assert "1.csv" not in message


def test_a_run_that_leaves_the_source_out_builds_nothing_under_a_new_zone(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    land_sales(workspace, 1, sale("a"))
    workspace.run().good()
    move(workspace)
    assert workspace.run("silver.latest_sales").failed == {"silver.latest_sales": "held"}


def test_a_reload_loses_no_row_of_an_archived_file(workspace):
    declare(workspace, "timestamp")
    files = [workspace.land(f"feed/{n}.csv", "id,v", f"{n},{NOON}") for n in "ab"]
    unconcerned = workspace.land("feed/c.csv", "id,v", "c,")
    workspace.run().good()
    unconcerned.unlink()
    away = files[0].rename(workspace.root / "a.csv")
    move(workspace)
    assert "first put a.csv (batch 1) back" in workspace.run()[KEY].message
    with pytest.raises(UsageError, match=r"a\.csv"):
        reload(workspace, KEY)
    assert live(workspace, "id") == ["a", "b", "c"]

    away.rename(files[0])
    assert [batch.file for batch in reload(workspace, KEY).archived] == ["c.csv"]
    files[0].unlink()
    assert "A reload waits for a.csv" in workspace.run()[KEY].message
    with workspace.opened() as run:
        recovery.retract(run, ["1"], "It is lost")
    workspace.run().good()
    assert live(workspace, "id") == ["b", "c"]


def test_an_old_snapshot_is_compared_when_it_comes_back(workspace):
    snapshot = {"config": {"extract": "snapshot"}}
    declare(workspace, "timestamp", **snapshot)
    workspace.land("feed/2026-03-01.csv", "id,v", f"a,{NOON}")
    workspace.run().good()
    declare(workspace, "timestamp", timezone="Asia/Tokyo", **snapshot)
    workspace.land("feed/2026-03-02.csv", "id,v", f"b,{NOON}")
    workspace.run().good()
    with workspace.opened() as run:
        recovery.retract(run, ["2026-03-02.csv"], "Wrong")
    assert workspace.run().failed == {KEY: "blocked"}


def test_a_reload_judges_only_new_days_and_makes_no_data_fresh(workspace):
    def land(day, rows):
        lines = (sale(f"{day}-{n}", day, f"{10 + n}.00") for n in range(rows))
        return land_sales(workspace, day, *lines)

    declare_sales(workspace, history={"enabled": True})
    declare_latest_sales(workspace)
    for day in range(1, 21):
        land(day, 2 if day == 18 else 60)
    arrived = workspace.run().good()["bronze.sales"].data_at
    move(workspace)
    cut = land(21, 2)
    reload(workspace, "sales")
    blocking = [r.subject for r in workspace.run()["bronze.sales"].results if r.blocks]
    assert blocking == ["2026-03-21"]
    cut.unlink()
    outcomes = workspace.run().good()
    assert outcomes["bronze.sales"].data_at == arrived
    assert outcomes["silver.latest_sales"].rows == 19 * 60 + 2


def test_batches_share_one_record_of_their_declarations(workspace):
    declare(workspace)
    for day in range(3):
        workspace.land(f"feed/{day}.csv", "id,v", f"{day},x")
        workspace.run().good()
    with workspace.opened() as run:
        assert {batch.reading for batch in run.ledger.batches()} == set(run.ledger.readings(KEY))
        assert len(run.ledger.readings(KEY)) == 1


def rename_source(workspace, old, new):
    (workspace.project_dir / f"models/bronze/{old}.yml").unlink()
    declare(workspace, name=new)
    (workspace.data.landing / old).rename(workspace.data.landing / new)


@pytest.mark.contract("postgres")
def test_a_retraction_follows_the_content_until_it_is_taken_in_on_purpose(workspace):
    declare(workspace, name="old")
    for name in "ab":
        workspace.land(f"old/{name}.csv", "id,v", f"{name},x")
    workspace.run().good()
    with workspace.opened() as run:
        recovery.retract(run, ["b.csv"], "Wrong")
    rename_source(workspace, "old", "feed")
    (workspace.data.landing / "feed/b.csv").rename(workspace.data.landing / "feed/c.csv")
    assert "retract 2 --reload" in workspace.run().good()[KEY].notices[0]
    assert live(workspace, "id") == ["a"]
    reload(workspace, "2")
    workspace.run().good()
    assert live(workspace, "id") == ["a", "b"]


def test_a_retraction_holds_when_a_source_gets_its_old_name_back(workspace):
    declare(workspace)
    for name in "ab":
        workspace.land(f"feed/{name}.csv", "id,v", f"{name},x")
    workspace.run().good()
    rename_source(workspace, "feed", "new")
    workspace.run().good()
    with workspace.opened() as run:
        recovery.retract(run, ["b.csv"], "Wrong")
    rename_source(workspace, "new", "feed")
    assert workspace.run().good()[KEY].rows == 1
    assert live(workspace, "id") == ["a"]


@pytest.mark.contract("postgres")
@pytest.mark.parametrize("column", ["_loaded_at", "_batch_id"])
def test_a_late_correction_still_wins_after_a_reload(workspace, column):
    declare_sales(workspace)
    code = f"select sale_id, total, {column} from {{{{ changes(source('sales')) }}}} as sales"
    merged = {"materialized": "incremental", "unique_key": "sale_id", "latest_by": column}
    declare_model(workspace, "gold.totals", code, incremental_strategy="merge", **merged)
    for day, total in ((2, "1.00"), (1, "2.00")):
        land_sales(workspace, day, sale("a", total=total))
        workspace.run().good()
    move(workspace)
    reload(workspace, "bronze.sales")
    workspace.run().good()
    assert workspace.value("select total from gold.totals") == 2
    assert workspace.value("select count(distinct _loaded_at) from bronze.sales") == 2


def test_a_later_copy_does_not_stand_in_for_an_archived_file(workspace):
    declare(workspace, "timestamp")
    original, _ = (workspace.land(f"feed/2026-03-0{n}.csv", "id,v", f"a,{NOON}") for n in "13")
    workspace.run().good()
    original.unlink()
    move(workspace)
    with pytest.raises(UsageError, match=r"2026-03-01\.csv"):
        reload(workspace, KEY)


@pytest.mark.parametrize("puts_back", [True, False])
def test_a_renamed_source_loses_no_archived_file_until_someone_chooses(workspace, puts_back):
    declare(workspace, name="old")
    archived, _ = (workspace.land(f"old/{name}.csv", "id,v", f"{name},x") for name in "ab")
    workspace.run().good()
    archived.unlink()
    rename_source(workspace, "old", "feed")
    assert "but not a.csv (batch 1)" in workspace.run()[KEY].message
    if puts_back:
        workspace.land("feed/a.csv", "id,v", "a,x")
    workspace.run(start_anew=not puts_back).good()
    workspace.run().good()
    assert live(workspace, "id") == (["a", "b"] if puts_back else ["b"])
