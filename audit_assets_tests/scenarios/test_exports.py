"""Small synthetic files with the traits of real exports, from landing to their right values."""

import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

EXPORTS = Path(__file__).with_name("exports")
SOURCES = {s["name"]: s for s in yaml.safe_load((EXPORTS / "sources.yml").read_bytes())["sources"]}
ONE_OCLOCK, TEN = datetime(2026, 3, 25, 1, tzinfo=UTC), Decimal(10)


def run(workspace, name, settings=None, aliases=None):
    source = SOURCES[name] | ({"config": {"format": settings}} if settings else {})
    source["columns"] = [
        column | ({"aliases": aliases[column["name"]]} if column["name"] in (aliases or {}) else {})
        for column in source["columns"]
    ]
    workspace.write("models/sources.yml", yaml.safe_dump({"sources": [source]}))
    if not workspace.data.landing.exists():
        workspace.edit("audit_project.yml", "name: shop", "name: shop\ntimezone: America/Sao_Paulo")
        shutil.copytree(EXPORTS / name, workspace.data.landing / name)
    return workspace.run()[f"bronze.{name}"]


@pytest.mark.parametrize(
    ("name", "select", "rows"),
    [
        ("wrapped_order", "id", [("1",), ("2",)]),
        ("wrapped_list", "count(*), sum(total)", [(2, 22)]),
        ("nested_key", "customer_id", [("77",)]),
        ("utc_header", "created", [(ONE_OCLOCK,)]),
        ("spark_int96", "t", [(ONE_OCLOCK,)]),
        ("zone_abbreviation", '"at"', [(datetime(2026, 4, 15, 10, 48, tzinfo=UTC),)]),
        ("zipped", "total", [(TEN,)]),
        ("csv_named_xls", "total", [(TEN,)]),
        ("old_excel", "total", [(TEN,)]),
        ("hash_header", "order_number", [("A6",)]),
    ],
)
def test_it_loads_as_it_is(workspace, name, select, rows):
    assert run(workspace, name).status.is_good
    assert workspace.rows(f"select {select} from bronze.{name} order by 1") == rows


@pytest.mark.parametrize(
    ("name", "settings", "select", "rows"),
    [
        ("epoch", {"epoch": "s"}, "created", [(datetime(2026, 3, 25, 15, tzinfo=UTC),)]),
        ("int96_nanos", {"truncate_fractions": True}, "count(t)", [(1,)]),
        ("seven_digits", {"truncate_fractions": True}, 'microsecond("at")', [(123456,)]),
        ("notes_block", {"ends_before": "Fonte"}, "count(*), sum(vendas)", [(2, 30)]),
        ("unquoted_tsv", {"quote": "none"}, "product", [('"Big" TV stand',), ('TV 40"',)]),
        ("no_header", {"header": False}, "min(day), sum(total)", [(date(2026, 5, 15), 30)]),
    ],
)
def test_it_loads_with_the_setting_that_its_refusal_names(workspace, name, settings, select, rows):
    refused = run(workspace, name)
    assert (refused.status, f"format.{min(settings)}" in refused.message) == ("blocked", True)
    assert run(workspace, name, settings).status.is_good
    assert workspace.rows(f"select {select} from bronze.{name}") == rows


def test_one_of_two_columns_of_a_name_is_picked_by_the_alias_that_the_refusal_gives(workspace):
    assert '"Estado (2)"' in run(workspace, "twice_named").message
    assert run(workspace, "twice_named", aliases={"estado": ["Estado (2)"]}).status.is_good
    assert workspace.value("select estado from bronze.twice_named") == "SP"


def test_accents_that_were_already_lost_warn(workspace):
    warnings = [r.message for r in run(workspace, "lost_accents").results if r.verdict.is_warning]
    assert "already lost" in " ".join(warnings)


def run_orders(workspace, file):
    (folder := workspace.data.landing / "orders").mkdir(parents=True, exist_ok=True)
    shutil.copy(EXPORTS / "delivery" / file, folder)
    workspace.now = datetime(2026, 12, 24, 9, tzinfo=UTC)
    return workspace.run(as_of=date(2026, 12, 24))


@pytest.mark.parametrize(
    ("file", "totals"), [("shopify.csv", (2, 35)), ("order_date.csv", (1, None))]
)
def test_the_delivery_audit_takes_it_with_no_setting(workspace, file, totals):
    run_orders(workspace, file).good()
    assert workspace.released("select count(*), sum(order_value) from gold.fact_orders") == [totals]


def test_a_line_for_each_item_is_blocked_until_the_setting_adds_them_up(workspace):
    workspace.copy_delivery_audit()
    results = run_orders(workspace, "item_lines.csv")["bronze.orders"].results
    assert "each_line_is_an_item: true" in next(r.advice for r in results if r.blocks)
    workspace.edit("audit_project.yml", "each_line_is_an_item: null", "each_line_is_an_item: true")
    run_orders(workspace, "item_lines.csv").good()
    assert workspace.released("select sum(order_value) from gold.fact_orders") == [(160,)]
