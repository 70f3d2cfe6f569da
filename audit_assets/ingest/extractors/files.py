"""Fetches the new and changed files of a folder on S3, on SFTP or on this machine."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from fsspec import AbstractFileSystem

from audit_assets.errors import AuditAssetsError, BrokeError
from audit_assets.ingest.extractors.file_systems import open_file_system
from audit_assets.ingest.extractors.pulls import Pull, PullRequest
from audit_assets.ingest.extractors.secrets import hide_secrets, resolve_url
from audit_assets.ingest.extractors.timeouts import TimedCaller
from audit_assets.ingest.landing.files import find_format, is_ignored
from audit_assets.ingest.landing.writers import find_open_files
from audit_assets.project.model.feeds import FromFiles

WATCH_SECONDS = 2.0
"""How long a new file must stay the same, where a file can be seen before it is whole."""
_CHUNK_BYTES = 4 * 2**20
_DEEPEST = 32


class Entry(NamedTuple):
    size: int
    version: str
    """Changes with the content: an ETag, or the time of the last write."""
    modified: datetime


def pull_files(request: PullRequest, feed: FromFiles) -> Pull:
    source, url = request.source, resolve_url(request.source, feed.url)
    with TimedCaller(source, feed.timeout) as caller:
        system = None
        try:
            system, root = caller.call(partial(open_file_system, request, feed, url))
            is_atomic = urlsplit(url).scheme == "s3"
            return _Fetcher(request, feed, caller, system, root, is_atomic).pull()
        except AuditAssetsError:
            raise
        except Exception as error:  # Each library has errors of its own.
            said = hide_secrets(f"{type(error).__name__}: {error}", feed.url, url)
            raise BrokeError(
                f"Source {source.name} cannot read {source.provider}, so nothing was loaded: {said}"
            ) from None
        finally:
            if client := getattr(system, "client", None):
                client.close()


class _Fetcher:
    def __init__(
        self,
        request: PullRequest,
        feed: FromFiles,
        caller: TimedCaller,
        system: AbstractFileSystem,
        root: str,
        is_atomic: bool,
    ) -> None:
        self._request, self._feed, self._caller = request, feed, caller
        self._system, self._root, self._is_atomic = system, root.rstrip("/"), is_atomic

    def pull(self) -> Pull:
        request, listed = self._request, dict(self._list())
        listed_at, known = time.monotonic(), request.state.get("files", {})
        new = {n: e for n, e in listed.items() if known.get(n) != [e.size, e.version]}
        settle = self._feed.settle
        waiting = {n for n, e in new.items() if settle and request.now - e.modified < settle}
        if new and "local" in self._system.protocol:
            waiting |= find_open_files(Path(self._root), {n: Path(self._root, n) for n in new})
        wanted = sorted(new.keys() - waiting)
        if wanted:
            request.progress(f"{request.source.key}: fetching {len(wanted):,} of its files")
            waiting |= {name for name in wanted if self._fetch(name) != new[name].size}
            if not self._is_atomic:
                time.sleep(max(listed_at + WATCH_SECONDS - time.monotonic(), 0))
            again = dict(self._list())
            waiting |= {name for name in wanted if again.get(name) != new[name]}
        for name in waiting:
            (request.folder / name).unlink(missing_ok=True)
        # A file that no reader takes is not noted, so that it is reported for as long as it stays.
        taken = {
            n: [e.size, e.version] for n, e in new.items() if n not in waiting and find_format(n)
        }
        return Pull(
            {"files": {name: known[name] for name in listed if name in known} | taken},
            tuple(
                f"{n} is still being written, and waits for the next run." for n in sorted(waiting)
            ),
        )

    def _list(self, folder: str = "") -> Iterator[tuple[str, Entry]]:
        if folder.count("/") > _DEEPEST:
            raise BrokeError(f"{folder} lies over {_DEEPEST} folders deep. Is a link going round?")
        path = f"{self._root}/{folder}"
        self._system.invalidate_cache()
        for found in self._caller.call(partial(self._system.ls, path, detail=True)):
            if found["name"].rstrip("/") == path.rstrip("/") and found["type"] == "file":
                if found["name"].endswith("/"):  # The empty object by which S3 shows a folder.
                    continue
                raise BrokeError(
                    f"Source {self._request.source.name} names a file. Name its folder."
                )
            base = found["name"].removeprefix(path).rstrip("/")
            if base and "/" not in base and not is_ignored(base):
                if found["type"] == "link" or found.get("islink"):
                    found = self._caller.call(partial(self._system.info, path + base))
                if found["type"] == "directory":
                    yield from self._list(f"{folder}{base}/")
                else:
                    yield folder + base, _make_entry(found)

    def _fetch(self, name: str) -> int | None:
        """Copy the file, a chunk within each timeout. Gives its size, or None if it has gone."""
        target = self._request.folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError), target.open("wb") as copy:
            remote = self._caller.call(partial(self._system.open, f"{self._root}/{name}", "rb"))
            while chunk := self._caller.call(partial(remote.read, _CHUNK_BYTES)):
                copy.write(chunk)
            self._caller.call(remote.close)
            return copy.tell()
        return None


def _make_entry(found: dict[str, Any]) -> Entry:
    modified = found.get("LastModified") or found["mtime"]
    if not isinstance(modified, datetime):
        modified = datetime.fromtimestamp(modified, UTC)
    # A local file's time of change shows a rewrite that kept its time of writing.
    version = found.get("ETag") or f"{modified.isoformat()} {found.get('created', '')}".strip()
    return Entry(found["size"], version, modified)
