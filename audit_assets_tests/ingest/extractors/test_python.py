"""Sources that a project's own `extract(state)` feeds, and the two examples in the docs."""

import json
import shutil
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from audit_assets.errors import DeclarationError
from audit_assets.outcomes import Status
from audit_assets_tests.ingest.extractors.erp import list_landed

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
KEY, SCRIPT, TOKEN = "bronze.orders", "extractors/orders.py", "tk-9f8e7d6c5b"
SOURCE = """
sources:
  - name: orders
    config:
      from: {python: extractors/orders.py}
    columns:
      - {name: id, data_type: integer}
      - {name: amount, data_type: "decimal(20,3)", optional: true}
      - {name: updated_at, data_type: timestamp, optional: true}
      - {name: day, data_type: date, optional: true}
      - {name: city, data_type: text, aliases: [address.city], optional: true}
"""


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        api, asked = self.server, parse_qs(urlsplit(self.path).query)
        after, page = asked.get("updated_after", [""])[0], int(asked.get("page", [1])[0])
        if page == api.broken_page or self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send_error(403)
        orders = [order for order in api.orders if order["updated_at"] > after]
        following = f"{api.url}/orders?{urlencode({'updated_after': after, 'page': page + 1})}"
        body = {"orders": orders[page * 3 - 3 : page * 3], "next": orders[page * 3 :] and following}
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(json.dumps(body | {"next": body["next"] or None}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def api(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.url, server.broken_page = f"http://127.0.0.1:{server.server_port}", None
        server.orders = [
            {"id": n, "amount": 1.125, "updated_at": f"2026-03-01T10:{n:02}:00Z"} for n in range(30)
        ]
        monkeypatch.setenv("SHOP_API", server.url)
        monkeypatch.setenv("SHOP_TOKEN", TOKEN)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def extract(workspace):
    workspace.write("models/bronze/orders.yml", SOURCE)

    def run(*lines):
        workspace.write(SCRIPT, "def extract(state):\n" + "".join(f"    {x}\n" for x in lines))
        return workspace.run()[KEY]

    return run


@pytest.mark.slow
@pytest.mark.parametrize("example", ["extract_pages.py", "extract_with_dlt.py"])
def test_an_error_on_page_seven_loads_nothing_and_the_next_pull_takes_its_place(
    workspace, api, example, monkeypatch, tmp_path
):
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path))
    workspace.write("models/bronze/orders.yml", SOURCE)
    workspace.write(SCRIPT, (EXAMPLES / example).read_text())
    api.broken_page = 7
    broken = workspace.run()[KEY]
    assert (broken.status, list_landed(workspace)) == (Status.BROKE, [])
    assert SCRIPT in broken.message
    api.broken_page = None
    assert workspace.run().good()[KEY].rows == 30
    assert workspace.run().good()[KEY].status is Status.UNCHANGED
    api.orders.append({"id": 30, "amount": 2, "updated_at": "2026-03-01T11:00:00Z"})
    workspace.run().good()
    totals = workspace.rows(f"select count(*), count(distinct id), sum(amount) from {KEY}")
    assert totals == [(31, 31, Decimal("35.75"))]


def test_dicts_frames_and_arrow_tables_keep_their_values(workspace, extract):
    outcome = extract(
        "import datetime as dt, decimal, pandas as pd, pyarrow as pa",
        "big = decimal.Decimal('12345678901234567.891')",
        "yield {'id': 1, 'amount': big, 'address': {'city': 'São Paulo'}}",
        "at = pd.to_datetime(['2026-03-01 10:00:00.000001Z', None])",
        "yield pd.DataFrame({'id': [2, 3], 'amount': [1.234, None], 'updated_at': at}, [7, 9])",
        "yield pa.table({'id': [2**63 - 1], 'day': [dt.date(2026, 3, 1)]})",
    )
    assert outcome.status is Status.PUBLISHED, outcome.message
    assert workspace.rows(f"select id, amount, updated_at, day, city from {KEY} order by id") == [
        (1, Decimal("12345678901234567.891"), None, None, "São Paulo"),
        (2, Decimal("1.234"), datetime(2026, 3, 1, 10, 0, 0, 1, UTC), None, None),
        (3, None, None, None, None),
        (2**63 - 1, None, None, date(2026, 3, 1), None),
    ]


def test_the_same_rows_again_are_nothing_new(workspace, extract):
    first = extract("return [{'id': 1}, {'id': 2}]")
    again = extract("return [{'id': 2}, {'id': 1}]")
    assert (again.status, again.data_at) == (Status.UNCHANGED, first.data_at)


def test_state_advances_only_with_a_published_pull(workspace, extract):
    count = "state['n'] = state.get('n', 0) + 1"
    extract(count, "yield {'id': state['n']}")
    assert extract(count, "yield {'id': 'x'}").status is Status.BLOCKED
    assert extract(count, "yield {'id': state['n']}", "1 / 0").status is Status.BROKE
    extract(count, "yield {'id': state['n']}")
    assert workspace.rows(f"select id from {KEY} order by id") == [(1,), (2,)]


def test_a_new_warehouse_carries_on_from_the_state_in_landing(workspace, extract, new_workspace):
    extract("state['n'] = state.get('n', 0) + 1", "yield {'id': state['n']}")
    workspace.run().good()
    other = new_workspace()
    other.project_dir = workspace.project_dir
    shutil.copytree(workspace.data.landing, other.data.landing)
    other.run().good()
    assert other.rows(f"select id from {KEY} order by id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("yield 'text'", "yielded a str"),
        ("return None", "gave None"),
        ("state['seen'] = {1}; yield {'id': 1}", "stored as JSON"),
        ("import time; time.sleep(3); yield {'id': 1}", "no answer for 1 second"),
        ("import os; raise OSError('bad ' + os.environ['SHOP_PIN'])", "OSError: bad ***"),
    ],
)
def test_a_faulty_extractor_breaks_and_says_why(workspace, extract, monkeypatch, line, message):
    monkeypatch.setenv("SHOP_PIN", TOKEN)
    workspace.edit("models/bronze/orders.yml", ".py}", ".py, timeout: 1s}")
    outcome = extract(line)
    assert (outcome.status, list_landed(workspace)) == (Status.BROKE, [])
    assert message in outcome.message


def test_a_script_without_extract_is_an_error_at_load(workspace, extract):
    workspace.write(SCRIPT, "def pull(state): ...")
    with pytest.raises(DeclarationError, match="no function extract"):
        workspace.run()


def test_rows_that_return_to_an_earlier_state_are_loaded_again(workspace, extract):
    for city in ("Natal", "Belém", "Natal", "Natal", "Belém", "Natal"):
        extract(f"yield {{'id': 1, 'city': {city!r}}}")
    cities = workspace.rows(f"select city from {KEY} order by _batch_id")
    assert [city for (city,) in cities] == ["Natal", "Belém", "Natal", "Belém", "Natal"]


def test_a_snapshot_that_has_lost_all_rows_blocks(workspace, extract):
    workspace.edit("models/bronze/orders.yml", "config:\n", "config:\n      extract: snapshot\n")
    extract("yield [{'id': 1}, {'id': 2}]")
    assert extract("yield []").status is Status.BLOCKED


def test_a_secret_is_hidden_also_in_a_url_and_escaped(workspace, extract, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "ab+cd/efGH12==\n")
    message = extract(
        "import os, urllib.parse",
        "token = os.environ['SHOP_TOKEN']",
        "raise ValueError(f'401 {urllib.parse.urlencode(dict(k=token))} {token.encode()}')",
    ).message
    assert "401 k=***" in message
    assert "efGH12" not in message
