"""Defines the patterns that match totals, notes and ids.

The engine runs `OPENERS` too. Its `\\w` knows no accents, so the patterns do without it.
"""

import re

_WORD = r"[^\s:]+"
_TOTAL = r"(?:(?:grand|sub|valor)[- ]?)?tota(?:ls?|is)"
_TOTALS = rf"{_TOTAL}(?: (?:geral|gerais|general|d[eoa] {_WORD}))?|soma|sum"
_MADE = (
    r"(?:generated|exported|printed|extracted|downloaded|created|updated|gerado|emitido"
    r"|exportado|impresso|extra.do|atualizado)"
)
_ROWS = r"\(?\d[\d.,]* (?:rows?|records?|linhas?|registros?)\b"
_THE_END = (
    r"end of (?:report|file|data|export)|fim d[oa] (?:relat.rio|arquivo|listagem)"
    r"|no (?:records|rows|data|results) (?:found|available)|nenhum \S+ (?:foi )?encontrado"
)
_NOTE = (
    r"(?:sources?|fontes?|notes?|notas?|obs\.?|observa\S+|filters?|filtros?|usu.rio|user|per.odo"
    rf"|(?:grand |sub)?tota(?:ls?|is)(?: {_WORD}){{0,3}}|rows|records|registros|linhas|count) ?:"
    rf"|(?:\S+ )?{_MADE}(?::| (?:on|at|by|from|em|por|pel[oa])\b)"
    rf"|(?:page|p.gina) \d|{_ROWS}|{_THE_END}"
    r"|[-=*_]{3}|[*#©] .*[a-z]{2}|confiden[ct]ial$"
)
_COUNT = (
    r"(?:total|qtde?\.?|quantidade|n.mero|number) (?:de |of )?"
    r"(?:registros|linhas|pedidos|itens|records|rows|orders|items)\b"
)
_RULE = r"[-=*> ]*"
_FREE_TOTALS = (
    rf"{_RULE}(?:(?:{_TOTAL}|soma|t o t a l|totaliza(?:dor|..o)|somat.ri[oa]|resumo|m.dia|average)"
    r"(?:\s*$| ?[.:=(>*]| - | R?\$| \d\d?/\d| (?:d[eoa]s?|em|no|por|of|for|geral|gerais|l.quido"
    rf"|bruto|vendas|resultado|result|sales)\b)|{_COUNT})"
)
_ANY_TOTAL = rf"(?:{_TOTAL}|soma) "
_WORDED = rf"(?:{_TOTALS})[\s:]*$|{_NOTE}"
OPENERS = f"{_WORDED}|{_FREE_TOTALS}|{_ANY_TOTAL}"

OPENER = re.compile(f"(?i){OPENERS}")
WORDED = re.compile(f"(?i){_WORDED}")
"""Starts a note or a totals row, in a column of any kind."""
SIGN_OFF = re.compile(
    rf"(?i){_RULE}(?:(?:(?:report|file|relat.rio|arquivo) )?{_MADE}(?: on| at| em)?:?(?: \d|$)"
    rf"|(?:page|p.gina) \d+ ?(?:of|de|/) ?\d|{_ROWS}(?: affected| afetadas)?\)?$|{_THE_END}"
    rf"|{_COUNT}: ?\d)"
)
"""The notes that speak of the file itself, and so are no name or remark."""
COUNTED = re.compile(r"(?i)\d[\d.,]* (?:registros|linhas|pedidos|itens|records|rows|orders|items)")
TOTALS_LABEL = re.compile(rf"(?i)(?:{_TOTALS}) ?:?")
FREE_LABEL = re.compile(f"(?i){_FREE_TOTALS}")
"""Starts `Total (2 pedidos)` but not `Total Express`. A label only in a column of ids."""
DOUBTFUL_LABEL = re.compile(f"(?i){_ANY_TOTAL}")
"""Starts `Total Março` and `Total Express` alike."""
COUNT_LABEL = re.compile(f"(?i){_COUNT}")
PAGE = re.compile(r"(?i)\f?(?:page|p.gina|p.g\.?|folha):? \d+(?: ?(?:of|de|/) ?\d+)?")
DASHES = "-–—=+"

_WORDS = re.compile(r"\b[^\W\d_]{2,}\b")


def is_code(text: str) -> bool:
    """Whether the text is an id, a number or a date. Among those, a sentence is not data."""
    return any(map(str.isdigit, text)) and (" " not in text or len(_WORDS.findall(text)) < 2)


def is_sentence(text: str) -> bool:
    return not is_code(text) and len(_WORDS.findall(text)) >= (2 if ": " in text else 3)
