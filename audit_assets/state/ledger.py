"""What each table holds. The ledger lives in the warehouse and commits with the data."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime
from typing import Any

from audit_assets.engines.base import Engine
from audit_assets.engines.changes import Change, LedgerRecord
from audit_assets.engines.opening import open_engine
from audit_assets.errors import UsageError
from audit_assets.project.model.tables import Project
from audit_assets.settings import DataDir

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Watermark:
    """A point in a table's life, as a consumer remembers it."""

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
    sample: tuple[Mapping[str, str | None], ...] = ()
    stored_in: str | None = None
    error: str = ""


@dataclass(frozen=True)
class TableState:
    mark: Watermark = Watermark()
    rows: int = 0
    columns: Mapping[str, str] = field(default_factory=dict)
    is_connected: bool = True
    data_at: datetime | None = None
    newest_event: datetime | None = None
    event_field: str | None = None
    findings: Mapping[str, ProbeResult] = field(default_factory=dict)
    docs: str = ""
    """A hash of the comments last written."""
    code_version: str = ""
    sql_hash: str = ""
    materialized: str = ""
    as_of: date | None = None
    consumed: Mapping[str, Watermark] = field(default_factory=dict)
    retractions: int = 0
    """How many batches had been retracted upstream when it was built."""
    last_removal: int = 0
    """The last version that removed or replaced a row."""
    logged: tuple[int, ...] = ()
    """The versions whose changed rows are kept for consumers."""
    partitions: Mapping[str, int] = field(default_factory=dict)
    """The version in which each day last changed, within this epoch."""
    is_rowwise: bool | None = None
    """The model's shape, once it has been worked out for this code version."""
    parents: Mapping[str, Sequence[Sequence[int]]] = field(default_factory=dict)
    """By relationship: how many of each publish's new rows found a parent, and of how many."""
    days: Mapping[str, Any] = field(default_factory=dict)
    """A profile of each day, for a model with checks on history."""


@dataclass(frozen=True)
class Decision:
    """A person's word: who, when and why."""

    by: str
    at: str
    reason: str


@dataclass(frozen=True)
class Batch:
    id: int
    table: str
    file: str
    sha256: str
    day: date
    is_dated: bool
    loaded_at: datetime
    rows: int = 0
    rows_set_aside: int = 0
    skipped: Mapping[str, int] = field(default_factory=dict)
    conventions: Mapping[str, str] = field(default_factory=dict)
    extra_columns: Sequence[str] = ()
    repeat_of: int | None = None
    """The batch that holds these same bytes. A repeat adds no rows."""
    profile: Mapping[str, Any] | None = None
    retracted: Decision | None = None
    reload: bool = False
    """Retracted so that the file is read anew."""

    @property
    def order(self) -> tuple[date, str, int]:
        return self.day, self.file, self.id


@dataclass(frozen=True)
class HistoryFailure:
    """One verdict of a check on history that `accept` can overrule."""

    rule: str
    subject: str
    message: str
    contents: Sequence[str] = ()
    """The hashes of the files it judged. With other bytes, an acceptance no longer holds."""


@dataclass(frozen=True)
class Rejection:
    """The last candidate did not make it. Cleared by the next one that does."""

    message: str
    stored: Sequence[str] = ()
    held: Sequence[HistoryFailure] = ()


@dataclass(frozen=True)
class Acceptance:
    held: HistoryFailure
    decision: Decision
    new_normal: bool = False


def _plain(value: Any) -> Any:
    """A dataclass as JSON can hold it."""

    def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: item.isoformat() if isinstance(item, date) else item for key, item in pairs}

    return asdict(value, dict_factory=fields)


def _moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _state(body: Mapping[str, Any]) -> TableState:
    return replace(
        TableState(**body),
        mark=Watermark(**body["mark"]),
        data_at=_moment(body["data_at"]),
        newest_event=_moment(body["newest_event"]),
        as_of=date.fromisoformat(body["as_of"]) if body["as_of"] else None,
        consumed={key: Watermark(**mark) for key, mark in body["consumed"].items()},
        logged=tuple(body["logged"]),
        findings={
            rule: ProbeResult(**{**found, "sample": tuple(found["sample"])})
            for rule, found in body["findings"].items()
        },
    )


def _batch(body: Mapping[str, Any]) -> Batch:
    parsed: dict[str, Any] = {
        "day": date.fromisoformat(body["day"]),
        "loaded_at": datetime.fromisoformat(body["loaded_at"]),
        "retracted": Decision(**body["retracted"]) if body["retracted"] else None,
    }
    return Batch(**{**body, **parsed})


def state_record(table: str, state: TableState | None) -> LedgerRecord:
    return LedgerRecord("state", table, "", _plain(state) if state else None)


def batch_record(batch: Batch) -> LedgerRecord:
    return LedgerRecord("batch", batch.table, str(batch.id), _plain(batch))


def rejection_record(table: str, rejection: Rejection | None) -> LedgerRecord:
    return LedgerRecord("rejection", table, "", _plain(rejection) if rejection else None)


def release_record(name: str) -> LedgerRecord:
    return LedgerRecord("release", "", "", {"name": name})


def acceptance_record(table: str, accepted: Acceptance) -> LedgerRecord:
    key = f"{accepted.held.rule} {accepted.held.subject} {accepted.decision.at}"
    return LedgerRecord("acceptance", table, key, _plain(accepted))


class Ledger:
    """Read once, since nobody else writes while the engine holds its lock."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._is_versioned = False
        self.states: dict[str, TableState] = {}
        self.rejections: dict[str, Rejection] = {}
        self._batches: dict[str, dict[int, Batch]] = {}
        self._acceptances: dict[str, list[Acceptance]] = {}
        self.last_release: str | None = None
        """The name of the last release whose files were written from this warehouse."""
        for record in sorted(engine.records(), key=lambda record: record.kind != "format"):
            self._absorb(record)

    def batches(self, table: str | None = None) -> list[Batch]:
        """In the order of loading, retracted ones included."""
        groups = self._batches.values() if table is None else [self._batches.get(table, {})]
        return sorted((batch for group in groups for batch in group.values()), key=lambda b: b.id)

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
            self._absorb(record)

    def _absorb(self, record: LedgerRecord) -> None:
        table, body = record.table, record.body
        if body is None:
            (self.states if record.kind == "state" else self.rejections).pop(table, None)
        elif record.kind == "format":
            self._is_versioned = True
            if body["version"] > FORMAT_VERSION:
                raise UsageError(
                    f"The warehouse's ledger has format {body['version']}, and this release of "
                    f"audit-assets knows formats up to {FORMAT_VERSION}. Upgrade audit-assets."
                )
        elif record.kind == "state":
            self.states[table] = _state(body)
        elif record.kind == "release":
            self.last_release = body["name"]
        elif record.kind == "batch":
            self._batches.setdefault(table, {})[body["id"]] = _batch(body)
        elif record.kind == "rejection":
            held = [HistoryFailure(**entry) for entry in body["held"]]
            self.rejections[table] = Rejection(body["message"], body["stored"], held)
        elif record.kind == "acceptance":
            accepted = Acceptance(
                HistoryFailure(**body["held"]), Decision(**body["decision"]), body["new_normal"]
            )
            self._acceptances.setdefault(table, []).append(accepted)


def read_ledger(data: DataDir, project: Project) -> Ledger | None:
    """The ledger, to look at. None if there is no warehouse yet; none is created."""
    if project.target.type == "duckdb" and not data.warehouse.exists():
        return None
    with open_engine(data, project, read_only=True) as engine:
        return Ledger(engine)
