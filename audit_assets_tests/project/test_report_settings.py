import pytest

from audit_assets.errors import UsageError
from audit_assets_tests.release import shop


def load(workspace, line="", kpi=""):
    shop.declare(workspace).edit("audit_project.yml", "timezone:", f"{line}\ntimezone:")
    workspace.edit("audit_project.yml", "by: till", f"{kpi} by: till")
    return workspace.project


@pytest.mark.parametrize(
    ("written", "tag"), [("EN", "en"), ("pt", "pt-BR"), ("PT-br", "pt-BR"), ("pt_BR", "pt-BR")]
)
def test_a_language_is_read_in_any_letter_case(workspace, written, tag):
    assert load(workspace, f"language: {written}").language == tag


def test_only_money_has_the_currency_and_none_is_assumed(workspace):
    assert [kpi.currency for kpi in load(workspace, "currency: brl").kpis] == ["BRL", None]
    assert [kpi.currency for kpi in load(workspace, "language: pt").kpis] == [None, None]


@pytest.mark.parametrize(
    ("line", "kpi", "words"),
    [
        ("language: pt-PT", "", '"en" or "pt-BR"'),
        ("currency: R$", "", 'Did you mean "BRL"'),
        ("currency: ABC", "", "ISO 4217 code, such as BRL"),
        ("", "pending: count(*),", 'Add "over"'),
        ("", "max_pending: 3,", 'Add "pending"'),
        ("", "over: sold_at, pending: count(*), max_pending: 5%,", 'needs a "denominator"'),
    ],
)
def test_a_mistake_says_what_to_write(workspace, line, kpi, words):
    with pytest.raises(UsageError, match=words):
        load(workspace, line, kpi)
