import itertools

import duckdb
import pytest

from audit_assets.errors import FileRefusedError
from audit_assets.ingest.landing import files
from audit_assets.settings import DataDir
from audit_assets_tests.ingest.harness import load_pending, pending_of, source_of


@pytest.fixture(scope="session")
def con():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        # A zone that no test expects, to show that nothing depends on it.
        connection.execute("set global TimeZone = 'Asia/Kathmandu'")
        yield connection


@pytest.fixture
def read(con, tmp_path, monkeypatch):
    """Lands one file, or a dict of them, and loads it."""
    monkeypatch.setattr(files, "_SETTLE_NS", 0)
    folders = itertools.count()

    def read(content, columns, name="orders.csv", zone="UTC", **settings):
        data = DataDir(tmp_path / f"data [{next(folders)}]")
        for file, body in (content if isinstance(content, dict) else {name: content}).items():
            path = data.landing / "orders" / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(body.encode() if isinstance(body, str) else body)
        source = source_of(columns, **settings)
        pending = pending_of(files.scan(data, source).files)
        return load_pending(con, source, pending, data.state, zone)

    return read


@pytest.fixture
def refusal(read):
    """The message with which the file is refused."""

    def refusal(*arguments, **settings):
        with pytest.raises(FileRefusedError) as caught:
            read(*arguments, **settings)
        return str(caught.value)

    return refusal
