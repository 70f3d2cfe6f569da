"""What each table holds. The ledger lives in the warehouse and commits with the data.

A record's fields are its stored keys, so renaming one needs an alias or a new format.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cache, cached_property
from typing import Annotated, Any, Literal, TypeVar

from pydantic import PlainSerializer, PlainValidator, SkipValidation, TypeAdapter

from audit_assets.engines.base import Engine
from audit_assets.engines.changes import Change, LedgerRecord
from audit_assets.engines.opening import open_engine
from audit_assets.errors import UsageError
from audit_assets.outcomes import RuleScope
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir
from audit_assets.state.basis import Basis
from audit_assets.state.rule_text import parse_first_failure, parse_scope

FORMAT_VERSION = 2
"""Format 2 adds the project, readings and restarts. The first write migrates format 1."""

_Record = TypeVar("_Record")
_Date = Annotated[date, PlainSerializer(date.isoformat)]
_Time = Annotated[
    datetime, PlainValidator(datetime.fromisoformat), PlainSerializer(datetime.isoformat)
]
_Json = SkipValidation[Mapping[str, _Record]]
"""Kept as `json` gives it: checking every entry would slow the reading of a long ledger."""
_Scope = Annotated[
    RuleScope, PlainSerializer(lambda scope: _adapter(RuleScope).dump_python(scope, mode="json"))
]
_UNSTORED = RuleScope()
"""Format 1 stored no scope, so there it is read from the record's texts."""


@dataclass(frozen=True)
class Watermark:
    """Identifies a version of a table. A consumer stores the one that it last read."""

    epoch: str = ""
    """Changes whenever the table changes in a way that cannot be followed row by row."""
    version: int = 0
    last_batch: int = 0


@dataclass(frozen=True)
class ProbeResult:
    """What a probe found: `failures` among `rows`."""

    fingerprint: str
    failures: int = 0
    rows: int = 0
    only_new: bool = False
    sample: tuple[_Json[str | None], ...] = ()
    stored_in: str | None = None
    error: str = ""
    non_finite: int = 0
    """How many of the failures have NaN or an infinite value."""
    shortcuts: int = 0
    """For a `by_key` rule: how many audits in a row, up to this one, read only the touched keys."""
    outside_writes: int = 0
    """For a `by_key` rule: the sum of the `outside_writes` of the tables that it read."""


@dataclass(frozen=True)
class HistoryFailure:
    """One verdict of a check on history that `accept` can overrule."""

    rule: str
    subject: str
    message: str
    contents: Sequence[str] = ()
    """The hashes of the files it checked. With other bytes, an acceptance no longer holds."""
    scope: _Scope = _UNSTORED

    def __post_init__(self) -> None:
        if self.scope is _UNSTORED:
            object.__setattr__(self, "scope", parse_scope(self.rule, self.subject))


@dataclass(frozen=True)
class TableState:
    mark: Watermark = Watermark()
    rows: int = 0
    columns: Mapping[str, str] = field(default_factory=dict)
    is_connected: bool = True
    data_at: _Time | None = None
    newest_event: _Time | None = None
    event_field: str | None = None
    findings: Mapping[str, ProbeResult] = field(default_factory=dict)
    docs: str = ""
    """A hash of the comments last written."""
    code_version: str = ""
    code_parts: Mapping[str, str] = field(default_factory=dict)
    """A hash of each file and setting behind `code_version`, so that a change can be named."""
    sql_hash: str = ""
    unit_tested: str = ""
    """A hash of the code and the unit tests that last passed together."""
    materialized: str = ""
    as_of: _Date | None = None
    consumed: Mapping[str, Watermark] = field(default_factory=dict)
    retractions: int = 0
    """How many batches had been retracted upstream when it was built."""
    deletions: int = 0
    """How many rows its database has deleted or, for a model, those upstream when it was built."""
    last_removal: int = 0
    """The last version that removed or replaced a row."""
    logged: tuple[int, ...] = ()
    """The versions whose changed rows are kept for consumers."""
    partitions: Mapping[str, int] = field(default_factory=dict)
    """The version in which each day last changed, within this epoch."""
    is_rowwise: bool | None = None
    """Set only by format 1, whose test of a model's shape let some unsafe patches through."""
    parents: Mapping[str, tuple[tuple[int, int], ...]] = field(default_factory=dict)
    """By relationship: how many of each publish's new rows found a parent, and of how many."""
    days: Mapping[_Date, Any] = field(default_factory=dict)
    """A profile of each day, for a model with checks on history."""
    history_warnings: tuple[HistoryFailure, ...] = ()
    """Those that stand, until they are accepted or a later day passes."""
    checked_under: str = ""
    """For a source: the reading that its live rows last agreed with, and its live snapshot or 0."""
    rereading: tuple[int, ...] = ()
    """The batches that a reload of the whole source withdrew, until their files are read again."""
    mirror_key: tuple[str, ...] = ()
    """For a source: the key by which later pulls replace its rows."""
    updated_columns: tuple[str, ...] = ()
    """The columns in which such a pull has given a row another value that is not null."""
    digest: str = ""
    """For a watched table: what the engine made of the rows that were audited."""
    losses: tuple[int, ...] = ()
    """For a watched table: how many rows fewer each of its last versions had."""
    basis: Basis | None = None
    """For a model: what its rows were made of. For format 1 it is inferred when a run starts."""
    write_stamp: str | None = None
    """For a table that a `by_key` rule reads: the engine's stamp just after the last publish."""
    outside_writes: int = 0
    """How often such a table was found with another stamp, or with none."""


@dataclass(frozen=True)
class Reading:
    """The declarations that decide what a source's files mean. Batches share one by its id."""

    project_timezone: str
    timezone: str
    """That of times without an offset."""
    types: Mapping[str, str]
    aliases: Mapping[str, tuple[str, ...]]
    settings: Mapping[str, str]
    """The other keys of `format` that are declared."""
    null_values: tuple[str, ...] | None
    layouts: Mapping[str, Mapping[str, tuple[str, ...]]] = field(default_factory=dict)
    """By layout and column, the headings."""

    @cached_property
    def id(self) -> str:
        """Ledgers store it, so a field that came later counts only where it is used."""
        parts = {key: part for key, part in _dump(self).items() if part or key != "layouts"}
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Restart:
    """The choice to go on with this warehouse, although another one made the release `over`."""

    over: str
    at: _Time | None
    """What the journal saw until then does not count against the warehouse."""


@dataclass(frozen=True)
class Decision:
    """Who accepted or retracted something, when and why."""

    by: str
    at: str
    reason: str


@dataclass(frozen=True)
class Batch:
    id: int
    table: str
    file: str
    sha256: str
    day: _Date
    is_dated: bool
    loaded_at: _Time
    rows: int = 0
    rows_set_aside: int = 0
    skipped: _Json[int] = field(default_factory=dict)
    conventions: _Json[str] = field(default_factory=dict)
    extra_columns: tuple[str, ...] = ()
    repeat_of: int | None = None
    """The batch that holds these same bytes. A repeat adds no rows."""
    profile: _Json[Any] | None = None
    retracted: Decision | None = None
    reload: bool = False
    """Retracted so that the file is read anew."""
    misdated: Literal["", "surely", "perhaps"] = ""
    """A run found `loaded_at` in the future. With "perhaps", that run's clock may be behind."""
    reading: str = ""
    """The id of its reading. Format 1 has none, and the one inferred for it has the empty id."""

    @property
    def order(self) -> tuple[date, str, int]:
        return self.day, self.file, self.id


@dataclass(frozen=True)
class PullState:
    """What a source's last published pull leaves for the next."""

    id: str = ""
    number: int = 0
    """Counts the published pulls that brought files."""
    state: _Json[Any] = field(default_factory=dict)
    """The extractor's own: a cursor, a listing, or the dict of a user's function."""


@dataclass(frozen=True)
class Rejection:
    """Why a table's last candidate was not published. The next publish removes it."""

    message: str
    stored: Sequence[str] = ()
    held: Sequence[HistoryFailure] = ()
    first_failure: _Scope = _UNSTORED

    def __post_init__(self) -> None:
        if self.first_failure is _UNSTORED:
            first = parse_first_failure(self.message, (entry.scope for entry in self.held))
            object.__setattr__(self, "first_failure", first)


@dataclass(frozen=True)
class Acceptance:
    held: HistoryFailure
    decision: Decision
    new_normal: bool = False


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _dump(record: object) -> Any:
    """Give what `json` can write. Pydantic's JSON mode would lose NaN and lone surrogates."""
    return record and _adapter(type(record)).dump_python(record)


def _load(kind: type[_Record], body: Mapping[str, Any]) -> _Record:
    record: _Record = _adapter(kind).validator.validate_python(body)
    return record


def state_record(table: str, state: TableState | None) -> LedgerRecord:
    return LedgerRecord("state", table, "", _dump(state))


def batch_record(batch: Batch) -> LedgerRecord:
    return LedgerRecord("batch", batch.table, str(batch.id), _dump(batch))


def pull_record(table: str, pull: PullState) -> LedgerRecord:
    return LedgerRecord("pull", table, "", _dump(pull))


def rejection_record(table: str, rejection: Rejection | None) -> LedgerRecord:
    return LedgerRecord("rejection", table, "", _dump(rejection))


def release_record(name: str, before: str) -> LedgerRecord:
    return LedgerRecord("release", "", "", {"name": name, "before": before})


def project_record(name: str) -> LedgerRecord:
    return LedgerRecord("project", "", "", {"name": name})


def reading_record(table: str, reading_id: str, reading: Reading) -> LedgerRecord:
    return LedgerRecord("reading", table, reading_id, _dump(reading))


def restart_record(restart: Restart) -> LedgerRecord:
    return LedgerRecord("restart", "", "", _dump(restart))


def acceptance_record(table: str, accepted: Acceptance) -> LedgerRecord:
    key = f"{accepted.held.rule} {accepted.held.subject} {accepted.decision.at}"
    return LedgerRecord("acceptance", table, key, _dump(accepted))


class Ledger:
    """The stored records, read once, since nobody else writes while the engine holds its lock."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._is_versioned = False
        self.states: dict[str, TableState] = {}
        self.rejections: dict[str, Rejection] = {}
        self.pulls: dict[str, PullState] = {}
        self._batches: dict[str, dict[int, Batch]] = {}
        self._acceptances: dict[str, list[Acceptance]] = {}
        self.last_release: str | None = None
        """The name of the last release that was written from this warehouse."""
        self.release_before: str | None = None
        """What was current then, and still is if the run was killed before its switch."""
        self.restart: Restart | None = None
        self.project: str | None = None
        self._readings: dict[str, dict[str, Reading]] = {}
        for record in sorted(engine.records(), key=lambda record: record.kind != "format"):
            self._apply(record)

    def state(self, table: str) -> TableState:
        return self.states.get(table, TableState())

    def batches(self, table: str | None = None) -> list[Batch]:
        """In the order of loading, retracted ones included."""
        groups = self._batches.values() if table is None else [self._batches.get(table, {})]
        return sorted((batch for group in groups for batch in group.values()), key=lambda b: b.id)

    @property
    def owner(self) -> str | None:
        """The project that the warehouse belongs to. One that built no row owns nothing."""
        has_rows = self._batches or any(state.rows for state in self.states.values())
        return self.project if has_rows else None

    def readings(self, table: str) -> Mapping[str, Reading]:
        return self._readings.get(table, {})

    def count_retracted(self, tables: Sequence[str]) -> int:
        return sum(1 for table in tables for batch in self.batches(table) if batch.retracted)

    def next_batch_id(self) -> int:
        return 1 + max((max(group) for group in self._batches.values()), default=0)

    def acceptances(self, table: str) -> Sequence[Acceptance]:
        return sorted(self._acceptances.get(table, ()), key=lambda entry: entry.decision.at)

    def commit(self, changes: Sequence[Change], records: Sequence[LedgerRecord]) -> None:
        if not changes and not records:
            return
        if not self._is_versioned:
            records = [*records, LedgerRecord("format", "", "", {"version": FORMAT_VERSION})]
        self._engine.publish(changes, records)
        for record in records:
            self._apply(record)

    def _apply(self, record: LedgerRecord) -> None:
        table, body = record.table, record.body
        if body is None:
            (self.states if record.kind == "state" else self.rejections).pop(table, None)
        elif record.kind == "format":
            self._is_versioned = body["version"] == FORMAT_VERSION
            if body["version"] > FORMAT_VERSION:
                raise UsageError(
                    f"The warehouse's ledger has format {body['version']}, and this release of "
                    f"audit-assets knows formats up to {FORMAT_VERSION}. Upgrade audit-assets."
                )
        elif record.kind == "state":
            self.states[table] = _load(TableState, body)
        elif record.kind == "release":
            self.last_release, self.release_before = body["name"], body.get("before")
        elif record.kind == "project":
            self.project = body["name"]
        elif record.kind == "restart":
            self.restart = _load(Restart, body)
        elif record.kind == "reading":
            self._readings.setdefault(table, {})[record.key] = _load(Reading, body)
        elif record.kind == "batch":
            self._batches.setdefault(table, {})[body["id"]] = _load(Batch, body)
        elif record.kind == "pull":
            self.pulls[table] = _load(PullState, body)
        elif record.kind == "rejection":
            self.rejections[table] = _load(Rejection, body)
        elif record.kind == "acceptance":
            self._acceptances.setdefault(table, []).append(_load(Acceptance, body))


def read_ledger(data: DataDir, project: Project) -> Ledger | None:
    """Read the ledger without writing. Give None if there is no warehouse yet."""
    if project.target.type == "duckdb" and not data.warehouse.exists():
        return None
    with open_engine(data, project, read_only=True) as engine:
        return Ledger(engine)
