"""Runs, outcomes and heartbeats, kept outside the warehouse so that nobody waits for its lock."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Self

from audit_assets.errors import UsageError
from audit_assets.outcomes import RELEASE, Outcome
from audit_assets.redaction import redact
from audit_assets.settings import DataDir
from audit_assets.state.database import Database, Row, Sqlite, connect
from audit_assets.state.journal_records import (
    Heartbeat,
    RunRecord,
    Snapshot,
    TableRecord,
    advance,
    moment,
    outcome_from,
    stamp,
    state_from,
    to_text,
)

FORMAT_VERSION = 1

# Times are microseconds since 1970. The prefix lets the journal share Dagster's database.
_SCHEMA = """
CREATE TABLE journal_format (version INTEGER NOT NULL);
CREATE TABLE journal_runs (
    run_id TEXT PRIMARY KEY, started_at BIGINT NOT NULL, deadline BIGINT NOT NULL,
    last_seen BIGINT NOT NULL, ended_at BIGINT, succeeded INTEGER NOT NULL DEFAULT 0,
    message TEXT NOT NULL DEFAULT '', outcomes INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0);
CREATE INDEX journal_runs_started ON journal_runs (started_at);
CREATE INDEX journal_runs_seen ON journal_runs (last_seen);
CREATE TABLE journal_outcomes (
    id {serial_key}, run_id TEXT NOT NULL, table_key TEXT NOT NULL, recorded_at BIGINT NOT NULL,
    outcome TEXT NOT NULL);
CREATE INDEX journal_outcomes_run ON journal_outcomes (run_id);
CREATE INDEX journal_outcomes_table ON journal_outcomes (table_key, id);
CREATE INDEX journal_outcomes_recorded ON journal_outcomes (recorded_at);
CREATE TABLE journal_tables (table_key TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE journal_watched (table_key TEXT PRIMARY KEY, since BIGINT NOT NULL);
CREATE TABLE journal_heartbeats (
    name TEXT PRIMARY KEY, beat_at BIGINT NOT NULL, since BIGINT NOT NULL,
    tolerance_seconds INTEGER NOT NULL);
CREATE TABLE journal_alerts (
    alert_key TEXT PRIMARY KEY, kind TEXT NOT NULL, subjects TEXT NOT NULL,
    when_over TEXT NOT NULL, since BIGINT NOT NULL, told_at BIGINT NOT NULL);
CREATE TABLE journal_messages (
    id {serial_key}, created_at BIGINT NOT NULL, kind TEXT NOT NULL, title TEXT NOT NULL,
    body TEXT NOT NULL, reached TEXT NOT NULL DEFAULT '', error TEXT NOT NULL DEFAULT '',
    tried_at BIGINT, claimed_until BIGINT, delivered_at BIGINT)
"""
_RUN = "run_id, started_at, deadline, last_seen, ended_at, succeeded, message, outcomes, failures"


class Journal:
    def __init__(self, database: Database, data: DataDir) -> None:
        self.database = database
        self.data = data

    @classmethod
    def open(cls, data: DataDir) -> Self:
        """For writing. It is created if there is none."""
        database = connect(data.journal, create=True)
        assert database is not None
        return cls(database, data)._prepared()

    @classmethod
    def read(cls, data: DataDir) -> Self:
        """For reading. If there is none, it is empty and nothing is created."""
        database = connect(data.journal, create=False)
        if database is not None and not database.has_table("journal_format"):
            database.close()
            database = None
        return cls(database or Sqlite(None, create=False), data)._prepared()

    def _prepared(self) -> Self:
        database = self.database
        try:
            if not database.has_table("journal_format"):
                self._create()
            version = database.run("SELECT max(version) FROM journal_format")[0][0]
            if version != FORMAT_VERSION:
                raise UsageError(
                    f"The journal ({database.name}) has format {version}, and this audit-assets "
                    f"reads format {FORMAT_VERSION}. Upgrade audit-assets."
                )
        except BaseException:
            database.close()
            raise
        return self

    def _create(self) -> None:
        with self.database.transaction():
            if self.database.has_table("journal_format"):
                return  # Another process made it while this one waited for its turn.
            for statement in _SCHEMA.format(serial_key=self.database.serial_key).split(";"):
                self.database.run(statement)
            self.database.run("INSERT INTO journal_format VALUES (:v)", v=FORMAT_VERSION)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run_queued(self, run_id: str, at: datetime, deadline: datetime) -> None:
        """Note a run that has not reported itself. One that has is left as it is."""
        self._add_run(run_id, at, deadline, "DO NOTHING")

    def run_waits(self, run_id: str, at: datetime) -> None:
        """Note that a run is still in the queue, so that the one before it does not settle it."""
        sql = "UPDATE journal_runs SET last_seen = :at WHERE run_id = :run_id AND last_seen < :at"
        self.database.run(sql, run_id=run_id, at=stamp(at))

    def run_started(self, run_id: str, at: datetime, deadline: datetime) -> None:
        """A run that was already overdue in the queue stays so: starting late is no recovery."""
        self._add_run(
            run_id,
            at,
            deadline,
            "DO UPDATE SET started_at = :at, last_seen = :at, ended_at = NULL, succeeded = 0, "
            "deadline = CASE WHEN journal_runs.deadline < :at THEN journal_runs.deadline "
            "ELSE :deadline END",
        )

    def _add_run(self, run_id: str, at: datetime, deadline: datetime, if_known: str) -> None:
        self.database.run(
            "INSERT INTO journal_runs (run_id, started_at, deadline, last_seen) "
            f"VALUES (:run_id, :at, :deadline, :at) ON CONFLICT (run_id) {if_known}",
            run_id=run_id,
            at=stamp(at),
            deadline=stamp(deadline),
        )

    def run_ended(self, run_id: str, at: datetime, succeeded: bool, message: str = "") -> None:
        """The first word on a run's end stands."""
        with self.database.transaction():
            self.run_queued(run_id, at, at)
            self.database.run(
                "UPDATE journal_runs SET ended_at = :at, succeeded = :succeeded, "
                "message = :message WHERE run_id = :run_id AND ended_at IS NULL",
                run_id=run_id,
                at=stamp(at),
                succeeded=int(succeeded),
                message=redact(message).replace("\0", "").encode(errors="replace").decode(),
            )

    def record(self, run_id: str, outcome: Outcome) -> None:
        outcome = replace(outcome, message=redact(outcome.message))
        values = {"run_id": run_id, "at": stamp(outcome.at)}
        with self.database.transaction():
            self.database.run(
                "INSERT INTO journal_outcomes (run_id, table_key, recorded_at, outcome) "
                "VALUES (:run_id, :key, :at, :outcome)",
                **values,
                key=outcome.table,
                outcome=to_text(outcome),
            )
            before = self._states("WHERE table_key = :key", key=outcome.table).get(outcome.table)
            is_retry = bool(before and before.run_id == run_id and not before.latest.status.is_good)
            self.database.run(
                "UPDATE journal_runs SET last_seen = :at, outcomes = outcomes + 1, "
                "failures = failures + :failed WHERE run_id = :run_id",
                **values,
                failed=int(not outcome.status.is_good) - int(is_retry),
            )
            self._store(advance(before, run_id, outcome))
            if outcome.table == RELEASE and outcome.status.is_good:
                for state in self._states().values():
                    self._store(replace(state, released=state.good, unreleased_since=None))

    def note_warehouse(self, versions: Mapping[str, int]) -> None:
        """Note what the warehouse really has, as it may be a new one or an older copy."""
        with self.database.transaction():
            for key, state in self._states().items():
                if key != RELEASE and state.good and not state.retracted_at:
                    is_lost = versions.get(key, -1) < state.good.version
                    if is_lost != state.is_lost:
                        self._store(replace(state, is_lost=is_lost))

    def note_retraction(
        self, keys: Iterable[str], at: datetime, gone: Collection[str] = ()
    ) -> None:
        """Note that these tables may hold retracted rows, each until it is next built.

        Those that are `gone` have nothing left to read.
        """
        with self.database.transaction():
            states = self._states()
            for state in filter(None, map(states.get, keys)):
                if state.latest.table in gone:
                    state = replace(state, good=None, released=None, unreleased_since=None)
                self._store(replace(state, retracted_at=state.retracted_at or at))

    def _store(self, state: TableRecord) -> None:
        self.database.run(
            "INSERT INTO journal_tables VALUES (:key, :state) "
            "ON CONFLICT (table_key) DO UPDATE SET state = :state",
            key=state.latest.table,
            state=to_text(state),
        )

    def watch(self, keys: Iterable[str], at: datetime) -> None:
        """Note that these tables are watched. Deadlines count from the earliest such moment."""
        known = self._watched_since()
        for key in keys:
            if key not in known or at < known[key]:
                self.database.run(
                    "INSERT INTO journal_watched VALUES (:key, :at) "
                    "ON CONFLICT (table_key) DO UPDATE SET since = :at",
                    key=key,
                    at=stamp(at),
                )

    def beat(self, name: str, at: datetime, tolerance: timedelta) -> None:
        with self.database.transaction():
            last = self.heartbeats().get(name)
            unbroken = last is not None and at - last.at <= last.tolerance
            self.database.run(
                "INSERT INTO journal_heartbeats VALUES (:name, :at, :since, :tolerance) "
                "ON CONFLICT (name) DO UPDATE "
                "SET beat_at = :at, since = :since, tolerance_seconds = :tolerance",
                name=name,
                at=stamp(at),
                since=stamp(last.since if last and unbroken else at),
                tolerance=int(tolerance.total_seconds()),
            )

    def forget_heartbeats(self) -> None:
        self.database.run("DELETE FROM journal_heartbeats")

    def prune(self, before: datetime) -> None:
        """Drop history. Each table's state, the last run and undelivered alerts stay."""
        with self.database.transaction():
            for old in (
                "journal_outcomes WHERE recorded_at < :before",
                "journal_messages WHERE delivered_at < :before",
                "journal_runs WHERE last_seen < :before "
                "AND last_seen < (SELECT max(last_seen) FROM journal_runs)",
            ):
                self.database.run(f"DELETE FROM {old}", before=stamp(before))

    def snapshot(self) -> Snapshot:
        with self.database.transaction(write=False):
            return Snapshot(
                self._states(), self._unsettled_runs(), self._watched_since(), self.heartbeats()
            )

    def latest(self) -> dict[str, Outcome]:
        """Each table's last attempt."""
        return {key: state.latest for key, state in self._states().items()}

    def history(self, table: str, limit: int = 100) -> list[Outcome]:
        """A table's last attempts, with their results, newest first."""
        return self._outcomes("table_key = :key ORDER BY id DESC LIMIT :n", key=table, n=limit)

    def outcomes(self, run_id: str) -> list[Outcome]:
        """A run's attempts, in order. A table that was retried has several."""
        return self._outcomes("run_id = :run_id ORDER BY id", run_id=run_id)

    def runs(self, limit: int = 100) -> list[RunRecord]:
        """The last runs, newest first."""
        sql = f"SELECT {_RUN} FROM journal_runs ORDER BY started_at DESC LIMIT :n"
        return [_run(row) for row in self.database.run(sql, n=limit)]

    def _unsettled_runs(self) -> tuple[RunRecord, ...]:
        # A run that did work and ended shows that none which fell silent before it still matters.
        # One in which everything broke shows nothing: it may have waited for a hung run's lock.
        settled = self.database.run(
            "SELECT started_at FROM journal_runs AS r WHERE ended_at IS NOT NULL "
            "AND (succeeded = 1 OR EXISTS (SELECT 1 FROM journal_outcomes AS o "
            "WHERE o.run_id = r.run_id AND o.outcome NOT LIKE :broke)) "
            "ORDER BY started_at DESC LIMIT 1",
            broke='{"table":"%","status":"broke","at":%',
        )
        rows = self.database.run(
            f"SELECT {_RUN} FROM journal_runs WHERE succeeded = 0 AND last_seen >= :settled "
            "ORDER BY started_at",
            settled=settled[0][0] if settled else 0,
        )
        return tuple(map(_run, rows))

    def _outcomes(self, where: str, **values: object) -> list[Outcome]:
        rows = self.database.run(f"SELECT outcome FROM journal_outcomes WHERE {where}", **values)
        return [outcome_from(text) for (text,) in rows]

    def _states(self, where: str = "", **values: object) -> dict[str, TableRecord]:
        rows = self.database.run(f"SELECT table_key, state FROM journal_tables {where}", **values)
        try:
            return {key: state_from(text) for key, text in rows}
        except (ValueError, KeyError, TypeError) as error:
            raise self.database.failure(ValueError("a table's state is damaged")) from error

    def _watched_since(self) -> dict[str, datetime]:
        rows = self.database.run("SELECT table_key, since FROM journal_watched")
        return {key: moment(since) for key, since in rows}

    def heartbeats(self) -> dict[str, Heartbeat]:
        sql = "SELECT name, beat_at, since, tolerance_seconds FROM journal_heartbeats"
        return {
            name: Heartbeat(moment(at), moment(since), timedelta(seconds=seconds))
            for name, at, since, seconds in self.database.run(sql)
        }


def _run(row: Row) -> RunRecord:
    run_id, started_at, deadline, last_seen, ended_at, succeeded, *rest = row
    times = (moment(started_at), moment(deadline), moment(last_seen), moment(ended_at))
    return RunRecord(run_id, *times, bool(succeeded), *rest)
