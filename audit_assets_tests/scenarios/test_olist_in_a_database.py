"""Olist's public orders (CC BY-NC-SA 4.0), replayed into PostgreSQL day by day and pulled."""

import csv
import os
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from random import Random

import pytest

from audit_assets.pipeline import recovery
from audit_assets_tests.scenarios.test_olist import land_olist
from audit_assets_tests.workspace import Workspace

KEYS = {
    "orders": ["order_id"],
    "order_items": ["order_id", "order_item_id"],
    "payments": ["order_id", "payment_sequential"],
    "customers": ["customer_id"],
}
SUMMED = {"order_items": ", reconcile: [price, freight]", "payments": ", reconcile: payment_value"}
GOLD = ("gold.fact_orders", "gold.daily_kpis", "gold.order_findings")
FIRST_PULL = date(2017, 3, 1)
DAYS = int(os.environ.get("OLIST_DAYS_PULLED", "8"))
"""Set it to 600 for every day that Olist has."""


def choose_type(heading):
    if heading.endswith(("_timestamp", "_at", "_date")):
        return "timestamp"
    return "numeric(12,2)" if heading.endswith(("price", "_value")) else "text"


class Shop:
    """Keeps the same rows in PostgreSQL and in memory."""

    def __init__(self, connection, extracts):
        self.connection, self.extracts, self.random = connection, extracts, Random(3)
        self.rows = defaultdict(dict)
        self.uncommitted = defaultdict(list)
        self.deleted = set()
        for name, key in KEYS.items():
            with next(extracts.glob(f"{name}/*.csv")).open(encoding="utf-8") as file:
                columns = ", ".join(f"{h} {choose_type(h)}" for h in next(csv.reader(file)))
            connection.execute(
                f"create table {name} ({columns}, changed_at timestamp, "
                f"primary key ({', '.join(key)}))"
            )

    def live_through(self, day):
        """Write the day's rows. A few commit only the day after, and one in 200 has no cursor."""
        for name in KEYS:
            arriving, self.uncommitted[name] = self.uncommitted[name], []
            for path in self.extracts.glob(f"{name}/*{day}.csv"):
                with path.open(encoding="utf-8") as file:
                    for row in csv.DictReader(file):
                        at = datetime.combine(day, time()) + timedelta(self.random.random())
                        is_late, is_undated = (self.random.random() < p for p in (0.02, 0.005))
                        row["changed_at"] = None if is_undated else at
                        (self.uncommitted[name] if is_late else arriving).append(row)
            self._write(name, [row for row in arriving if row.get("order_id") not in self.deleted])

    def delete_an_order(self):
        (order_id,) = self.random.choice(list(self.rows["orders"]))
        self.deleted.add(order_id)
        for name in ("orders", "order_items", "payments"):
            self.connection.execute(f"delete from {name} where order_id = %s", [order_id])
            self.rows[name] = {k: r for k, r in self.rows[name].items() if k[0] != order_id}

    def _write(self, name, rows):
        for row in rows:
            self.rows[name][tuple(row[column] for column in KEYS[name])] = row
        if rows:
            self.connection.cursor().executemany(
                f"insert into {name} values ({', '.join(['%s'] * len(rows[0]))}) "
                f"on conflict ({', '.join(KEYS[name])}) do update set "
                + ", ".join(f"{column} = excluded.{column}" for column in rows[0]),
                [[value or None for value in row.values()] for row in rows],
            )

    def export(self, landing):
        for name, rows in self.rows.items():
            (landing / name).mkdir(parents=True)
            with (landing / name / "all.csv").open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, list(next(iter(rows.values()))))
                writer.writeheader()
                writer.writerows(rows.values())


def declare(workspace):
    workspace.copy_delivery_audit()
    for name, key in KEYS.items():
        feed = (
            f"{{database: \"{{{{ env_var('ERP_URL') }}}}\", table: {name}, cursor: changed_at, "
            f"key: [{', '.join(key)}], lookback: 1h{SUMMED.get(name, '')}}}"
        )
        cursor = "\n    columns:\n      - {name: changed_at, data_type: timestamp}\n"
        workspace.edit(f"models/bronze/{name}.yml", "\n    columns:\n", cursor)
        workspace.edit(
            "audit_project.yml", "\nsources:\n", f"\nsources:\n  {name}:\n    +from: {feed}\n"
        )


@pytest.mark.engines("postgres")
def test_pulls_give_the_gold_that_the_same_rows_give_as_files(
    postgres_server, tmp_path, monkeypatch
):
    import psycopg

    last = min(FIRST_PULL + timedelta(DAYS), date(2018, 10, 17))
    extracts, pulled, filed = (Workspace(tmp_path / name) for name in ("all", "pulled", "filed"))
    land_olist(extracts, "--daily", "--to", str(last))
    monkeypatch.setenv("ERP_URL", url := postgres_server.new_database())
    declare(pulled)
    blocks = []
    with psycopg.connect(url, autocommit=True) as connection:
        shop, day = Shop(connection, extracts.data.landing), date(2016, 9, 3)
        while (day := day + timedelta(1)) <= last:
            shop.live_through(day)
            if day < FIRST_PULL:
                continue
            shop.delete_an_order()
            pulled.now = datetime.combine(day + timedelta(1), time(9), UTC)
            while failed := (outcomes := pulled.run(as_of=day)).failed:
                key = next(iter(failed))
                assert (day, outcomes[key].message) not in blocks
                blocks.append((day, outcomes[key].message))
                with pulled.opened() as run:
                    recovery.accept(run, key, "It is Olist's own")
    print(*blocks, sep="\n")
    assert len({day for day, _ in blocks}) <= DAYS // 10
    shop.export(filed.data.landing)
    filed.run(as_of=last).good()
    assert pulled.value("select count(*) from gold.fact_orders") > 3_000
    assert pulled.contents(*GOLD) == filed.contents(*GOLD)
