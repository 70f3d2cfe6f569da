"""The cluster of the tests has no login, so no other machine may reach it."""

import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import pytest

from audit_assets_tests.engines import trino_cluster
from audit_assets_tests.engines.shared_shop import ask

pytestmark = pytest.mark.engines("trino")

LISTENING = "0A"


def listening_addresses(pid):
    opened = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            opened.add(str(descriptor.readlink()))
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[3] == LISTENING and f"socket:[{fields[9]}]" in opened:
                host = fields[1].partition(":")[0]
                words = (int(host[at : at + 8], 16) for at in range(0, len(host), 8))
                address = ip_address(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
                yield str(getattr(address, "ipv4_mapped", None) or address)


@pytest.mark.usefixtures("new_target")
def test_each_server_listens_on_loopback_only(postgres_server):
    (cluster,) = trino_cluster.running
    for node in (cluster.coordinator, cluster.worker):
        assert list(listening_addresses(node.process.pid)) == ["127.0.0.1"]
    administrator = postgres_server.url("postgres", "postgres")
    assert ask(administrator, "show listen_addresses") == [("127.0.0.1",)]
