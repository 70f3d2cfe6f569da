from contextlib import contextmanager
from decimal import Decimal

import pytest

from audit_assets.release.kpis import compute_totals, open_kpis
from audit_assets.state.manifest import DamagedReleaseError, current_release
from audit_assets_tests.release import shop
from audit_assets_tests.release.damage import flip_a_bit, remove_checksums


@pytest.fixture
def opened(workspace):
    return shop.opened(workspace)


def takings(workspace):
    return next(iter(compute_totals(workspace.data, workspace.project).values()))


@contextmanager
def unreadable(workspace):
    path = workspace.data.current_release / "takings/all.parquet"
    content = path.read_bytes()
    path.unlink()
    yield
    path.write_bytes(content)


def read_all(workspace):
    money, by_till = workspace.project.kpis
    with open_kpis(workspace.data, workspace.project, current_release(workspace.data)) as reader:
        series, groups = reader.series(money, "sold_at"), reader.breakdown(by_till, "till")
        return repr((reader.total(money), reader.overall(money), series, groups))


@pytest.mark.parametrize(
    "value", ["sum(total)", "avg(total) / 3", "count(*)", "sum(total) filter (where false)"]
)
def test_a_remembered_figure_is_the_computed_one_and_reads_no_file(opened, value):
    opened.edit("audit_project.yml", "sum(total)", value)
    computed = read_all(opened)
    with unreadable(opened):
        assert read_all(opened) == computed


@pytest.mark.parametrize(
    "value",
    [
        "count(*) filter (where sold_at < current_date)",
        "sum(random())",
        "max((select count(*) from duckdb_tables()))",
    ],
)
def test_a_figure_that_can_change_by_itself_is_computed_each_time(opened, value):
    opened.edit("audit_project.yml", "sum(total)", value)
    assert takings(opened) >= 0
    with unreadable(opened), pytest.raises(DamagedReleaseError):
        takings(opened)


def test_files_without_checksums_are_read_each_time(opened):
    remove_checksums(opened)
    assert takings(opened) == Decimal(shop.LARGE) + Decimal("10.10")
    with unreadable(opened), pytest.raises(DamagedReleaseError):
        takings(opened)


def test_another_formula_zone_or_release_gives_its_own_figure(opened):
    opened.edit("audit_project.yml", "sum(total)", "min(day(sold_at))")
    assert takings(opened) == 1
    opened.edit("audit_project.yml", "America/Sao_Paulo", "UTC")
    assert takings(opened) == 2
    opened.edit("audit_project.yml", "UTC", "America/Sao_Paulo")
    opened.edit("audit_project.yml", "min(day(sold_at))", "count(*)")
    assert takings(opened) == 2
    opened.land("sales/second.csv", shop.HEADER, "c,2026-03-04 08:00:00,north,5.00")
    opened.run().good()
    assert takings(opened) == 3


def test_a_damaged_cache_costs_only_time(opened):
    right = takings(opened)
    [cache] = (opened.data.state / "kpis").iterdir()
    cache.write_text(cache.read_text().replace(str(right), "1.00"))
    assert takings(opened) == right


def test_the_figures_of_a_release_go_when_it_does(opened):
    opened.edit("audit_project.yml", "kpis:", "retention: {releases: 1}\nkpis:")
    takings(opened)
    opened.land("sales/second.csv", shop.HEADER, "c,2026-03-04 08:00:00,north,5.00")
    opened.run().good()
    takings(opened)
    cached = [path.name for path in (opened.data.state / "kpis").iterdir()]
    assert cached == [opened.data.current_release.resolve().name]


def test_the_report_finds_damage_although_it_remembers_the_figures(opened):
    page = opened.data.root / "report.html"
    assert opened.invoke("report").exit_code == 0
    assert "123,456" in page.read_text(encoding="utf-8")
    flip_a_bit(opened.data.current_release / "takings/all.parquet")
    assert opened.invoke("report").exit_code == 0
    assert "<h1>No: published data is missing or damaged" in page.read_text(encoding="utf-8")
    assert "123,456" not in page.read_text(encoding="utf-8")
