"""Runs a reader's SQL in a database that has only the tables which it may read.

The statement runs in an empty DuckDB with no access to files. Each table it might mean is a
stand-in that fails when it is bound. So DuckDB itself says which tables are read, however they
are spelt; each is then judged and let in, and whatever was not let in cannot be read.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from uuid import uuid4

import duckdb
from duckdb.sqltypes import DuckDBPyType

from audit_assets.engines.base import Engine
from audit_assets.engines.local import connect, map_errors
from audit_assets.errors import AuditAssetsError, BrokeError, QueryError, UsageError
from audit_assets.monitoring.rollback import describe_rollback
from audit_assets.monitoring.trust import Trust, assess_trust
from audit_assets.monitoring.verification import read_verified_manifest, verify_tables
from audit_assets.outcomes import RELEASE
from audit_assets.project.model.calendars import local_time
from audit_assets.project.model.tables import Project
from audit_assets.release.kept import KeptRelease, find_release, list_releases
from audit_assets.release.refusals import (
    UntrustedError,
    describe_distrust,
    make_refusal,
    refuse_damaged,
)
from audit_assets.release.statements import NO_FILES, check_statement
from audit_assets.release.strict_statements import check_strictly
from audit_assets.release.views import (
    as_pattern,
    copy_from,
    copy_watched,
    define_released,
    define_view,
    open_for_reading,
)
from audit_assets.settings import DataDir
from audit_assets.sql.analysis import analyze
from audit_assets.sql.quoting import literal, literals, quote, relation
from audit_assets.state.manifest import DamagedReleaseError, Release
from audit_assets.state.rollback import read_rollback

if TYPE_CHECKING:
    from audit_assets.engines.trino.in_place import InPlace

_LEDGER = "audit.ledger"


@dataclass(frozen=True)
class QueryResult:
    connection: duckdb.DuckDBPyConnection
    view: str
    """The statement, bound and not yet run."""
    names: tuple[str, ...]
    types: tuple[DuckDBPyType, ...]
    doubts: tuple[str, ...]
    """What is wrong with each untrusted table that it was allowed to read."""
    notes: tuple[str, ...]
    """Which release it read, if that is not the latest."""
    tables: tuple[str, ...]
    """The tables that it reads."""
    release: Release | None
    """The release that the released ones among them come from."""
    trust: Trust
    """The assessment by which they were let in."""

    @property
    def kinds(self) -> tuple[str, ...]:
        """Each column's type, without its parameters: `decimal`, `list`."""
        return tuple(kind.id for kind in self.types)


@contextmanager
def open_query(
    data: DataDir,
    project: Project,
    sql: str,
    now: datetime,
    *,
    allow_untrusted: bool,
    option: str | None,
    release: str | None = None,
    before_warehouse: Callable[[], None] = lambda: None,
) -> Iterator[QueryResult]:
    """`option` is how the reader spells `allow_untrusted`, for the refusal. A reader who has none
    cannot read the stored failures or the ledger either, since they hold unaudited values, and
    may call only the table functions that are known to read no file.

    With `release`, only that release's tables can be read. Trust is about what readers have now, so
    an earlier release is read as it was published, with a note.

    `before_warehouse` is called before each table that does not come from the release.
    """
    try:
        with map_errors(), ExitStack() as stack:
            spill = Path(stack.enter_context(TemporaryDirectory(prefix="audit-assets-")))
            resolver = _Resolver(data, project, sql, now, spill, release)
            yield resolver.answer(stack, allow_untrusted, option, before_warehouse)
    except QueryError as error:
        raise UsageError(_explain_error(error, project)) from error


class _Resolver:
    def __init__(
        self,
        data: DataDir,
        project: Project,
        sql: str,
        now: datetime,
        spill: Path,
        wanted: str | None,
    ) -> None:
        self._data, self._project, self._sql, self._spill = data, project, sql, spill
        # Trust comes first: a release that replaces the one judged has passed its own audit.
        self._assessed = assess_trust(project, data, now)
        self._trust, self._rollback = self._assessed.tables, self._assessed.rollback
        self._released = {model.key for model in project.released}
        self._notes: list[str] = []
        self._chosen: Release | None = None
        if wanted is not None:
            entry = find_release(list_releases(data), wanted)
            self._chosen = entry.open(project)
            self._released = set(self._chosen.tables)
            if not entry.is_current:
                self._trust, self._rollback = {}, None
                self._notes += _describe_earlier(entry, self._chosen, project)
        self._names = _names([*dict.fromkeys([*project.tables, *self._released])], sql)
        self._now = now
        self._mark = f"_{uuid4().hex}_"

    def answer(
        self,
        stack: ExitStack,
        allow_untrusted: bool,
        option: str | None,
        before_warehouse: Callable[[], None],
    ) -> QueryResult:
        admitted: list[str] = []
        doubts: list[str] = []
        connection = stack.enter_context(connect(":memory:", self._project, spill=self._spill))
        tables = stack.enter_context(_Tables(connection, self._data, self._project, self._sql))
        named = self._released.intersection(self._names)
        refused = {key for key, table in self._trust.items() if not table.trusted}
        release = tables.seal(named if allow_untrusted else named - refused, self._chosen)
        if release and not self._chosen and read_rollback(release.folder) != self._rollback:
            # It was just rolled back.
            self._assessed = assess_trust(self._project, self._data, self._now)
            self._trust, self._rollback = self._assessed.tables, self._assessed.rollback
        (check_strictly if option is None else check_statement)(connection, self._sql)
        self._stand_in(connection)
        while True:
            try:
                rows = connection.sql(self._sql)
                rows = tables.in_place.answer() if tables.in_place else rows
                connection.register(view := f"{self._mark}answer", rows)
                tables.disconnect()
                is_from_release = bool(self._released.intersection(admitted))
                if self._rollback and is_from_release:
                    self._notes.append(describe_rollback(self._rollback, self._project.timezone))
                return QueryResult(
                    connection,
                    view,
                    tuple(rows.columns),
                    tuple(rows.types),
                    tuple(doubts),
                    tuple(self._notes),
                    tuple(admitted),
                    release if is_from_release else None,
                    self._assessed,
                )
            except duckdb.CatalogException as error:
                wanted = re.search(rf"{self._mark}(\d+)", str(error).splitlines()[0])
                if wanted is None:
                    raise
            name = list(self._names)[int(wanted[1])]
            key = self._meant(name)
            if self._chosen and key not in self._released:
                raise UsageError(
                    f"Release {self._chosen.release} does not have {key}. "
                    f"It has {', '.join(self._chosen.tables)}."
                )
            if option is None and key not in self._project.tables:
                raise UsageError(
                    f"{key} can hold values that did not pass the audit. A person can read it "
                    "with `audit-assets query`."
                )
            if key not in admitted:
                table = self._trust.get(key)
                if table is not None and not table.trusted:
                    if not allow_untrusted or table.built_at is None:
                        if RELEASE in table.causes and self._is_damaged(key):
                            raise refuse_damaged(key, table, self._project.timezone)
                        raise make_refusal(key, table, self._project.timezone, option)
                    doubts.append(describe_distrust(key, table, self._project.timezone))
                if key not in self._released or key in self._project.watched:
                    before_warehouse()
                connection.execute(f"drop view {relation(key)}")
                try:
                    tables.admit(key, is_released=key in self._released)
                except DamagedReleaseError as error:
                    if allow_untrusted or key not in self._trust:
                        raise
                    trust = assess_trust(self._project, self._data, self._now, str(error.damage))
                    raise refuse_damaged(key, trust.tables[key], self._project.timezone) from error
                if table is not None and table.trusted and key in tables.written_since:
                    doubt = f"{key} has been written to since it was audited."
                    if not allow_untrusted:
                        way = f" or, to read it as it is, add {option}" if option else ""
                        raise UntrustedError(f"{doubt} Run the audit again{way}.", key, table)
                    doubts.append(doubt)
                admitted.append(key)
            if name != key:
                connection.execute(f"drop view {relation(name)}")
                define_view(connection, name, relation(key))

    def _is_damaged(self, key: str) -> bool:
        """Verify a table that is refused anyway, so that its damage raises an alert."""
        try:
            release = read_verified_manifest(self._project, self._data)
            if release and key in release.tables:
                verify_tables(self._project, self._data, release, [key])
        except AuditAssetsError as error:
            return isinstance(error, DamagedReleaseError)
        return False

    def _meant(self, name: str) -> str:
        keys = self._names[name]
        if len(keys) > 1:
            raise UsageError(f"{name.partition('.')[2]} could be {' or '.join(keys)}. Say which.")
        return keys[0]

    def _stand_in(self, connection: duckdb.DuckDBPyConnection) -> None:
        for number, name in enumerate(self._names):
            missing = f"{self._mark}{number}"
            connection.execute(f"create table {missing} (nothing integer)")
            define_view(connection, name, missing)
            connection.execute(f"drop table {missing}")


def _describe_earlier(entry: KeptRelease, release: Release, project: Project) -> Iterator[str]:
    published = local_time(release.published_at, project.timezone)
    yield f"Release {release.release}, of {published}, is not the current one."
    if entry.retracted:
        yield entry.describe_retracted()


def _names(keys: Sequence[str], sql: str) -> dict[str, list[str]]:
    """List the names that the statement may be using, each with the tables it could stand for."""
    analysis = analyze(sql)
    named = set(analysis.tables)
    if not analysis.names_all_tables:  # `query('from ...')` names its tables in a string.
        named |= {name for text in analysis.strings for name in analyze(text).tables}
    paths = [name.split(".") for name in named]
    last_parts = {path[-1] for path in paths}
    names: dict[str, list[str]] = {}
    for key in keys:
        layer, _, table = key.partition(".")
        if table.lower() in last_parts or not analysis.names_all_tables:
            names[key] = [key]
            if layer != "main":
                names.setdefault(f"main.{table.lower()}", []).append(key)
    stored = (name.partition("failures.")[2] for name in named)
    others = [f"failures.{name}" for name in stored if name and not name.startswith("_unaudited_")]
    return names | {key: [key] for key in (*others, *[_LEDGER] * ("ledger" in last_parts))}


class _Tables(ExitStack):
    """Puts real tables on a connection that can reach nothing else."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, data: DataDir, project: Project, sql: str
    ) -> None:
        super().__init__()
        self._sql = sql
        self.in_place: InPlace | None = None
        self.written_since: set[str] = set()
        """The watched tables whose rows are no longer those that were audited."""
        self._connection, self._data, self._project = connection, data, project
        self._engine: Engine | None = None
        self._catalog: str | None = None

    def seal(self, released: set[str], chosen: Release | None) -> Release | None:
        """`released` names the tables whose files stay within reach. Return their release."""
        self._release = release = chosen or (
            read_verified_manifest(self._project, self._data) if released else None
        )
        files = (
            [f for k in released & set(release.tables) for f in release.paths(k)] if release else []
        )
        paths = {*map(str, files), *map(as_pattern, files)}
        paths |= {f"{self._data.warehouse}{end}" for end in ("", ".wal")}
        paths |= {f"{self._data.warehouse}.wal.{end}" for end in ("checkpoint", "recovery")}
        self._connection.execute(f"set allowed_paths = [{literals(paths)}]")
        # It comes from the environment, password included, and a statement can read settings.
        self._connection.execute("set http_proxy = ''")
        self._connection.execute("set enable_external_access = false")
        self._connection.execute("set lock_configuration = true")
        return release

    def admit(self, key: str, *, is_released: bool) -> None:
        release = self._release if self._release and key in self._release.tables else None
        pin = release.tables[key].snapshot if release and is_released else None
        if table := self._project.watched.get(key):
            if not copy_watched(self._connection, self._data, self._project, table):
                self.written_since.add(key)
        elif self._project.target.type == "trino" and (pin or not is_released):
            from audit_assets.engines.trino.in_place import InPlace

            if self.in_place is None:
                engine = self.enter_context(open_for_reading(self._data, self._project))
                self.in_place = InPlace(engine, self._connection, self._sql)
            if not self.in_place.admit(key, pin):
                raise _missing_table_error(key)
        elif is_released:
            if release is None:
                raise BrokeError(f"{key} is not in the release. `audit-assets run` publishes it.")
            define_released(self._connection, self._data, self._project, release, key)
        elif self._project.target.type == "duckdb":
            self._from_file(key)
        else:
            self._engine = self._engine or self.enter_context(
                open_for_reading(self._data, self._project)
            )
            if self._engine.kind(key) is None:
                raise _missing_table_error(key)
            copy_from(self._engine, relation(key), self._connection, key)

    def disconnect(self) -> None:
        """Leave the server once its tables are copied, since a run would wait for our locks."""
        if self._engine:
            self.close()

    def _from_file(self, key: str) -> None:
        if not self._data.warehouse.exists():
            raise _missing_table_error(key)
        if self._catalog is None:
            # Under a name that no statement could have used.
            self._catalog = quote(f"_{uuid4().hex}")
            attach = f"attach {literal(str(self._data.warehouse))} as {self._catalog} (read_only)"
            try:
                self._connection.execute(attach)
            except duckdb.Error as error:
                if "file handle conflict" in str(error):
                    raise BrokeError(
                        f"{key} is in the warehouse, which this process already has open. Read a "
                        "released table, or in a Dagster run use the warehouse resource."
                    ) from error
                with open_for_reading(self._data, self._project):  # it waits, or names the holder
                    pass
                self._connection.execute(attach)
        try:
            define_view(self._connection, key, f"{self._catalog}.{relation(key)}")
        except duckdb.CatalogException:
            raise _missing_table_error(key) from None


def _missing_table_error(key: str) -> UsageError:
    why = " Offending rows are kept only while their check fails." * key.startswith("failures.")
    return UsageError(f"The warehouse has no table {key}.{why}")


def _explain_error(error: QueryError, project: Project) -> str:
    message = str(error)
    if missing := re.search(r'Table with name "?(.+?)"? does not exist', message):
        close = get_close_matches(missing[1].lower(), project.tables, n=1, cutoff=0.5)
        way = f"Did you mean {close[0]}?" if close else "`audit-assets status` lists the tables."
        return f"There is no table {missing[1]}. {way}"
    if isinstance(error.__cause__, duckdb.PermissionException):
        return NO_FILES
    return message
