"""Runs statements on Trino, and gives up on a dead node sooner than Trino would."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from requests import HTTPError, RequestException
from trino.auth import BasicAuthentication
from trino.client import ClientSession, TrinoRequest, TrinoStatus
from trino.exceptions import Error, HttpError, TrinoQueryError, TrinoUserError
from trino.mapper import RowMapperFactory

from audit_assets.engines.trino.address import Address
from audit_assets.engines.trino.retries import BUSY, repeat_while_busy
from audit_assets.errors import BrokeError, QueryError
from audit_assets.project.model.tables import Project

SILENCE_SECONDS = 30
"""How long the coordinator may take to answer. A healthy one answers every second."""
STALL_SECONDS = 10
"""How long a query may stand still before the workers' health is asked for."""

_NODES = "select http_uri, state from system.runtime.nodes"
_NODES_SECONDS = STALL_SECONDS + 5
"""Long enough for Trino to say that it has no worker."""
_NODES_KEPT_SECONDS = 60
_FAILED_NODES = "/v1/node/failed"
_NO_WORKER = "Insufficient active worker"
_UNREACHABLE = (RequestException, HttpError, Error, ValueError)
_NO_SUCH_PLACE = re.compile(r"\b(schema|catalog)\b.*(not found|does not exist)", re.IGNORECASE)
_PROGRESS = ("state", "completedSplits", "processedRows", "cpuTimeMillis")


class Client:
    def __init__(self, address: Address, project: Project) -> None:
        self._address = address
        self._lost: str | None = None
        self._lists_failures: bool | None = None
        self._may_read_nodes = True
        self._active: set[str] = set()
        self._active_until = 0.0
        properties = {
            "query_max_run_time": f"{project.run_deadline.total_seconds():.0f}s",
            "required_workers_max_wait_time": f"{STALL_SECONDS}s",
            # Under the writer's lock, no file that the catalog does not name is in use.
            f"{address.catalog}.remove_orphan_files_min_retention": "0s",
            # Sketching every column of every draft doubles the cost of writing it.
            f"{address.catalog}.collect_extended_statistics_on_write": "false",
        }
        session = ClientSession(
            address.user,
            catalog=address.catalog,
            source="audit-assets",
            properties=properties,
            timezone=project.timezone,
        )
        self._http = TrinoRequest.http.Session()
        self._request = TrinoRequest(
            address.host,
            address.port,
            session,
            self._http,
            address.scheme,
            BasicAuthentication(address.user, address.password) if address.password else None,
            max_attempts=1,
            request_timeout=SILENCE_SECONDS,
        )

    def require_coordinator(self) -> None:
        """Ping Trino. A run with nothing new sends no query, and would pass on a dead cluster."""
        try:
            url = self._request.get_url("/v1/info")
            repeat_while_busy(self._request.get, url).raise_for_status()
        except _UNREACHABLE as error:
            raise self._mark_unreachable(error) from error

    def _mark_unreachable(self, error: Exception) -> BrokeError:
        self._lost = f"{self._address} does not answer: {error}"
        return BrokeError(self._lost)

    def execute(self, statement: str) -> int:
        """Run a statement to its end, and give the number of rows that it wrote."""
        return max(status.update_count or 0 for status in list(self._statuses(statement)))

    def pages(self, select: str) -> Iterator[list[list[Any]]]:
        for status in self._statuses(select):
            if status.rows:
                assert isinstance(status.rows, list)
                mapper = RowMapperFactory().create(status.columns, legacy_primitive_types=False)
                yield mapper.map(status.rows)

    def _statuses(self, statement: str) -> Iterator[TrinoStatus]:
        if self._lost and not self._is_back():  # or each other table would wait as long again
            raise BrokeError(self._lost)
        self._lost = None
        request, following = self._request, None
        try:
            self._note_active_nodes()
            status = request.process(repeat_while_busy(request.post, statement))
            progress, moved_at = None, time.monotonic()
            while following := status.next_uri:
                yield status
                seen = [status.stats.get(name) for name in _PROGRESS]
                if seen != progress or status.rows:
                    progress, moved_at = seen, time.monotonic()
                elif time.monotonic() - moved_at > STALL_SECONDS:
                    self._require_workers()
                status = request.process(repeat_while_busy(request.get, following))
            yield status
        except TrinoUserError as error:
            following = None
            if "NOT_FOUND" in str(error.error_name) and _NO_SUCH_PLACE.search(error.message):
                raise BrokeError(f"Trino: {error.message}. {self._address.same_catalog}") from error
            raise QueryError(f"Trino: {error.message}") from error
        except TrinoQueryError as error:
            # If the error is that of the query on the nodes, this statement still needs cancelling.
            if _NO_WORKER not in error.message:
                following = None
            message = f"{self._address} failed with {error.error_name}: {error.message}"
            if _NO_WORKER in message:
                self._lost = message
            raise BrokeError(message) from error
        except _UNREACHABLE as error:
            if not isinstance(error, HttpError):  # What answers at all may yet take a cancellation.
                following = None
            raise self._mark_unreachable(error) from error
        finally:
            if following:
                with suppress(*_UNREACHABLE):
                    request.delete(following)

    def _get_nodes(self, path: str, timeout: float) -> list[dict[str, Any]] | None:
        """List nodes, or return None if the server has no such page or this user may not see it."""
        url, headers = self._request.get_url(path), self._request.http_headers
        response = self._http.get(url, headers=headers, timeout=timeout)
        if response.status_code in BUSY:
            response.raise_for_status()
        return response.json() if response.ok else None

    def _query_nodes(self, seconds: float) -> dict[str, str] | None:
        """Read each node's state by SQL. Return None if that is denied or takes over `seconds`."""
        request, give_up = self._request, time.monotonic() + seconds
        states: dict[str, str] = {}
        try:
            status = request.process(repeat_while_busy(request.post, _NODES))
            while True:
                states.update((row[0], row[1]) for row in status.rows)
                if not status.next_uri:
                    return states
                if time.monotonic() > give_up:
                    request.delete(status.next_uri)
                    return None
                status = request.process(repeat_while_busy(request.get, status.next_uri))
        except TrinoUserError:
            self._may_read_nodes = False
        except TrinoQueryError as error:
            if _NO_WORKER in error.message:
                raise
        return None

    def _note_active_nodes(self) -> None:
        """Remember the active nodes, on a server that lists no failed ones and just drops them."""
        if self._lists_failures is None:
            with suppress(HTTPError):
                self._lists_failures = self._get_nodes(_FAILED_NODES, SILENCE_SECONDS) is not None
        if self._lists_failures or not self._may_read_nodes:
            return
        if time.monotonic() > self._active_until:
            if (states := self._query_nodes(_NODES_SECONDS)) is not None:
                self._active = {uri for uri, state in states.items() if state == "active"}
            self._active_until = time.monotonic() + _NODES_KEPT_SECONDS

    def _find_lost_workers(self) -> set[str]:
        if self._lists_failures:
            with suppress(HTTPError):  # A busy server is asked again after the next page.
                return {n["uri"] for n in self._get_nodes(_FAILED_NODES, SILENCE_SECONDS) or ()}
        elif self._may_read_nodes and (states := self._query_nodes(_NODES_SECONDS)) is not None:
            lost = {uri for uri in self._active if states.get(uri, "inactive") == "inactive"}
            # A node that is shutting down in good order finishes its work first.
            self._active = {uri for uri, state in states.items() if state == "active"}
            return lost
        return set()

    def _is_back(self) -> bool:
        try:
            if (nodes := self._get_nodes("/v1/node", 2)) is not None:
                return bool(nodes) and not self._get_nodes(_FAILED_NODES, 2)
            states = self._query_nodes(2)
        except _UNREACHABLE:
            return False
        return "inactive" not in states.values() if states else not self._may_read_nodes

    def _require_workers(self) -> None:
        if lost := self._find_lost_workers():
            self._lost = (
                f"{self._address} lost a worker ({', '.join(sorted(lost))}), and the query stood "
                f"still for {STALL_SECONDS} s. Restart the worker, then run again."
            )
            raise BrokeError(self._lost)

    def close(self) -> None:
        self._http.close()
