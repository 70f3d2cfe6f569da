"""A loaded project: frozen values, with every layer of config already applied."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from audit_assets.errors import Origin
from audit_assets.project.model.dbt_project import DbtProject
from audit_assets.project.model.feeds import Feed, FromDatabase, FromFiles, FromPython
from audit_assets.project.model.formats import Format
from audit_assets.project.model.layouts import ExportLayout
from audit_assets.project.model.rules import Rule, Threshold, Waiver
from audit_assets.project.model.unit_tests import UnitTest

BATCH_COLUMNS = {
    "_batch_id": "INTEGER",
    "_batch_day": "DATE",
    "_file": "VARCHAR",
    "_line": "BIGINT",
    "_loaded_at": "TIMESTAMP WITH TIME ZONE",
    "_extra": "VARCHAR",  # undeclared columns as a JSON object of text; null if there are none
}
"""What Bronze adds after the declared columns."""

BATCH_ORDER = ("_batch_day", "_file", "_batch_id", "_line")
"""Among equal events, the row that sorts last by these wins."""

LanguageTag = Literal["en", "pt-BR"]


@dataclass(frozen=True)
class DataType:
    name: Literal["text", "integer", "double", "decimal", "boolean", "date", "timestamp"]
    precision: int = 0
    scale: int = 0

    @property
    def sql(self) -> str:
        """The type as DuckDB spells it."""
        if self.name == "decimal":
            return f"DECIMAL({self.precision},{self.scale})"
        spellings = {
            "text": "VARCHAR",
            "integer": "BIGINT",
            "timestamp": "TIMESTAMP WITH TIME ZONE",
        }
        return spellings.get(self.name, self.name.upper())

    def __str__(self) -> str:
        return f"decimal({self.precision},{self.scale})" if self.name == "decimal" else self.name


@dataclass(frozen=True)
class Column:
    name: str
    data_type: DataType | None = None
    """Always given for a source's column."""
    description: str = ""
    aliases: tuple[str, ...] = ()
    optional: bool = False
    """The column may be absent from a file."""
    format: Format | None = field(default=None, repr=False)
    """What it declares for itself, over its source's format."""


@dataclass(frozen=True)
class Calendar:
    """Moments given by a cron expression, less those that fall on a holiday."""

    cron: str
    timezone: str
    holidays: str | None = None
    """A country, or country and subdivision: `BR`, `BR-SP`."""


@dataclass(frozen=True)
class Ages:
    warn_after: timedelta | None = None
    error_after: timedelta | None = None


@dataclass(frozen=True)
class Freshness:
    arrival: Ages = Ages()
    """Limits on the age of the last batch that had rows."""
    loaded_at_field: str | None = None
    event: Ages = Ages()
    """Limits on the age of the newest value of `loaded_at_field`."""
    reason: str | None = None
    """Why there is no limit, or only a warning."""


class Role(StrEnum):
    """What a column is to the checks on history."""

    EVENT_TIME = "event_time"
    TIME = "time"
    AMOUNT = "amount"
    ID = "id"
    CODE = "code"
    CALENDAR = "calendar"
    CATEGORY = "category"
    TEXT = "text"
    OTHER = "other"


@dataclass(frozen=True)
class History:
    """Settings of the checks that learn from a table's past."""

    enabled: bool = False
    reason: str | None = None
    group_by: str | None = None
    """Null rates are judged within each value of this column."""
    day_column: str | None = None
    """For a model, the column that tells which day a row belongs to."""
    skip: Mapping[str, str] = field(default_factory=dict)
    """Rules, or columns, that are not judged, each with its reason."""
    waiver: Waiver | None = None
    roles: Mapping[str, Role] = field(default_factory=dict)
    """The columns whose role is not left to be inferred."""


@dataclass(frozen=True)
class Restatement:
    """Limits on how many of a table's published rows a change of code may alter or remove."""

    warn_if: Threshold = field(default_factory=Threshold)
    error_if: Threshold | None = None


@dataclass(frozen=True)
class Setting:
    """An effective config value, as written, and where it came from (None: built-in default)."""

    value: Any
    origin: Origin | None = None
    merged_from: tuple[Origin, ...] = ()
    """For `tags` and `meta`, the lower layers that added to it."""


@dataclass(frozen=True, kw_only=True)
class Table:
    layer: str
    name: str
    origin: Origin
    description: str = ""
    columns: tuple[Column, ...] = ()
    grain: tuple[str, ...] = ()
    """The columns that identify a row. Empty only with a `no_grain` reason."""
    no_grain: str | None = None
    allow_empty: str | None = None
    rules: tuple[Rule, ...] = ()
    freshness: Freshness = Freshness()
    deadline: Calendar | None = None
    history: History = History()
    event_time: tuple[str, ...] | None = None
    """The columns that say when something happened; None if not declared."""
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    meta: Mapping[str, Any] = field(default_factory=dict)
    persist_relation_docs: bool = False
    persist_column_docs: bool = False
    settings: Mapping[str, Setting] = field(default_factory=dict)
    """Every effective config value, custom keys included."""
    code_version: str = ""
    """A hash of all that decides the table's rows: SQL, macros called, vars read, config."""
    inputs: tuple[str, ...] = ()
    """The tables its rows are made from."""

    @property
    def key(self) -> str:
        return f"{self.layer}.{self.name}"

    @property
    def upstream(self) -> tuple[str, ...]:
        """Its inputs, and the tables that its checks read."""
        read_by_rules = [other for rule in self.rules for other in rule.reads if other != self.key]
        return tuple(dict.fromkeys([*self.inputs, *read_by_rules]))


@dataclass(frozen=True, kw_only=True)
class Source(Table):
    optional: bool = False
    extract: Literal["changes", "snapshot"] = "changes"
    expected: Calendar | None = None
    format: Format = field(default_factory=Format)
    layouts: tuple[ExportLayout, ...] = field(default=(), repr=False)
    max_rejected: Threshold | None = None
    """Bad rows are set aside until this is reached. None: one bad row refuses the file."""
    feed: Feed | None = field(default=None, repr=False)
    """Its `from`. None: someone else puts files in its landing folder."""
    identified_by: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """The columns that are shown with an offending row, so that a person can look it up."""

    @property
    def mirror_key(self) -> tuple[str, ...]:
        """The key of a source whose consumers see only its database's present rows, or ()."""
        return self.feed.key if isinstance(self.feed, FromDatabase) and self.feed.cursor else ()

    @property
    def dated_by(self) -> str | None:
        """The column that gives a pulled row its day. None: the day of its file or its pull."""
        if not isinstance(self.feed, FromDatabase) or not self.feed.cursor:
            return None
        types = {column.name: column.data_type for column in self.columns}
        for name in (self.feed.cursor, *(self.event_time or ())[:1]):
            if (kind := types.get(name)) and kind.name in ("date", "timestamp"):
                return name
        return None

    @property
    def provider(self) -> str:
        """Where its rows come from, as messages name it. A URL could show a secret."""
        match self.feed:
            case FromDatabase(table=table):
                return f"{table} in its database" if table else "its database query"
            case FromFiles():
                return "its remote folder"
            case FromPython(path=place):
                return place
        return f"landing/{self.name}/"

    @property
    def is_fed_by_files(self) -> bool:
        return self.feed is None or isinstance(self.feed, FromFiles)


@dataclass(frozen=True, kw_only=True)
class Model(Table):
    path: Path
    code: str
    language: Literal["sql", "python", "csv", "dbt", "watched"] = "sql"
    materialized: str = "table"
    """`table`, `view`, `incremental`, or the name of a file in `materializations/`."""
    incremental_strategy: Literal["append", "merge", "delete+insert"] | None = None
    """None leaves it to the engine."""
    unique_key: tuple[str, ...] = ()
    latest_by: tuple[str, ...] = ()
    partition_by: str | None = None
    on_schema_change: Literal["fail", "ignore", "append_new_columns", "sync_all_columns"] = "fail"
    full_refresh: bool | None = None
    release: bool = False
    never_shrinks: bool = False
    restatement: Restatement | None = field(default=None, repr=False)
    """As declared. A released table is checked without it too."""
    tracked: tuple[str, ...] = ()
    """The inputs it passes to `changes()` or `touched()`."""
    uses_as_of: bool = False
    """Its result may change with the run's logical date."""
    keys_follow_as_of: bool = False
    """Its `affected_keys` block reads `as_of`, and so names the keys that a new date changes."""
    builds_on_this: bool = False
    """Its custom materialization reads the published table."""
    unit_tests: tuple[UnitTest, ...] = field(default=(), repr=False)
    version_parts: tuple[Any, ...] = field(default=(), repr=False, compare=False)
    """What its code version is a hash of, but for the time zone."""
    code_parts: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """A hash of each file and setting behind its code version, by the name that a user knows."""

    @property
    def keeps_its_past(self) -> bool:
        """Whether its rows may be a past which its inputs no longer have."""
        if self.materialized == "incremental":
            return not self.tracked and self.full_refresh is False
        return self.builds_on_this and self.full_refresh is not True

    @property
    def checks_restatement(self) -> bool:
        return self.release or self.restatement is not None


@dataclass(frozen=True, kw_only=True)
class Seed(Model):
    """A model whose code is a CSV file."""

    language: Literal["csv"] = "csv"
    content: bytes = field(repr=False)
    format: Format = field(default_factory=Format)
    is_keyed_by_first_column: bool = False
    """It declares no grain, and its columns are not known until it is read."""


@dataclass(frozen=True, kw_only=True)
class WatchedTable(Model):
    """A source that others write in the target. Having no batches, it is audited as a model is."""

    language: Literal["watched"] = "watched"
    materialized: str = "watched"
    provider: str
    """Its `schema.name` in the target."""
    optional: bool = False
    expected: Calendar | None = None
    format: Format = field(default_factory=Format)


@dataclass(frozen=True)
class Target:
    """Where tables are built. `url` may hold a password, so it is never shown."""

    name: str = "duckdb"
    type: Literal["duckdb", "postgres", "trino"] = "duckdb"
    url: str = field(default="", repr=False)
    memory_limit: str | None = None
    threads: int | None = None
    lock_timeout: timedelta = timedelta(seconds=20)
    """How long to wait for a program that holds the warehouse and is not one of our runs."""


@dataclass(frozen=True)
class Kpi:
    """A headline figure: an aggregate over a released table."""

    label: str
    table: str
    value: str
    format: Literal["number", "money", "percent"] = "number"
    over: str | None = None
    """A date column to chart it over."""
    by: str | None = None
    """A column to break it down by."""
    examples: str | None = None
    """A column from which to show a few values for each group of `by`."""
    denominator: str | None = None
    """An aggregate: what `value` is a share or a mean of."""
    pending: str | None = None
    """An aggregate: how many rows have yet to enter `value`, such as orders on their way."""
    max_pending: Threshold = field(default_factory=Threshold)
    """Beyond this a period is still filling. A share is of `denominator` plus `pending`."""
    currency: str | None = None
    """The project's, for a KPI that is money."""


@dataclass(frozen=True)
class Retention:
    releases: int = 5
    history: timedelta = timedelta(days=90)
    """How long runs, check results and stored failures are kept."""


@dataclass(frozen=True, kw_only=True)
class Project:
    name: str
    renamed_from: str | None = None
    """The earlier name, whose data folder it takes over."""
    root: Path
    tables: Mapping[str, Source | Model]
    """By `layer.name`, each after all of its upstream."""
    target: Target = Target()
    timezone: str = "UTC"
    holidays: str | None = None
    language: LanguageTag = "en"
    """That of the report."""
    currency: str | None = None
    """The ISO 4217 code of the KPIs that are money."""
    schedule: Calendar | None = None
    run_deadline: timedelta = timedelta(minutes=30)
    retries: int = 2
    monitor_interval: timedelta = timedelta(seconds=30)
    remind_after: timedelta = timedelta(hours=24)
    run_on_arrival: bool = False
    retention: Retention = Retention()
    kpis: tuple[Kpi, ...] = ()
    vars: Mapping[str, Any] = field(default_factory=dict)
    custom_configs: tuple[str, ...] = ()
    """The project's own config keys, and those its materializations declare."""
    macros: Mapping[str, str] = field(default_factory=dict)
    """The text of each file in `macros/`, by its path in the project."""
    materializations: Mapping[str, Path] = field(default_factory=dict)
    dbt: DbtProject | None = field(default=None, repr=False)
    origins: Mapping[str, Origin] = field(default_factory=dict)
    """Where each top-level key of the project file is written."""

    @cached_property
    def sources(self) -> tuple[Source, ...]:
        return tuple(table for table in self.tables.values() if isinstance(table, Source))

    @cached_property
    def models(self) -> tuple[Model, ...]:
        return tuple(table for table in self.tables.values() if isinstance(table, Model))

    @cached_property
    def seeds(self) -> tuple[Seed, ...]:
        """They are among `models` too."""
        return tuple(table for table in self.tables.values() if isinstance(table, Seed))

    @cached_property
    def watched(self) -> Mapping[str, WatchedTable]:
        """They are among `models` too, and not among `sources`."""
        return {key: t for key, t in self.tables.items() if isinstance(t, WatchedTable)}

    @cached_property
    def released(self) -> tuple[Model, ...]:
        return tuple(model for model in self.models if model.release)

    def with_patience(self, seconds: float) -> "Project":
        """Give the project with a wait for the warehouse's lock of at most this long."""
        timeout = min(self.target.lock_timeout, timedelta(seconds=seconds))
        return replace(self, target=replace(self.target, lock_timeout=timeout))

    def get_holiday_code(self, table: Table) -> str | None:
        expected = table.expected if isinstance(table, Source | WatchedTable) else None
        return (expected and expected.holidays) or self.holidays

    def ancestors(self, *keys: str) -> tuple[str, ...]:
        """Everything upstream of these tables, in build order."""
        found = {other for key in keys for other in self.tables[key].upstream}
        for table in reversed(list(self.tables.values())):
            if table.key in found:
                found.update(table.upstream)
        return tuple(key for key in self.tables if key in found)

    def descendants(self, *keys: str) -> tuple[str, ...]:
        """Everything downstream of these tables, in build order."""
        found: list[str] = []
        for table in self.tables.values():
            if any(other in keys or other in found for other in table.upstream):
                found.append(table.key)
        return tuple(found)
