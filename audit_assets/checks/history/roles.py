"""Infer from names, types and declarations how the checks on history treat each column."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

from audit_assets.project.model.rules import AcceptedValues
from audit_assets.project.model.tables import BATCH_COLUMNS, Project, Source, Table

_NUMBER = re.compile(
    r"(DECIMAL|NUMERIC|DOUBLE|FLOAT|REAL)[^\[]*$|U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?$"
)
_IDENTIFIER = re.compile(r"\b(id|key|uuid|sku|zip|cep|cpf|cnpj|phone|e?mail|cod|codigo)\b")
_HAPPENED = re.compile(
    r"\b(created|updated|modified|changed|sold|sale|paid|purchased?|ordered|order (date|time\w*)"
    r"|placed|approved|shipped|delivered|sent|received|occurred|happened|event|recorded|logged"
    r"|cancell?ed|refunded|returned|issued|invoiced|completed|registered|transaction"
    r"|started|ended|finished|opened|closed|booked|posted|signed|submitted|confirmed|deleted"
    r"|criad[oa]|criacao|atualizad[oa]|atualizacao|venda|vendid[oa]|compra|pag[oa]|aprovad[oa]"
    r"|enviad[oa]|entregue|emissao|cadastro|data (do )?pedido)\b|^(timestamp|ts)$"
)
_PROMISED = re.compile(
    r"\b(promis|expect|estimat|schedul|plan|forecast|due\b|expir|valid|limit|deadline|eta\b|next"
    r"|target|until|by\b|(start|end)(?!ed\b)|request|prev[ie]s|promet|prazo|venc|agend|ate\b"
    r"|proxim)"
)


@dataclass(frozen=True)
class Roles:
    types: Mapping[str, str]
    watched: tuple[str, ...]
    """Every column whose nulls are counted."""
    group: str | None
    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    """Declared, or typed, to hold few values."""
    texts: tuple[str, ...]
    """May turn out to hold few values."""
    events: tuple[str, ...]
    key: str | None
    """The column that best tells rows apart."""


def is_temporal(data_type: str) -> bool:
    return data_type.upper().startswith(("TIMESTAMP", "DATE")) and "[" not in data_type


def infer_roles(project: Project, table: Table, columns: Mapping[str, str]) -> Roles:
    types = {name: kind.upper() for name, kind in columns.items() if name not in BATCH_COLUMNS}
    watched = [name for name in types if name not in table.history.skip]
    keys = [name for name in _list_keys(project, table) if name in types]
    keys += [name for name in types if _IDENTIFIER.search(_split_words(name))]
    declared = find_declared_categories(table)
    categories = [name for name in watched if name in declared or types[name] == "BOOLEAN"]
    plain = [name for name in watched if name not in keys and name not in categories]
    keys += [name for name in types if types[name] == "VARCHAR"]
    return Roles(
        types=columns,
        watched=tuple(watched),
        group=table.history.group_by if table.history.group_by in types else None,
        numbers=tuple(name for name in plain if _NUMBER.match(types[name])),
        categories=tuple(categories),
        texts=tuple(name for name in plain if types[name] == "VARCHAR"),
        events=tuple(
            name for name in watched if is_temporal(types[name]) and _is_event(project, table, name)
        ),
        key=next((name for name in [*keys, *types] if types[name] != "BOOLEAN"), None),
    )


def find_declared_categories(table: Table) -> frozenset[str]:
    listed = {rule.test.column for rule in table.rules if isinstance(rule.test, AcceptedValues)}
    return frozenset(filter(None, {*listed, table.history.group_by}))


def _list_keys(project: Project, table: Table) -> list[str]:
    readers = [model for model in project.models if table.key in model.inputs]
    return [*table.grain, *(name for model in readers for name in model.unique_key)]


def _is_event(project: Project, table: Table, column: str) -> bool:
    """Whether it says when something happened. Doubt means no, as `future` cannot be accepted."""
    if table.event_time is not None:
        return column in table.event_time
    if column == table.freshness.loaded_at_field:
        return True
    if _PROMISED.search(_split_words(column)):
        return False
    decides_merges = isinstance(table, Source) and any(
        table.key in model.inputs and column in model.latest_by for model in project.models
    )
    return decides_merges or bool(_HAPPENED.search(_split_words(column)))


def _split_words(column: str) -> str:
    plain = unicodedata.normalize("NFKD", column).encode("ascii", "ignore").decode()
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", plain).lower().strip()
