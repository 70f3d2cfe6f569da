from dataclasses import replace

from audit_assets.monitoring.trust import assess_trust
from audit_assets.monitoring.unevaluated import describe_unevaluated
from audit_assets_tests.sales import declare_model

KEY = "gold.numbers"


def declare(workspace, code="select 1 as id", **rules):
    tests = [{"expression": {"name": name, "expression": holds}} for name, holds in rules.items()]
    declare_model(workspace, KEY, code, unique_key="id", tests=tests)


def list_warnings(workspace):
    table = assess_trust(workspace.project, workspace.data, workspace.clock()).tables[KEY]
    assert table.trusted
    return table.warnings


def test_a_new_or_changed_declaration_warns_until_a_run_has_evaluated_it(workspace):
    declare(workspace, same="id > 0", changed="id < 9")
    workspace.run().good()
    assert list_warnings(workspace) == ()
    declare(workspace, "select 2 as id", same="id > 0", changed="id < 8", new="id < 7")
    assert list_warnings(workspace) == (
        "Its code or config has changed since it was last built.",
        "No run has evaluated these new or changed checks yet: changed, new.",
    )
    workspace.run().good()
    assert list_warnings(workspace) == ()


def test_an_outcome_of_format_1_warns_only_of_a_check_that_it_lacks(workspace):
    declare(workspace, same="id > 0")
    outcome = replace(workspace.run()[KEY], declared={})
    assert list(describe_unevaluated(workspace.project.tables[KEY], outcome)) == []
    declare(workspace, same="id > 0", new="id < 7")
    (message,) = describe_unevaluated(workspace.project.tables[KEY], outcome)
    assert message.endswith(": new.")
