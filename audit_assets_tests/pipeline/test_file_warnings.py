"""Archives, unread files and lost accents, from the landing folder to the alert."""

import pytest

from audit_assets.errors import UsageError
from audit_assets.monitoring.alerts import notify
from audit_assets.outcomes import Status, Verdict
from audit_assets.pipeline import recovery
from audit_assets.redaction import ALERT_URLS
from audit_assets.state.journal import Journal
from audit_assets_tests.ingest.containers import archive
from audit_assets_tests.ingest.formats.test_formats import workbook
from audit_assets_tests.monitoring.receiver import Receiver

SOURCE = """
sources:
  - name: orders
    config: {{{config}}}
    columns:
      - {{name: id, data_type: text}}
      - {{name: pais, data_type: text, optional: true}}
"""


def land(workspace, name, content, config=""):
    workspace.write("models/bronze/orders.yml", SOURCE.format(config=config))
    path = workspace.land(f"orders/{name}")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.slow
def test_a_file_that_no_reader_takes_warns_and_alerts_until_it_is_gone(workspace, monkeypatch):
    def run():
        outcomes = workspace.run().good()
        with Journal.open(workspace.data) as journal:
            notify(workspace.project, journal, workspace.clock())
        return [r for r in outcomes["bronze.orders"].results if r.verdict is Verdict.WARNED]

    with Receiver() as receiver:
        monkeypatch.setenv(ALERT_URLS, receiver.url)
        land(workspace, "a.csv", "id\n1\n")
        land(workspace, "a.csv.sha256", "0")
        assert run() == []
        unread = land(workspace, "b.ods", "x")
        assert [r.rule for r in run() + run()] == ["no_file_is_left_unread"] * 2
        unread.unlink()
        assert run() == []
    assert receiver.kinds == ["warned", "recovered"]
    assert "landing/orders/b.ods is not read" in receiver.messages[0]["message"]


def test_accents_that_were_already_lost_warn_in_every_kind_of_file(workspace):
    land(workspace, "a.csv", "id;cidade;Pa\ufffds\nA1;S\ufffdo Paulo;Brasil\n")
    land(workspace, "b.jsonl", '{"id": "S\ufffdo"}'.encode("utf-16"))
    land(workspace, "c.xlsx", workbook(["id"], ["Jo\ufffdo"]))
    land(workspace, "d.csv", "id\nSão\n")
    result = workspace.run().good().result("bronze.orders", "accents_are_intact")
    assert (result.verdict, result.failures) == (Verdict.WARNED, 3)
    assert result.message.startswith(
        'The accents of a.csv were already lost when it arrived, as in "Pa\ufffds". No column'
    )


def test_a_member_counts_once_however_it_comes_and_goes_with_its_archive(workspace):
    land(workspace, "1.zip", archive({"a.csv": "id\n1\n"}))
    workspace.run().good()
    land(workspace, "2.zip", archive({"a.csv": "id\n1\n", "b.csv": "id\n2\n", "c.csv": "id\n3\n"}))
    land(workspace, "a.csv", "id\n1\n")
    workspace.run().good()
    assert sorted(workspace.rows("select id, _file from bronze.orders")) == [
        ("1", "1.zip/a.csv"),
        ("2", "2.zip/b.csv"),
        ("3", "2.zip/c.csv"),
    ]
    with workspace.opened() as run:
        with pytest.raises(UsageError, match=r"2.zip/b.csv.*2.zip/c.csv"):
            recovery.retract(run, ["2.zip"], "sent by mistake")
        retraction = recovery.retract(run, ["1.zip"], "sent by mistake")
    assert [batch.file for batch in retraction.batches] == ["1.zip/a.csv", "2.zip/a.csv", "a.csv"]


def test_a_snapshot_in_two_parts_is_not_published_by_half(workspace):
    parts = archive({"part_1.csv": "id\n1\n", "part_2.csv": "id\n2\n"})
    land(workspace, "2026-03-01.zip", parts, "extract: snapshot")
    outcome = workspace.run()["bronze.orders"]
    assert outcome.status is Status.BLOCKED
    assert "several files for one day" in outcome.message
