"""Runs statements on Trino, and gives up on a dead node sooner than Trino would."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from requests import RequestException
from trino.auth import BasicAuthentication
from trino.client import ClientSession, TrinoRequest, TrinoStatus
from trino.exceptions import Error, HttpError, TrinoQueryError, TrinoUserError
from trino.mapper import RowMapperFactory

from audit_assets.engines.trino.address import Address
from audit_assets.errors import BrokeError, QueryError
from audit_assets.project.model.tables import Project

SILENCE_SECONDS = 30
"""How long the coordinator may take to answer. A healthy one answers every second."""
STALL_SECONDS = 10
"""How long a query may stand still before the workers' health is asked for."""

_UNREACHABLE = (RequestException, HttpError, Error, ValueError)
_NO_SUCH_PLACE = re.compile(r"\b(schema|catalog)\b.*(not found|does not exist)", re.IGNORECASE)
_PROGRESS = ("state", "completedSplits", "processedRows", "cpuTimeMillis")


class Client:
    def __init__(self, address: Address, project: Project) -> None:
        self._address = address
        self._lost: str | None = None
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
            self._request.get(self._request.get_url("/v1/info")).raise_for_status()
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
            status = request.process(request.post(statement))
            progress, moved_at = None, time.monotonic()
            while following := status.next_uri:
                yield status
                seen = [status.stats.get(name) for name in _PROGRESS]
                if seen != progress or status.rows:
                    progress, moved_at = seen, time.monotonic()
                elif time.monotonic() - moved_at > STALL_SECONDS:
                    self._require_workers()
                status = request.process(request.get(following))
            yield status
        except TrinoUserError as error:
            following = None
            if "NOT_FOUND" in str(error.error_name) and _NO_SUCH_PLACE.search(error.message):
                raise BrokeError(f"Trino: {error.message}. {self._address.same_catalog}") from error
            raise QueryError(f"Trino: {error.message}") from error
        except TrinoQueryError as error:
            following = None
            message = f"{self._address} failed with {error.error_name}: {error.message}"
            if "Insufficient active worker" in message:
                self._lost = message
            raise BrokeError(message) from error
        except _UNREACHABLE as error:
            following = None
            raise self._mark_unreachable(error) from error
        finally:
            if following:
                with suppress(*_UNREACHABLE):
                    request.delete(following)

    def _nodes(self, path: str, timeout: float) -> list[dict[str, Any]] | None:
        """List the nodes, or return None if this user may not read system information."""
        url, headers = self._request.get_url(path), self._request.http_headers
        response = self._http.get(url, headers=headers, timeout=timeout)
        return response.json() if response.ok else None

    def _is_back(self) -> bool:
        try:
            return self._nodes("/v1/node", 2) != [] and not self._nodes("/v1/node/failed", 2)
        except _UNREACHABLE:
            return False

    def _require_workers(self) -> None:
        if failed := self._nodes("/v1/node/failed", SILENCE_SECONDS):
            workers = ", ".join(sorted(node["uri"] for node in failed))
            self._lost = (
                f"{self._address} lost a worker ({workers}), and the query stood still for "
                f"{STALL_SECONDS} s. Restart the worker, then run again."
            )
            raise BrokeError(self._lost)

    def close(self) -> None:
        self._http.close()
