"""A place for a user's own assets: an instance, a data folder, an IO manager, and no project."""

import json
import random
from datetime import UTC, date, datetime, timedelta

import dagster as dg
import pandas as pd
import pytest
from click.testing import CliRunner

import audit_assets
from audit_assets.cli import main

FRESH = {"warn_after": "26h", "error_after": "50h"}
TODAY = datetime.now(UTC).date()
FIRST = TODAY - timedelta(days=20)
DAILY = dg.DailyPartitionsDefinition(start_date=FIRST.isoformat())


def day(number: int) -> str:
    return (FIRST + timedelta(days=number)).isoformat()


def orders_of(key: str, count: int = 200) -> pd.DataFrame:
    """A day of synthetic orders."""
    dice = random.Random(key)
    return pd.DataFrame(
        {
            "order_id": [f"{key}-{n}" for n in range(count)],
            "day": [date.fromisoformat(key)] * count,
            "amount": [round(dice.lognormvariate(4, 0.5), 2) for _ in range(count)],
        }
    )


class Storage(dg.IOManager):
    def __init__(self):
        self.written, self.error = [], None

    def handle_output(self, context, obj):
        if self.error:
            raise self.error
        self.written.append(obj)

    def load_input(self, context):
        return self.written[-1]


class Site:
    def __init__(self, instance):
        self.instance, self.storage = instance, Storage()

    def materialize(self, *assets, **options):
        return dg.materialize(
            assets,
            instance=self.instance,
            resources={"io_manager": self.storage},
            raise_on_error=False,
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            **options,
        )

    def watch(self, *assets, **options):
        """Give a function that makes the sensor tick."""
        (sensor,) = audit_assets.watch_assets(dg.Definitions(assets=assets), **options).sensors
        return lambda: sensor(dg.build_sensor_context(instance=self.instance)).skip_message

    def command(self, *arguments):
        return CliRunner().invoke(main, list(map(str, arguments)))

    def tables(self, *arguments):
        return json.loads(self.command("status", "--json", *arguments).stdout)["tables"]

    def states(self, *arguments):
        return {key: table["state"] for key, table in self.tables(*arguments).items()}


def later(**delta):
    return "--now", (datetime.now(UTC) + timedelta(**delta)).isoformat(timespec="seconds")


@pytest.fixture
def site(data, tmp_path, monkeypatch):
    for name in ("AUDIT_ASSETS_PROJECT", "AUDIT_ASSETS_DATA_DIR", "AUDIT_ASSETS_TARGET"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    with dg.DagsterInstance.ephemeral() as instance:
        yield Site(instance)
