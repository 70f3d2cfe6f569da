"""What a released commit stored opens, whole, in the working tree, which carries on with it.

`released` and `current` are the two versions' commands, on the same data folder. A warehouse on
a server cannot be copied, so each test takes one folder through its steps in order.
"""

import json
import shutil
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import audit_assets
from audit_assets_tests.compatibility.projects import (
    HOLDS,
    SHOP,
    ago,
    declare,
    land,
    land_an_order,
    sales,
)
from audit_assets_tests.compatibility.releases import Program

pytestmark = pytest.mark.slow

TABLES = ("bronze.sales", "silver.sales", "gold.per_day", "gold.busy_days")
CP1252_DAY, RETRACTED_DAY, ACCEPTED_DAY, LAST_DAY, NEXT_DAY = map(ago, (10, 6, 3, 2, 1))
LEARNED = [
    *(
        (table, rule, expected)
        for table in ("bronze.sales", "silver.sales")
        for rule, expected in {"volume": 60, "scale": 33.88, "mix": 1 / 3}.items()
    ),
    ("silver.sales", "parents:first_sale_id", 1),
]


def assert_keeps(before, after, path="the answer"):
    """`after` has every value of `before`. Its objects may have more keys."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            assert key in after, f"{path} has lost {key}"
            assert_keeps(value, after[key], f"{path}.{key}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            assert_keeps(*pair, f"{path}[{index}]")
    else:
        assert after == before, path


def rows_of(program, tables):
    return {table: program.query(f"select * from {table} order by all") for table in tables}


def trust_at(program, moment, exits):
    """`status --json`, with a count in place of its sentences, which a release may reword."""
    status = program.json("status", "--now", moment.isoformat(), exits=exits)
    for table in status["tables"].values():
        table.update(reasons=len(table["reasons"]), warnings=len(table["warnings"]))
    status["alerts"] = [(alert["kind"], alert["since"]) for alert in status["alerts"]]
    return status


def statuses(run):
    return {key: table["status"] for key, table in run["tables"].items()}


def check(run, table, rule):
    return [found for found in run["tables"][table]["checks"] if found["rule"] == rule][-1]


def blockers(run):
    failed = {
        key: {found["rule"] for found in table["checks"] if found["verdict"] == "failed"}
        for key, table in run["tables"].items()
    }
    return {key: rules for key, rules in failed.items() if rules}


def release_of(workspace):
    return json.loads((workspace.root / "data/published/current/manifest.json").read_text())


def releases_of(workspace):
    return sorted((workspace.root / "data/published/releases").iterdir())


def announced(receiver):
    """The kind of each part of each message: its paragraphs begin with `kind: title`."""
    parts = (part for message in receiver.messages for part in message["message"].split("\n\n"))
    return [part.partition(":")[0] for part in parts]


@pytest.mark.contract
def test_a_released_data_folder_is_trusted_left_as_it_is_and_carried_on(
    workspace, released, current, receiver
):
    fill_shop(workspace, released)
    assert len(releases_of(workspace)) >= 2
    now = datetime.now(UTC)

    def answers(program):
        return {
            "status": trust_at(program, now, exits=0),
            "status in three days": trust_at(program, now + timedelta(3), exits=1),
            "batches": program.json("batches"),
            "rows": rows_of(program, TABLES),
        }

    stored = answers(released)
    assert_has_every_kind_of_record(stored)
    receiver.messages.clear()

    assert_keeps(stored, answers(current))
    assert_is_readable(workspace, current, stored)
    assert_a_run_changes_nothing(workspace, current, stored)
    assert announced(receiver) == []
    assert_the_baseline_catches_a_cut_day(workspace, current)
    assert announced(receiver) == ["blocked"]
    assert_the_next_day_is_patched_in(workspace, current, stored)
    current("watchdog", "--once")
    # The cut day's alert ends, and the release's warning on the source. That on the model stands.
    assert announced(receiver) == ["blocked", "recovered", "recovered"]
    (standing,) = current.json("status")["alerts"]
    assert "silver.sales" in standing["title"]


@pytest.mark.parametrize(
    ("old", "new", "restated"),
    [("count(*)", "count(sale_id)", 0), ("sum(total)", "sum(total) + 1", 3)],
    ids=["harmless", "harmful"],
)
def test_an_edit_made_with_the_upgrade_is_measured_apart_from_the_new_file(
    workspace, released, current, old, new, restated
):
    declare(workspace, SHOP)
    for day in map(ago, (4, 3, 2)):
        land(workspace, "sales", day, sales(day))
    released("run")
    workspace.edit("models/gold/per_day.sql", old, new)
    correction = f"late,,{LAST_DAY} 12:00:00,Recife,20.00"
    land(workspace, "sales", NEXT_DAY, [*sales(NEXT_DAY), correction])
    current("run", "--select", "bronze.sales", "--select", "silver.sales")
    found = check(current.json("run"), "gold.per_day", "restatement")
    assert (found["verdict"], found["failures"]) == ("warned" if restated else "passed", restated)
    assert "3 published rows" in found["message"]


def fill_shop(workspace, released):
    declare(workspace, SHOP)
    for day in map(ago, range(4, 25)):
        file = land(workspace, "sales", day, sales(day), "cp1252" if day == CP1252_DAY else "utf-8")
    shutil.copy(file, file.with_stem(f"{file.stem}_copy"))
    released("run")
    released("retract", f"sales_{RETRACTED_DAY}.csv", "--reason", "From the test system")

    land(workspace, "sales", ACCEPTED_DAY, sales(ACCEPTED_DAY, rows=4))
    odd = [
        f"big,,{LAST_DAY} 12:00:00,Recife,99.00",
        f"new,,{LAST_DAY} 12:00:00,Natal,20.00",
        f"unreadable,,{LAST_DAY} 12:00:00,Recife,plenty",
    ]
    land(workspace, "sales", LAST_DAY, [*sales(LAST_DAY), *odd])
    assert blockers(released.json("run", exits=1)) == {"bronze.sales": {"volume"}}
    released("accept", "bronze.sales", "--reason", "Truckers' strike")
    released("run")


def assert_has_every_kind_of_record(stored):
    batches = stored["batches"]

    def days_with(key):
        return [batch["day"] for batch in batches if batch[key]]

    assert days_with("retracted") == [str(RETRACTED_DAY)]
    assert days_with("accepted") == [str(ACCEPTED_DAY)]
    assert days_with("rows_set_aside") == [str(LAST_DAY)]
    assert days_with("repeat_of") == [str(ago(24))]
    assert [b["day"] for b in batches if "1252" in str(b["conventions"])] == [str(CP1252_DAY)]
    assert [kind for kind, _ in stored["status"]["alerts"]] == ["warned", "warned"]


def assert_is_readable(workspace, current, stored):
    where = {
        "project_dir": workspace.project_dir,
        "data_dir": workspace.root / "data",
        "target": workspace.target,
    }
    assert audit_assets.status(**where).trusted
    for table in TABLES:
        assert len(audit_assets.read(table, **where)) == len(stored["rows"][table])
        assert table in current("explain", table).stdout
    revenue = sum(Decimal(str(row["total"])) for row in stored["rows"]["silver.sales"])
    assert audit_assets.read("gold.per_day", **where)["revenue"].sum() == revenue
    current("report", "--output", workspace.root / "report.html")
    page = (workspace.root / "report.html").read_text(encoding="utf-8")
    assert f"sales_{LAST_DAY}.csv" in page
    assert "is_known" in page
    current("watchdog", "--once")


def assert_a_run_changes_nothing(workspace, current, stored):
    release, kept = release_of(workspace), releases_of(workspace)
    run = current.json("run")
    assert statuses(run) == dict.fromkeys((*TABLES, "release.current"), "unchanged")
    # A table that was rebuilt to the same rows is unchanged too, but says how it was built.
    assert {table["message"] for table in run["tables"].values()} == {"no new file", "nothing new"}
    assert check(run, "bronze.sales", "is_modest")["verdict"] == "warned"
    warning = check(run, "silver.sales", "is_known")
    assert (warning["verdict"], warning["failures"]) == ("warned", 1)
    assert current.query(f"select store from {warning['stored_in']}") == [{"store": "Natal"}]
    assert_keeps(release, release_of(workspace))
    assert releases_of(workspace) == kept
    assert_keeps(stored["batches"], current.json("batches"))
    assert_keeps(stored["rows"], rows_of(current, TABLES))


def assert_the_baseline_catches_a_cut_day(workspace, current):
    land(workspace, "sales", NEXT_DAY, sales(NEXT_DAY, rows=4))
    run = current.json("run", exits=1)
    assert blockers(run) == {"bronze.sales": {"volume"}}
    assert check(run, "bronze.sales", "volume")["expected"] == 60
    # The release stored no lengths of ids, so these are taken from Bronze.
    land(workspace, "sales", NEXT_DAY, [row[4:] for row in sales(NEXT_DAY)])
    assert blockers(current.json("run", exits=1)) == {"bronze.sales": {"shape:sale_id"}}


def assert_the_next_day_is_patched_in(workspace, current, stored):
    before = release_of(workspace)["tables"]["gold.per_day"]
    land(workspace, "sales", NEXT_DAY, sales(NEXT_DAY))
    run = current.json("run")
    assert run["tables"]["silver.sales"]["message"] == "merged: 60 in, 0 out"
    assert run["tables"]["gold.per_day"]["message"] == "rebuilt affected keys: 1 in, 0 out"
    for table, rule, expected in LEARNED:
        found = check(run, table, rule)
        assert (found["verdict"], found["expected"]) == ("passed", pytest.approx(expected, 0.01))
    assert [run["tables"][table]["rows_added"] for table in TABLES] == [60, 60, 1, 1]
    after = release_of(workspace)["tables"]["gold.per_day"]
    assert after["epoch"] == before["epoch"]
    assert set(after["snapshot"] or ()) >= set(before["snapshot"] or ())  # Trino's alone
    days = current.query("select * from gold.per_day order by sale_date")
    assert days == [
        *stored["rows"]["gold.per_day"],
        {"sale_date": str(NEXT_DAY), "sales": 60, "revenue": 2100},
    ]
    assert str(RETRACTED_DAY) not in [day["sale_date"] for day in days]


HELD = {
    "bronze.cut": {"volume"},
    "silver.shrinks": {"never_shrinks"},
    "silver.orphans": {"parents:first_sale_id"},
    "silver.keeps_past": {"retracted_rows"},
}
FUTURE = {"bronze.ahead": {"future:sold_at"}}


@pytest.mark.contract("postgres")
def test_what_a_release_held_can_be_accepted_and_what_it_accepted_is_published(
    workspace, released, current, receiver
):
    hold_everything(workspace, released)
    now = datetime.now(UTC)
    stored = trust_at(released, now, exits=1)
    assert "blocked" in announced(receiver)
    receiver.messages.clear()

    assert_keeps(stored, trust_at(current, now, exits=1))
    current("watchdog", "--once", exits=1)
    assert announced(receiver) == []

    # These read the rejections as the release wrote them: no run has replaced them yet.
    assert "future" in current("accept", "bronze.ahead", "--reason", "Real", exits=1).output
    current("accept", "bronze.cut_waiting", "--day", ago(5), "--reason", "Real", exits=2)
    for name in HELD:
        said = current("accept", f"{name}_waiting", "--reason", "Real").stdout
        assert "audit-assets run" in said

    assert_an_acceptance_covers_only_what_was_held(workspace, current)
    run = current.json("run", exits=1)
    assert blockers(run) == FUTURE
    for fate in ("waiting", "accepted"):
        rows = [run["tables"][f"{name}_{fate}"]["rows"] for name in HELD]
        assert rows == [21 * 60 + 4, 55, 60 + 55, 2 * 60]
    # One message tells of eight recoveries and the orphans' two warnings, and spells out a few.
    (title,) = receiver.titles
    assert title.endswith("(+9 more)")
    assert set(announced(receiver)[:8]) == {"warned", "recovered"}

    # Only the release's acceptance began a new baseline.
    for fate in ("waiting", "accepted"):
        land(workspace, f"cut_{fate}", NEXT_DAY, sales(NEXT_DAY, rows=4))
    run = current.json("run", "-s", "cut_waiting", "-s", "cut_accepted", exits=1)
    assert blockers(run) == {"bronze.cut_waiting": {"volume"}}
    assert check(run, "bronze.cut_accepted", "volume")["verdict"] == "learning"


def hold_everything(workspace, released):
    declare(workspace, HOLDS)
    first_days = {"sales": 1, "ahead": 1, "log": 2, "cut_waiting": 21, "cut_accepted": 21}
    for source, days in first_days.items():
        for day in map(ago, range(3, 3 + days)):
            land(workspace, source, day, sales(day))
    released("run")

    land(workspace, "sales", LAST_DAY, sales(LAST_DAY, rows=55, orphans=True))
    land(workspace, "ahead", LAST_DAY, [*sales(LAST_DAY), f"x,,{ago(-800)} 10:00:00,Recife,20.00"])
    for source in ("cut_waiting", "cut_accepted"):
        land(workspace, source, LAST_DAY, sales(LAST_DAY, rows=4))
    released("retract", f"log_{ago(4)}.csv", "--reason", "From the test system", exits=1)
    for name, (rule,) in HELD.items():
        options = ["--new-normal"] if name == "bronze.cut" else []
        assert rule in released("accept", f"{name}_accepted", "--reason", "Real", *options).stdout


def assert_an_acceptance_covers_only_what_was_held(workspace, current):
    models = ("shrinks_waiting", "shrinks_accepted")
    paths = [f"models/silver/{model}.sql" for model in models]
    for path in paths:
        workspace.write(path, f"{HOLDS[path]} and sale_id <> '{LAST_DAY:%Y%m%d}-0'")
    run = current.json("run", "-s", f"+{models[0]}", "-s", f"+{models[1]}", exits=1)
    assert blockers(run) == {f"silver.{model}": {"never_shrinks"} for model in models}
    declare(workspace, {path: HOLDS[path] for path in paths})


def test_the_delivery_audit_of_a_release_keeps_its_rows_and_is_not_blocked(
    workspace, invoke_release, environment, current
):
    """The Delivery Audit's declarations come with the package, so each version brings its own.

    The second file has headings that a layout reads, and lines that would block a new file.
    """
    released = Program(invoke_release, lambda: environment() | {"AUDIT_ASSETS_PROJECT": ""})
    land_an_order(workspace)
    workspace.land(
        f"orders/more_{ago(0)}.csv",
        "order_id,status,purchased_at,amount,Name,Financial Status,Created at,Shipping,Canceled at",
        *(f"o2,paid,{ago(0)} 00:00:00,{amount},Ana,ok,never,air,no" for amount in (100, 10)),
    )
    released("run")
    tables = released.json("status")["tables"]
    built = rows_of(released, [key for key in tables if not key.startswith("bronze.")])
    assert current.json("status")["trusted"]
    run = current.json("run")
    assert_keeps(built, rows_of(current, built))
    warned = {
        (key, found["rule"])
        for key, table in run["tables"].items()
        for found in table["checks"]
        if found["verdict"] == "warned"
    }
    assert warned == {("silver.orders", "latest_by_is_decisive")}
    run = current.json("run")
    assert statuses(run) == dict.fromkeys((*tables, "release.current"), "unchanged")
    assert {table["message"] for table in run["tables"].values()} == {"no new file", "nothing new"}
