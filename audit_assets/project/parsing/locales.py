"""Readers of the language and the currency in which figures are shown."""

from audit_assets.project.model.tables import LanguageTag
from audit_assets.project.parsing import values
from audit_assets.project.parsing.documents import Node

_LANGUAGES: dict[str, LanguageTag] = {"en": "en", "pt": "pt-BR", "pt-br": "pt-BR"}
_SYMBOLS = {"R$": "BRL", "US$": "USD", "€": "EUR", "£": "GBP", "REAL": "BRL", "REAIS": "BRL"}


def read_language(node: Node) -> LanguageTag:
    if found := _LANGUAGES.get(values.text(node).lower().replace("_", "-")):
        return found
    raise node.is_not('"en" or "pt-BR"', " The report comes in no other language.")


def read_currency(node: Node) -> str:
    from babel.core import get_global

    code = values.text(node).upper()
    if code not in get_global("all_currencies"):
        advice = f' Did you mean "{_SYMBOLS[code]}"?' if code in _SYMBOLS else ""
        raise node.is_not("a currency's ISO 4217 code, such as BRL, USD or EUR", advice)
    return code
