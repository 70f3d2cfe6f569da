import dagster as dg
import pytest

from audit_assets.defs.policies import build_release_policy, build_table_policy
from audit_assets.project.model.tables import Ages, Calendar, Freshness
from audit_assets_tests.monitoring.shop import DAY, HOUR, MINUTE, ORDERS, chain

ZONE = "America/Sao_Paulo"
NO_LIMIT = {"freshness": Freshness(reason="Static.")}
window, cron = dg.FreshnessPolicy.time_window, dg.FreshnessPolicy.cron


@pytest.mark.parametrize(
    ("each", "schedule", "policy"),
    [
        ({}, "0 6 * * *", window(50 * HOUR, 26 * HOUR)),
        ({}, "0 6 * * 1-5", window(3 * DAY + 30 * MINUTE)),
        ({"freshness": Freshness(Ages(MINUTE / 6, MINUTE / 3))}, None, window(MINUTE)),
        ({"deadline": Calendar("@daily", ZONE)}, None, cron("0 0 * * *", DAY, ZONE)),
        (
            {"deadline": Calendar("0 9,15 * * 1-5", ZONE)},
            None,
            cron("0 9,15 * * 1-5", 6 * HOUR, ZONE),
        ),
        (NO_LIMIT | {"deadline": Calendar("0 9 * * 1-5", ZONE, "BR")}, None, window(5 * DAY)),
        (NO_LIMIT, "0 6 * * *", window(DAY + 30 * MINUTE)),
        (NO_LIMIT, None, None),
    ],
)
def test_a_policy_follows_the_declarations_and_allows_for_days_off(each, schedule, policy):
    project = chain(each, schedule=schedule and Calendar(schedule, ZONE))
    assert (
        build_table_policy(project, project.tables[ORDERS])
        == build_release_policy(project)
        == policy
    )


@pytest.mark.parametrize(
    "expression",
    [
        "* * * * *",
        "*/7 * * * *",
        "0,59 0,23 * * *",
        "0 1,23 * * 1",
        "0 9 L * *",
        "0 9 * * 1#2",
        "0 */5 * * *",
        "0 9 1,15 * *",
        "0 9 * * 7",
    ],
)
def test_dagster_takes_a_policy_for_every_kind_of_deadline(expression):
    assert (
        build_release_policy(chain({"deadline": Calendar(expression, ZONE)})).deadline_cron
        == expression.replace("* * 7", "* * 0")  # Dagster gets Sunday under one number.
    )
