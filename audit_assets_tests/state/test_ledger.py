import json
from datetime import UTC, date, datetime
from math import inf, nan

from audit_assets.engines.opening import open_engine
from audit_assets.project.loading import load_project
from audit_assets.state import ledger
from audit_assets.state.ledger import Batch, Decision, Ledger, ProbeResult, TableState

NOON, ODD = datetime(2026, 3, 1, 12, tzinfo=UTC), "a\udcff"


def reopened(workspace, *records):
    project = load_project(workspace.project_dir)
    with open_engine(workspace.data, project) as engine:
        Ledger(engine).commit([], records)
    return ledger.read_ledger(workspace.data, project)


def test_records_read_back_equal_whatever_their_text_and_numbers(workspace):
    found = ProbeResult("f", 1, sample=({ODD: None},))
    state = TableState(columns={ODD: "DATE"}, data_at=NOON, findings={"r": found}, logged=(1, 2))
    batch = Batch(
        *(1, "t", ODD, "sha", date(2026, 3, 1), True, NOON),
        extra_columns=(ODD,),
        profile={ODD: [inf, -inf]},
        retracted=Decision("ana", "then", ODD),
    )
    read = reopened(workspace, ledger.state_record("t", state), ledger.batch_record(batch))
    assert (read.states, read.batches()) == ({"t": state}, [batch])


def test_times_and_nan_are_written_as_in_format_1():
    batch = Batch(1, "t", "f", "sha", date(2026, 3, 1), True, NOON, profile={"n": nan})
    written = json.dumps(ledger.batch_record(batch).body)
    assert (
        '"day": "2026-03-01", "is_dated": true, "loaded_at": "2026-03-01T12:00:00+00:00"' in written
    )
    assert '"profile": {"n": NaN}' in written
