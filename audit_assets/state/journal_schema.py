"""The journal's tables in format 1. Their prefix lets them share Dagster's database."""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

FORMAT_VERSION = 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_microseconds(at: datetime) -> int:
    return (at - EPOCH) // _MICROSECOND


def from_microseconds(count: int) -> datetime:
    return EPOCH + count * _MICROSECOND


class Microseconds(sa.TypeDecorator[datetime]):
    """A time stored as microseconds since 1970: exact, ordered, and the same in every database."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else to_microseconds(value)

    def process_result_value(self, value: int | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else from_microseconds(value)


def _require(kind: Any, *names: str, default: str | None = None) -> list[sa.Column[Any]]:
    """Make NOT NULL columns of one type. `default` is SQL."""
    value = sa.text(default) if default else None
    return [sa.Column(name, kind, nullable=False, server_default=value) for name in names]


def _make_key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    """Make a primary key. Format 1 does not declare its keys NOT NULL."""
    return sa.Column(name, kind, primary_key=True, nullable=True)


_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
METADATA = sa.MetaData()
FORMAT = sa.Table("journal_format", METADATA, *_require(sa.Integer, "version"))
RUNS = sa.Table(
    "journal_runs",
    METADATA,
    _make_key("run_id"),
    *_require(Microseconds, "started_at", "deadline", "last_seen"),
    sa.Column("ended_at", Microseconds),
    *_require(sa.Integer, "succeeded", default="0"),
    *_require(sa.Text, "message", default="''"),
    *_require(sa.Integer, "outcomes", "failures", default="0"),
    sa.Index("journal_runs_started", "started_at"),
    sa.Index("journal_runs_seen", "last_seen"),
)
OUTCOMES = sa.Table(
    "journal_outcomes",
    METADATA,
    _make_key("id", _SERIAL),
    *_require(sa.Text, "run_id", "table_key"),
    *_require(Microseconds, "recorded_at"),
    *_require(sa.Text, "outcome"),
    sa.Index("journal_outcomes_run", "run_id"),
    sa.Index("journal_outcomes_table", "table_key", "id"),
    sa.Index("journal_outcomes_recorded", "recorded_at"),
    sqlite_autoincrement=True,
)
TABLES = sa.Table("journal_tables", METADATA, _make_key("table_key"), *_require(sa.Text, "state"))
WATCHED = sa.Table(
    "journal_watched", METADATA, _make_key("table_key"), *_require(Microseconds, "since")
)
HEARTBEATS = sa.Table(
    "journal_heartbeats",
    METADATA,
    _make_key("name"),
    *_require(Microseconds, "beat_at", "since"),
    *_require(sa.Integer, "tolerance_seconds"),
)
ALERTS = sa.Table(
    "journal_alerts",
    METADATA,
    _make_key("alert_key"),
    *_require(sa.Text, "kind", "subjects", "when_over"),
    *_require(Microseconds, "since", "told_at"),
)
MESSAGES = sa.Table(
    "journal_messages",
    METADATA,
    _make_key("id", _SERIAL),
    *_require(Microseconds, "created_at"),
    *_require(sa.Text, "kind", "title", "body"),
    *_require(sa.Text, "reached", "error", default="''"),
    *(sa.Column(name, Microseconds) for name in ("tried_at", "claimed_until", "delivered_at")),
    sqlite_autoincrement=True,
)
DELIVERIES = sa.Table(
    "journal_deliveries",
    METADATA,
    sa.Column("message_id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("receiver_id", sa.Text, primary_key=True),
    *_require(sa.Text, "state", "targets", "error"),
    *_require(sa.Integer, "attempts", "copies", "is_summary"),
    *_require(Microseconds, "due_at"),
    *(sa.Column(name, Microseconds) for name in ("first_tried_at", "tried_at", "claimed_until")),
)
"""A journal of format 1 may lack this table. Only senders need it, and the first one adds it."""
