import json
import shutil
from dataclasses import replace
from datetime import date

import pytest

from audit_assets.errors import Origin
from audit_assets.monitoring.trust import assess_trust
from audit_assets.outcomes import RELEASE, Outcome, RuleResult, Status, Verdict
from audit_assets.project.model.rules import NotNull, Rule, Waiver
from audit_assets.project.model.tables import Calendar, Freshness
from audit_assets.redaction import JOURNAL_URL
from audit_assets.release.writing import write_manifest
from audit_assets.state.manifest import Release
from audit_assets_tests.monitoring.shop import (
    DAY,
    DUPLICATES,
    FACTS,
    HOUR,
    KPIS,
    MINUTE,
    MONDAY,
    ORDERS,
    SILVER,
    chain,
    model,
    project_of,
    source,
)

TRUSTED = ["trusted"] * 4


def test_before_any_run_nothing_is_trusted_and_nothing_is_written(data):
    answer = json.loads(json.dumps(assess_trust(chain(), data, MONDAY).to_json()))
    assert (answer["format_version"], answer["trusted"]) == (1, False)
    assert {table["state"] for table in answer["tables"].values()} == {"never_built"}
    assert not data.root.exists()


def test_trust_runs_out_with_no_process_running(shop):
    shop.run(MONDAY)
    aging = shop.trust(MONDAY + 30 * HOUR)
    assert aging.trusted and "past warn_after 26h" in aging.tables[FACTS].warnings[0]
    assert shop.states(MONDAY + 51 * HOUR) == ["stale"] * 4
    stale = shop.trust(MONDAY + 51 * HOUR).tables[FACTS]
    assert stale.since == stale.valid_until == MONDAY + 50 * HOUR
    assert stale.causes == (ORDERS,)


@pytest.mark.parametrize("status", [Status.BLOCKED, Status.BROKE])
def test_distrust_flows_downstream_and_names_its_cause(shop, status):
    shop.run(MONDAY)
    shop.build(shop.start(MONDAY + HOUR), SILVER, MONDAY + HOUR, status=status, message="No good.")
    assert shop.states(MONDAY + HOUR) == ["trusted", "blocked", "blocked", "blocked"]
    facts = shop.trust(MONDAY + HOUR).tables[FACTS]
    assert facts.reasons == ("silver.orders is blocked: No good.",)
    assert (facts.rows, facts.since) == (10, MONDAY + HOUR)
    shop.run(MONDAY + 2 * HOUR)
    assert shop.states(MONDAY + 2 * HOUR) == TRUSTED


def test_a_table_held_back_stops_blaming_a_cause_that_was_mended(shop):
    shop.run(MONDAY)
    shop.run(MONDAY + HOUR, {SILVER: [DUPLICATES]})
    run = shop.start(MONDAY + 2 * HOUR)
    shop.build(run, FACTS, MONDAY + 2 * HOUR, status=Status.HELD, message="Mend silver.orders.")
    assert shop.trust(MONDAY + 2 * HOUR).tables[FACTS].reasons[0] == "Mend silver.orders."
    shop.build(run, SILVER, MONDAY + 2 * HOUR + MINUTE)
    facts = shop.trust(MONDAY + 2 * HOUR + MINUTE).tables[FACTS]
    (reason,) = facts.reasons
    assert facts.state == "blocked" and "has since passed" in reason


def test_one_late_source_makes_a_model_stale_that_another_keeps_feeding(open_shop):
    shop = open_shop(
        project_of(source(), source("payments"), model(SILVER, ORDERS, "bronze.payments"))
    )
    shop.run(MONDAY)
    run = shop.start(MONDAY + 3 * DAY)
    for key in (ORDERS, SILVER):
        shop.build(run, key, MONDAY + 3 * DAY)
    assert shop.states(MONDAY + 3 * DAY) == ["trusted", "stale", "stale"]


def test_a_source_that_is_not_connected_does_not_count_against_trust(open_shop):
    items = source("items", optional=True)
    shop = open_shop(project_of(source(), items, model(SILVER, ORDERS, items.key)))
    shop.run(MONDAY)
    shop.journal.record("run1", Outcome(items.key, Status.NOT_CONNECTED, MONDAY))
    assert shop.states(MONDAY) == ["trusted", "not_connected", "trusted"]
    assert shop.trust(MONDAY).trusted


def test_tables_stay_trusted_during_a_run_until_the_release_is_late(shop):
    shop.run(MONDAY)
    run = shop.start(MONDAY + DAY)
    for key in shop.project.tables:
        shop.build(run, key, MONDAY + DAY)
    during = shop.trust(MONDAY + DAY + 29 * MINUTE)
    assert during.trusted and (during.tables[SILVER].rows, during.tables[FACTS].rows) == (20, 10)
    assert shop.states(MONDAY + DAY + 31 * MINUTE) == ["trusted", "trusted", "stale", "stale"]
    shop.release(run, MONDAY + DAY + HOUR)
    assert shop.states(MONDAY + DAY + HOUR) == TRUSTED


def test_a_released_table_is_as_old_as_the_release(shop):
    shop.run(MONDAY)
    run = shop.start(MONDAY + 51 * HOUR)
    for key in shop.project.tables:
        shop.build(run, key, MONDAY + 51 * HOUR)
    assert shop.states(MONDAY + 51 * HOUR) == ["trusted", "trusted", "stale", "stale"]


def test_a_blocked_table_keeps_its_neighbours_new_version_out_of_the_release(shop):
    shop.run(MONDAY)
    shop.run(MONDAY + HOUR, {KPIS: [DUPLICATES]})
    facts = shop.trust(MONDAY + HOUR).tables[FACTS]
    assert facts.state == "blocked" and KPIS in facts.causes


def test_a_release_that_broke_is_not_trusted(shop):
    shop.run(MONDAY)
    shop.journal.record("run1", Outcome(RELEASE, Status.BROKE, MONDAY, "The disk is full."))
    assert shop.states(MONDAY) == ["trusted", "trusted", "blocked", "blocked"]


def edit_manifest(folder, old, new):
    path = folder / "manifest.json"
    path.write_text(path.read_text().replace(old, new))


def replace_manifest(folder, old, new):
    """As a whole manifest of another release would be: with a checksum that fits."""
    edited = json.loads((folder / "manifest.json").read_text().replace(old, new))
    write_manifest(Release(**edited, folder=folder))


DAMAGE = {
    "withdrawn or removed": shutil.rmtree,
    "is missing": lambda folder: (folder / "facts/rows.parquet").unlink(),
    "has changed": lambda folder: (folder / "facts/rows.parquet").write_text("ro"),
    "is not audited": lambda folder: (folder / "facts/rows copy.parquet").write_text("rows"),
    "is damaged": lambda folder: (folder / "manifest.json").write_text("[]"),
    "lacks gold.kpis": lambda folder: replace_manifest(folder, KPIS, "gold.other"),
    "not the last one": lambda folder: replace_manifest(folder, '"version": 2', '"version": 1'),
    "its checksum differs": lambda folder: edit_manifest(folder, '"rows": 10', '"rows": 11'),
    "Upgrade": lambda folder: edit_manifest(folder, '"format_version": 1', '"format_version": 2'),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_release_that_is_not_on_disk_as_published_is_not_trusted(shop, words):
    shop.run(MONDAY)
    shop.run(MONDAY + HOUR)
    DAMAGE[words](shop.data.current_release)
    assert shop.states(MONDAY + HOUR) == ["trusted", "trusted", "blocked", "blocked"]
    (alert,) = shop.trust(MONDAY + HOUR).alerts
    assert alert.kind == "broke" and words in alert.what


def test_with_the_journal_elsewhere_the_release_is_missed_where_the_files_land(
    data, open_shop, tmp_path, monkeypatch
):
    monkeypatch.setenv(JOURNAL_URL, f"sqlite:///{tmp_path}/shared.sqlite")
    shop = open_shop(chain())
    shop.run(MONDAY)
    shutil.rmtree(data.published)
    (data.landing / "orders").mkdir(parents=True)
    assert shop.states(MONDAY) == TRUSTED  # as on the watchdog's own host
    (data.landing / "orders/monday.csv").touch()
    assert shop.states(MONDAY) == ["trusted", "trusted", "blocked", "blocked"]


def test_a_journal_that_knows_nothing_of_the_release_is_an_alert(
    shop, open_shop, receiver, tmp_path, monkeypatch
):
    shop.run(MONDAY)
    monkeypatch.setenv(JOURNAL_URL, f"sqlite:///{tmp_path}/another.sqlite")
    astray = open_shop(chain())
    (told,) = astray.notify(MONDAY).delivered
    assert "broke: the journal has no record" in told.title and JOURNAL_URL in told.body
    facts = astray.trust(MONDAY).tables[FACTS]
    (reason,) = facts.reasons
    assert not facts.trusted and "the journal knows of no table" in reason
    (told,) = astray.run(MONDAY + HOUR).delivered
    assert told.kind == "recovered"


def test_a_deleted_warehouse_is_not_trusted_on_the_journals_word(shop):
    shop.run(MONDAY)
    shop.data.warehouse.unlink()
    assert shop.states(MONDAY) == ["never_built"] * 4


def test_a_missed_deadline_ends_trust_only_where_it_is_the_one_promise(shop):
    shop.run(MONDAY)
    deadline = {"deadline": Calendar("0 9 * * *", "UTC")}
    shop.project = chain(deadline)
    late = shop.trust(MONDAY + 28 * HOUR)
    assert late.trusted and [alert.kind for alert in late.alerts] == ["missed"]
    shop.project = chain(deadline | {"freshness": Freshness(reason="Rebuilt daily.")})
    assert shop.states(MONDAY + 28 * HOUR) == ["stale"] * 4


def test_a_warning_is_listed_until_the_rows_change_or_are_judged_again(shop):
    surge = RuleResult("history", "volume", Verdict.WARNED, "7 times the usual.")
    shop.run(MONDAY, {ORDERS: [surge]})
    shop.run(MONDAY + HOUR, new=False)
    answer = shop.trust(MONDAY + HOUR)
    assert answer.trusted and answer.tables[ORDERS].warnings == ("volume: 7 times the usual.",)
    shop.run(MONDAY + 2 * HOUR, {ORDERS: [replace(surge, verdict=Verdict.PASSED)]}, new=False)
    assert shop.trust(MONDAY + 2 * HOUR).tables[ORDERS].warnings == ()


def test_a_waiver_shows_as_ended_after_its_last_day_in_the_projects_zone(open_shop):
    rule = Rule(
        "has_id", NotNull("id"), Origin("a.yml"), waiver=Waiver("Why", "Ana", date(2026, 3, 2))
    )
    shop = open_shop(project_of(source(rules=(rule,)), timezone="America/Sao_Paulo"))
    shop.run(MONDAY)
    assert "ends on 2026-03-02" in shop.trust(MONDAY + 20 * HOUR).tables[ORDERS].warnings[0]
    assert "ended on 2026-03-02" in shop.trust(MONDAY + 21 * HOUR).tables[ORDERS].warnings[0]
