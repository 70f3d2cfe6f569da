"""Rows that surround a table: telling totals and footer notes from what might be data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

_TOTALS = (
    r"(?:(?:grand|sub|valor)[- ]?)?tota(?:ls?|is)(?: (?:geral|gerais|general|d[eoa] \w+))?"
    r"|soma|sum"
)
_NOTE = (
    r"(?:sources?|fontes?|notes?|notas?|obs\.?|observa\S+|filters?|filtros?|usu.rio|user|per.odo"
    r"|(?:grand |sub)?tota(?:ls?|is)(?: \w+){0,3}|rows|records|registros|linhas|count) ?:"
    r"|(?:\S+ )?(?:generated|exported|printed|extracted|downloaded|created|updated|gerado|emitido"
    r"|exportado|impresso|extra.do|atualizado)(?::| (?:on|at|by|from|em|por|pel[oa])\b)"
    r"|(?:page|p.gina) \d|\(?\d[\d.,]* (?:rows?|records?|linhas?|registros?)\b"
    r"|end of (?:report|file|data|export)|fim d[oa] (?:relat.rio|arquivo|listagem)"
    r"|[-=*_]{3}|[*#©] |confiden[ct]ial$"
)
MARGIN_START = rf"(?i)^[\s\xa0]*(?:(?:{_TOTALS})[\s:]*$|{_NOTE})"
"""Matches the first value of every totals row and worded note. The engine uses it too."""

_MARGIN_START = re.compile(MARGIN_START)
_TOTALS_LABEL = re.compile(rf"(?i)(?:{_TOTALS}) ?:?")
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")


@dataclass(frozen=True)
class Stretch:
    """The loaded rows between two rows of a file."""

    rows: int
    sums: Sequence[Decimal]
    """One for each declared column; zero unless it is numeric."""

    def __add__(self, other: "Stretch") -> "Stretch":
        sums = [mine + theirs for mine, theirs in zip(self.sums, other.sums, strict=True)]
        return Stretch(self.rows + other.rows, sums)

    def is_totalled_by(self, column: int, figure: Decimal) -> bool:
        # A sum of doubles depends on their order.
        noise = abs(figure) * Decimal("1e-12")
        return self.rows > 0 and abs(self.sums[column] - figure) <= noise


def is_totals_label(text: str) -> bool:
    return bool(_TOTALS_LABEL.fullmatch(text))


def is_worded_as_margin(text: str) -> bool:
    return bool(_MARGIN_START.match(text))


def is_sentence(text: str) -> bool:
    return len(_WORD.findall(text)) >= (2 if ": " in text else 3)


def is_code(text: str) -> bool:
    """An id, a number or a date: where a column holds only these, a sentence is not data."""
    return any(char.isdigit() for char in text) and len(_WORD.findall(text)) < 2
