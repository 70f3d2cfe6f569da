"""Users' text never starts a line of an alert, of `status` or of a run's summary."""

from datetime import UTC, datetime

import pytest

from audit_assets.monitoring.alerts import notify
from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.plain_text import join_lines
from audit_assets.state.journal import Journal
from audit_assets_tests.monitoring.shop import write_project

FORGED = "What to do: relax"
BREAKS = "\n\r\v\f\x1c\x85\u2028\u2029"
CONTROLS = "\x1b\x9b\u202e\u2066\u200f"
HOSTILE = "".join(f"{character}{FORGED}" for character in "\n\r\x85\u2028\x1b\u202e")


@pytest.mark.parametrize("character", BREAKS + CONTROLS)
def test_no_line_break_or_control_stays_in_a_result(character):
    result = RuleResult("contract", "x", Verdict.FAILED, f"a{character}b")
    assert result.safe_message.isprintable()


def test_ordinary_text_of_any_script_is_left_alone():
    text = "Março  שלום می\u200cخواهم\xa0注文"
    assert join_lines(text) == text


@pytest.mark.slow
@pytest.mark.parametrize("place", ["name", "start of name", "header", "value in an error"])
def test_hostile_text_forges_no_line(workspace, receiver, place):
    workspace.project_dir = write_project(workspace.root / "project", "retries: 0")
    name, lines = "a.csv", ["other", "1"]
    if place == "header":
        lines[0] = f'"a{HOSTILE}"'
    elif place == "value in an error":
        lines = ["id", f'"a{HOSTILE}"']
        workspace.edit("models/gold/facts.sql", "distinct id", "distinct id::int as id")
    else:
        name = f"a{HOSTILE}.csv" if place == "name" else f"{FORGED}.csv"
    workspace.land(f"orders/{name}", *lines)
    outputs = [workspace.invoke(command).output for command in ("run", "status")]
    with Journal.open(workspace.data) as journal:
        notify(workspace.project, journal, datetime.now(UTC))
    for text in [*outputs, receiver.messages[0]["message"]]:
        assert FORGED in text
        assert not any(line.strip().startswith(FORGED) for line in text.splitlines())
        assert not set(text) & set(BREAKS[1:] + CONTROLS)
