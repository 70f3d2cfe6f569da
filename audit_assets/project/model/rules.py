"""Declared checks, as loaded. `audit_assets.checks` turns them into SQL."""

from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Literal

from audit_assets.errors import Origin
from audit_assets.sql.quoting import Value

NO_CHANGES_HERE = "changes() and touched() belong in models and in the measures of reconciles."


@dataclass(frozen=True)
class NotNull:
    column: str


@dataclass(frozen=True)
class Unique:
    """Rows with a null in the key are left to `not_null`."""

    columns: tuple[str, ...]


@dataclass(frozen=True)
class AcceptedValues:
    column: str
    values: tuple[Value, ...]
    allow_null: bool = False


@dataclass(frozen=True)
class AcceptedRange:
    column: str
    min_value: Value = None
    max_value: Value = None
    inclusive: bool = True
    allow_null: bool = False


@dataclass(frozen=True)
class Relationship:
    column: str
    to: str
    """The parent, as `layer.name`."""
    field: str
    allow_null: bool = True


@dataclass(frozen=True)
class Expression:
    """A condition, and a template, that must be true of every row."""

    expression: str
    allow_null: bool = False


@dataclass(frozen=True)
class Measure:
    """Two aggregates, and templates, that must be equal: on this table and on the other."""

    name: str
    here: str
    there: str


@dataclass(frozen=True)
class Reconciles:
    to: str
    measures: tuple[Measure, ...]


@dataclass(frozen=True)
class SqlCheck:
    """A template from `checks/` that selects offending rows."""

    sql: str


@dataclass(frozen=True)
class FoundInBuild:
    """A built-in rule on a model's grain, whose offending rows the build itself has found."""

    select: str | None
    """None if there are none."""
    version: str
    """Equal for two builds that would find the same rows."""


Test = (
    NotNull
    | Unique
    | AcceptedValues
    | AcceptedRange
    | Relationship
    | Expression
    | Reconciles
    | SqlCheck
    | FoundInBuild
)


@dataclass(frozen=True)
class Threshold:
    """More than `limit` offending rows, or percent of the rows; or exactly that many too."""

    limit: Decimal = Decimal(0)
    is_percent: bool = False
    inclusive: bool = False

    def is_reached(self, failures: int, rows: int) -> bool:
        limit = self.limit * rows / 100 if self.is_percent else self.limit
        return failures > 0 and (failures >= limit if self.inclusive else failures > limit)

    def __str__(self) -> str:
        return f"{'>=' if self.inclusive else '>'}{self.limit}{'%' if self.is_percent else ''}"


@dataclass(frozen=True)
class Waiver:
    reason: str
    owner: str
    until: date
    """The last day on which it holds, in the project's time zone."""
    origin: Origin | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Rule:
    name: str
    """Unique within its table, and made of letters, digits and underscores."""
    test: Test
    origin: Origin
    description: str = ""
    reads: tuple[str, ...] = ()
    """The other tables it reads. They are built before the table it guards."""
    severity: Literal["error", "warn"] = "error"
    reason: str | None = None
    error_if: Threshold = Threshold()
    warn_if: Threshold = Threshold()
    where: str | None = None
    """A template for the condition that picks the rows to check."""
    store_failures: bool | None = None
    waiver: Waiver | None = None
    advice: str = ""
    """What to do when it fails, in place of the usual advice. A declared one is a template."""
    new_files_only: bool = False
    """An SQL check on a source that leaves the files alone that are loaded already."""
    by_key: str | None = None
    """A column such that the rule never relates rows that differ in it, in any table."""
