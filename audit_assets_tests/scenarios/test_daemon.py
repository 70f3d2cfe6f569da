"""The whole watch, with Dagster's real daemon."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from audit_assets_tests.monitoring.daemon import Stack
from audit_assets_tests.monitoring.receiver import SECRET, Receiver

FRESH = dg.AssetCheckKey(dg.AssetKey(["gold", "facts"]), "fresh")


def test_a_missing_table_a_hung_run_and_a_dead_daemon_each_raise_one_alert(tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    with Receiver() as receiver:
        settings = "schedule: null\nrun_deadline: 5s"
        stack = Stack(tmp_path, receiver.url, settings, '+deadline: {cron: "0 * * * *"}')

        def watchdog(offset: timedelta) -> int:
            now = (datetime.now(UTC) + offset).isoformat()
            return stack.call("audit_assets", "watchdog", "--once", "--now", now).returncode

        assert watchdog(timedelta(hours=-2)) == 0  # From here on the tables are watched.
        with stack.instance as instance:
            with stack.daemon():
                failed = stack.wait_for(
                    lambda: [tick for tick in stack.ticks("missing_materializations") if tick.error]
                )
                assert "gold.facts: Not materialized by its deadline" in failed[0].error.to_string()
                stack.wait_for(lambda: receiver.messages)
                assert receiver.kinds == ["missed"]
                stored = instance.event_log_storage.get_latest_asset_check_execution_by_key([FRESH])
                red = stored[FRESH].evaluation
                assert (red.passed, red.severity) == (False, dg.AssetCheckSeverity.ERROR)

                job = ("-m", "audit_assets.definitions", "-j", "audit_pipeline")
                launched = stack.call("dagster", "job", "launch", *job)
                assert launched.returncode == 0, launched.stderr
                stack.wait_for(lambda: "hung" in receiver.kinds)
                assert not instance.get_runs()[0].is_finished
                stack.wait_for(lambda: instance.get_runs()[0].is_finished)
                assert not instance.get_runs()[0].is_success

            assert watchdog(timedelta(minutes=2)) == 1
        assert receiver.kinds == ["missed", "hung", "down"]
        assert "the Dagster daemon has stopped" in receiver.titles[-1]
        assert SECRET not in stack.log.read_text()
