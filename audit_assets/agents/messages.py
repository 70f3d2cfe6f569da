"""The tools' arguments and answers, and what the server and a call's process say to each other.

An agent reads the docstrings of the arguments and answers, as the descriptions in their schemas.
"""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from audit_assets.settings import Settings

GRACE_SECONDS = 2
"""How long a call that is stopped has to cancel its query, before its process is ended."""


class _Described(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, extra="forbid")


class TablesArguments(_Described):
    name: str | None = None
    """Describe only this table, such as gold.fact_orders."""


class StatusArguments(_Described):
    pass


class QueryArguments(_Described):
    sql: str
    """One SELECT, DESCRIBE, SUMMARIZE or PIVOT, in DuckDB's dialect."""


class Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    format_version: int
    project: str
    now: str
    release: str | None
    """The release that the answer is about. Null if there is none, or a query read none."""
    released_at: str | None
    data_at: str | None
    """When data last arrived, for the table in the answer that has gone longest without."""
    data_age: str | None
    """How long ago `data_at` is, such as 2h 30m."""
    notes: list[str]
    """What must be known to read the answer rightly. Pass on what bears on the question."""


class Column(BaseModel):
    name: str
    type: str | None


class DescribedColumn(Column):
    description: str


class TableState(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    name: str
    read_from: Literal["release", "warehouse"] | None
    """Null for a Dagster asset, which `query` cannot read."""
    data_at: str | None
    data_age: str | None
    valid_until: str | None
    """When it goes stale. Null if never."""
    warnings: list[str]


class DescribedTable(TableState):
    description: str
    grain: list[str]
    """The columns that identify a row. If there are none, rows may repeat."""
    trusted: bool
    state: str
    reasons: list[str]
    """Why it cannot be trusted."""
    rows: int | None
    columns: list[DescribedColumn] | None
    """Null if they were left out, to keep the answer small."""


class TablesAnswer(Answer):
    timezone: str
    """The zone in which `query` shows instants and takes their dates."""
    cut: bool
    """Whether the columns were left out."""
    tables: list[DescribedTable]


class StatusAnswer(Answer, extra="allow"):
    trusted: bool
    """Whether every table can be trusted."""
    tables: dict[str, dict[str, Any]]
    """By name: `state`, `reasons`, `causes`, `since`, `warnings`, `rows` and times."""
    alerts: list[dict[str, Any]]
    """The causes of all that is wrong, gravest first."""


class QueryAnswer(Answer):
    cut: bool
    """Whether the result has more rows than are given."""
    tables: list[TableState]
    """The tables that were read. All can be trusted."""
    columns: list[Column]
    rows: list[list[Any]]
    """Decimals, integers from 2^53, nan and inf are strings, so that no digit is lost."""


@dataclass(frozen=True)
class Limits:
    rows: int
    bytes: int
    seconds: int


class Call(BaseModel):
    settings: Settings
    limits: Limits
    tool: str
    arguments: dict[str, Any]


class Event(BaseModel):
    """One line from a call's process. `text` is an answer's JSON, or an error's message."""

    kind: Literal["started", "reads_warehouse", "answer", "error"]
    text: str = ""
