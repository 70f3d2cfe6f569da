"""The client against a scripted server that is busy, or lists no nodes."""

import json
from dataclasses import dataclass, field

import pytest

from audit_assets.engines.trino import client as client_module
from audit_assets.engines.trino import retries
from audit_assets.engines.trino.address import Address
from audit_assets.errors import BrokeError
from audit_assets_tests.engines.trino.gateway import Gateway
from audit_assets_tests.monitoring.shop import chain

WRITE = "insert into t values (1)"


@dataclass
class Script:
    """A Trino with no /v1/node, whose write takes `pages` pages."""

    faults: dict = field(default_factory=dict)
    """The answers that come first, by the start of the path."""
    nodes: list = field(default_factory=lambda: [{"w1": "active", "w2": "active"}])
    """What each query on the nodes finds; the last stays. None is a denial."""
    pages: int = 2
    requests: list = field(default_factory=list)

    def __call__(self, method, path, headers, body):
        self.requests.append((method, path))
        for start, answers in self.faults.items():
            if path.startswith(start) and answers and method != "DELETE":
                return *answers.pop(0), b""
        if path.startswith("/v1/node"):
            return 404, {}, b""
        page = {"id": "q", "infoUri": "", "stats": {"state": "RUNNING"}}
        if b"system.runtime.nodes" in body:
            nodes = self.nodes.pop(0) if self.nodes[1:] else self.nodes[0]
            denial = {"errorType": "USER_ERROR", "message": "Access Denied"}
            page |= {"data": list(nodes.items())} if nodes else {"error": denial}
        elif path != "/v1/info":
            number = 0 if method == "POST" else int(path.rpartition("/")[2])
            following = {"nextUri": f"http://{headers['Host']}/page/{number + 1}"}
            page |= following if number < self.pages else {"updateCount": 1}
        return 200, {}, json.dumps(page).encode()


@pytest.fixture
def script():
    return Script()


@pytest.fixture
def client(script):
    with Gateway(script) as gateway:
        address = Address("http", "127.0.0.1", gateway.server_port, "me", None, "lake", "", "", "")
        client = client_module.Client(address, chain())
        yield client
        client.close()


@pytest.mark.parametrize("status", [429, 502, 503, 504, 200])
def test_a_busy_or_empty_answer_is_asked_for_again_without_starting_over(client, script, status):
    script.faults = {path: [(status, {})] for path in ("/v1/info", "/v1/statement", "/page/2")}
    client.require_coordinator()
    assert client.execute(WRITE) == 1
    assert not any(script.faults.values())
    assert script.requests[-3:] == [("GET", "/page/1"), ("GET", "/page/2"), ("GET", "/page/2")]


def test_a_server_that_stays_busy_is_given_up_on_and_the_statement_cancelled(
    client, script, monkeypatch
):
    monkeypatch.setattr(retries, "BUSY_SECONDS", 0.2)
    script.faults = {"/page/2": [(503, {"Retry-After": "nonsense"})] * 99}
    with pytest.raises(BrokeError, match="does not answer: error 503"):
        client.execute(WRITE)
    assert script.requests[-1] == ("DELETE", "/page/2")


@pytest.mark.parametrize("answer", [(429, {"Retry-After": "3600"}), (500, {}), (401, {})])
def test_a_wait_that_is_too_long_or_another_error_is_not_retried(client, script, answer):
    script.faults = {"/page/1": [answer]}
    with pytest.raises(BrokeError, match=f"error {answer[0]}"):
        client.execute(WRITE)
    assert script.requests.count(("GET", "/page/1")) == 1


@pytest.mark.parametrize("after", [{"w1": "active"}, {"w1": "active", "w2": "inactive"}])
def test_a_dead_worker_is_seen_without_the_page_of_nodes(client, script, monkeypatch, after):
    monkeypatch.setattr(client_module, "STALL_SECONDS", 0)
    script.pages = 5
    script.nodes.append(after)
    with pytest.raises(BrokeError, match=r"lost a worker \(w2\)"):
        client.execute(WRITE)
    assert script.requests[-1][0] == "DELETE"


@pytest.mark.parametrize(
    "later", [[], [None], [{"w1": "active", "w2": "shutting_down"}, {"w1": "active"}]]
)
def test_a_query_that_only_stands_still_goes_on(client, script, monkeypatch, later):
    monkeypatch.setattr(client_module, "STALL_SECONDS", 0)
    script.pages = 5
    script.nodes += later
    assert client.execute(WRITE) == 1
