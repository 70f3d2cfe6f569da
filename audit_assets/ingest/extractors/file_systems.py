"""Opens the fsspec file system that the URL of a `from: {files}` names."""

import importlib.util
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import fsspec

from audit_assets.errors import BrokeError, UsageError
from audit_assets.ingest.extractors.pulls import PullRequest
from audit_assets.project.model.feeds import FromFiles

_PACKAGES = {"s3": "s3fs", "sftp": "paramiko"}
_KNOWN_HOSTS = "~/.ssh/known_hosts"


def open_file_system(
    request: PullRequest, feed: FromFiles, url: str
) -> tuple[fsspec.AbstractFileSystem, str]:
    """Give the file system, and the folder's path in it."""
    source, root = request.source, request.project.root
    scheme, separator, rest = url.partition("://")
    if not separator or scheme == "file":
        folder = root / Path(rest if separator else url).expanduser()
        return fsspec.filesystem("file"), str(folder.resolve())
    if scheme not in _PACKAGES:
        raise UsageError(
            f"{source.origin}: the files of source {source.name} must be at s3://bucket/prefix, "
            "at sftp://user@host/folder or in a local folder."
        )
    if importlib.util.find_spec(_PACKAGES[scheme]) is None:
        raise UsageError(
            f"{source.origin}: to read {scheme}://, run: pip install 'audit-assets[{scheme}]'"
        )
    if scheme == "sftp":
        return _open_sftp(feed, url, root), unquote(urlsplit(url).path) or "."
    seconds = feed.timeout.total_seconds()
    system = fsspec.filesystem(
        "s3",
        skip_instance_cache=True,
        use_listings_cache=False,
        default_block_size=8 * 2**20,
        config_kwargs={"connect_timeout": seconds, "read_timeout": seconds},
    )
    return system, rest


def _open_sftp(feed: FromFiles, url: str, root: Path) -> fsspec.AbstractFileSystem:
    import paramiko
    from fsspec.implementations.sftp import SFTPFileSystem

    known_hosts = root / Path(feed.known_hosts or _KNOWN_HOSTS).expanduser()

    class RefuseUnknownKeys(paramiko.MissingHostKeyPolicy):
        def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
            client.close()
            raise BrokeError(
                f"The SFTP server {hostname} is not trusted: its key {key.fingerprint} is not in "
                f"{known_hosts}. Confirm the key with the server's owner, then add it there with "
                "ssh-keyscan, or name another file in from.known_hosts."
            )

    class VerifiedSftp(SFTPFileSystem):  # type: ignore[misc]
        def _connect(self) -> None:
            """Connect as fsspec does, which itself reads no file of host keys."""
            self.client = paramiko.SSHClient()
            if known_hosts.exists():
                self.client.load_system_host_keys(str(known_hosts))
            self.client.set_missing_host_key_policy(RefuseUnknownKeys())
            self.client.connect(self.host, **self.ssh_kwargs)
            self.ftp = self.client.open_sftp()

        def _open(self, path: str, *arguments: Any, **options: Any) -> Any:
            file = self.ftp.open(path, "rb")
            file.prefetch(max_concurrent_requests=64)  # Else each 32 kB costs a round trip.
            return file

        @classmethod
        def _strip_protocol(cls, path: str) -> str:
            """Take a path as it is. Read as a URL, it would end at a # or a ?."""
            return path

    parts = urlsplit(url)
    return VerifiedSftp(
        parts.hostname,
        skip_instance_cache=True,
        port=parts.port or 22,
        username=parts.username and unquote(parts.username),
        password=parts.password and unquote(parts.password),
        key_filename=feed.private_key and str(root / Path(feed.private_key).expanduser()),
        timeout=feed.timeout.total_seconds(),
    )
