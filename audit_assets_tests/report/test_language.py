import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import get_args

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po
from jinja2 import Environment, nodes

from audit_assets.monitoring.trust import State
from audit_assets.outcomes import Status, Verdict
from audit_assets.project.model.tables import Kpi, LanguageTag
from audit_assets.release.differences.kpis import KpiChange
from audit_assets.report.files import NOTICES
from audit_assets.report.labels import name_states
from audit_assets.report.language import LOCALES, load_language
from audit_assets.report.rendering import TEMPLATES
from audit_assets_tests.release import shop
from audit_assets_tests.report.pages import read_report

PORTUGUESE = load_language("pt-BR")


def list_forms(text):
    return list(text) if isinstance(text, tuple) else [text]


def list_fixed_parts(text):
    return sorted(re.findall(r"%\(\w+\)s|%|<code>.*?</code>|<.*?>", text))


def test_every_fixed_text_has_a_translation_with_the_same_values_and_none_is_left_over():
    methods = [("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")]
    found = extract_from_dir(LOCALES.parent, methods, {"**.html": {"silent": "false"}})
    with (LOCALES / "pt_BR.po").open("rb") as file:
        catalogue = {m.id: m.string for m in read_po(file) if m.id and not m.fuzzy}
    assert set(catalogue) == {text for _, _, text, *_ in found}
    for text, translation in catalogue.items():
        for english, own in zip(list_forms(text), list_forms(translation), strict=True):
            assert own, english
            assert list_fixed_parts(own) == list_fixed_parts(english)
    assert set(NOTICES) == set(get_args(LanguageTag))


@pytest.mark.parametrize("path", sorted(TEMPLATES.glob("*.html")), ids=lambda path: path.name)
def test_no_template_has_words_that_bypass_the_catalogue(path):
    tree = Environment().parse(path.read_text(encoding="utf-8"))
    markup = "".join(node.data for node in tree.find_all(nodes.TemplateData))
    attributes = re.findall(r'(?:title|aria-label|alt|data-name)="([^"]*)"', markup)
    text = re.sub(r"<code>.*?</code>|<[^>]*>", "", markup, flags=re.DOTALL)
    assert re.findall(r"[A-Za-z]+", " ".join([text, *attributes])) == []

    calls = [
        c for c in tree.find_all(nodes.Call) if getattr(c.node, "name", "") in ("_", "ngettext")
    ]
    translated = {id(argument) for call in calls for argument in call.args}
    constants = [c.value for c in tree.find_all(nodes.Const) if id(c) not in translated]
    assert [
        c for c in constants if isinstance(c, str) and re.search(r"[A-Z][a-z]|[a-z] [a-z]", c)
    ] == []


def test_every_state_that_can_be_shown_has_a_word():
    shown = {*State, *Verdict, *(status for status in Status if not status.is_good)}
    assert shown <= name_states(PORTUGUESE).keys()


@pytest.mark.parametrize(
    ("value", "format", "currency", "english", "portuguese"),
    [
        (1234, "number", None, "1,234", "1.234"),
        (0.1234, "percent", None, "12.3%", "12,3%"),
        (Decimal("1234.5"), "money", None, "1,234.50", "1.234,50"),
        (Decimal("-1234.56"), "money", "BRL", "-R$1,234.56", "-R$\xa01.234,56"),
        (1234.0, "money", "USD", "$1,234.00", "US$\xa01.234,00"),
        (1234, "money", "JPY", "¥1,234", "JP¥\xa01.234"),
        (Decimal("9" * 36), "money", "EUR", f"€{'999,' * 11}999.00", f"€\xa0{'999.' * 11}999,00"),
        (None, "money", "BRL", "n/a", "n/d"),
    ],
)
def test_figures_follow_the_language(value, format, currency, english, portuguese):
    kpi = Kpi("x", "t", "x", format, currency=currency)
    assert load_language("en").figure(value, kpi) == english
    assert PORTUGUESE.figure(value, kpi) == portuguese


def test_times_moves_and_plurals_follow_the_language():
    at = datetime(2027, 1, 1, 2, tzinfo=UTC)
    assert PORTUGUESE.moment(at, "America/Sao_Paulo") == "31/12/2026 23:00 -03"
    assert PORTUGUESE.day(date(2026, 12, 26), "EEEE, d MMM") == "sábado, 26 dez."
    assert PORTUGUESE.span(timedelta(minutes=150)) == "2h 30min"
    assert PORTUGUESE.move(KpiChange(Kpi("x", "t", "x", "percent"), 0.5, 0.425)) == "-7,5 p.p."
    assert PORTUGUESE.move(KpiChange(Kpi("x", "t", "x"), 8000, 9000)) == "+1.000 (+12,5%)"
    rows = [PORTUGUESE.ngettext("%(count)s row", "%(count)s rows", n) for n in (0, 1, 2000)]
    assert rows == ["0 linhas", "1 linha", "2.000 linhas"]


def test_a_report_in_portuguese_keeps_only_the_checks_messages_in_english(workspace):
    shop.blocked(workspace).edit("audit_project.yml", "label: Takings", 'label: "<b>%(x)s"')
    assert "bronze.sales blocked" in read_report(workspace).text
    workspace.edit("audit_project.yml", "timezone:", "language: pt\ncurrency: BRL\ntimezone:")
    page = read_report(workspace)
    assert '<html lang="pt-BR">' in page.html
    assert "números de hoje? Não: bronze.sales está bloqueada." in page.text
    assert "<b>%(x)s R$ 123.456.789.012.345.689,01 não confiável" in page.text
    assert "<b>%(x)s por dia" in [value for name, value in page.attributes if name == "aria-label"]
    assert "01/03/2026: R$ 10,10" in page.text
    assert "seg ter qua qui sex sáb dom" in page.text
    assert "Esta página é antiga demais" in page.text
    assert '<span lang="en">Replace or remove second.csv' in page.html
    assert "b" not in page.tags[: page.tags.index("figure")]
    own = re.sub(r'<span lang="en">.*?</span>|<style>.*?</style>', "", page.html, flags=re.DOTALL)
    assert not re.findall(r">[^<]*\b(?:blocked|passed|trusted|\d{4}-\d\d-\d\d)\b[^<]*<", own)
