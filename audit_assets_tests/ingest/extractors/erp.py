"""A shop's own database, and a project that pulls its orders."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from random import Random

import sqlalchemy as sa

SOURCE = """
sources:
  - name: orders
    config:
      from:
        database: "{{ env_var('ERP_URL') }}"
        table: orders
        cursor: updated_at
        key: order_id
        lookback: 1h
        reconcile: [amount]
    columns:
      - {name: order_id, data_type: text}
      - {name: status, data_type: text}
      - {name: amount, data_type: "decimal(12,2)"}
      - {name: updated_at, data_type: timestamp}
"""
SOURCE_FILE = "models/bronze/orders.yml"
SILVER = """
{{ config(materialized='incremental', unique_key='order_id') }}
select order_id, status, amount from {{ changes(source('orders')) }} as arrived
"""
GOLD = """
{{ config(grain='status', release=true) }}
select status, count(*) as orders, sum(amount) as revenue
from {{ ref('orders') }} as o group by status
"""
START = datetime(2026, 2, 2)
_DRIVERS = {"postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql", "sqlite": "sqlite"}


class Erp:
    def __init__(self, url):
        self.url, self.kind = url, url.partition(":")[0]
        self.engine = sa.create_engine(
            sa.make_url(url).set(drivername=_DRIVERS[self.kind]), poolclass=sa.NullPool
        )
        self._random, self._next = Random(7), 1

    def execute(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.execute(sa.text(statement.replace(":", r"\:")))

    def create_orders(self):
        time = "datetime(6)" if self.kind == "mysql" else "timestamp"
        self.execute(
            "create table orders (order_id varchar(20), status varchar(20), "
            f"amount decimal(12,2), updated_at {time}, card varchar(20))"
        )

    def sell(self, day, orders=40, *, hours=(8, 20)):
        """Add orders on the day of that number."""
        rows = []
        for _ in range(orders):
            at = START + timedelta(days=day, hours=self._random.uniform(*hours))
            amount = f"{self._random.lognormvariate(4, 0.4):.2f}"
            rows.append(f"('o{self._next:06}', 'new', {amount}, '{at:%Y-%m-%d %H:%M:%S}', '4111')")
            self._next += 1
        self.execute(f"insert into orders values {', '.join(rows)}")

    def read_orders(self):
        with self.engine.connect() as connection:
            rows = connection.execute(sa.text("select order_id, status, amount from orders"))
            return sorted((key, status, Decimal(f"{amount:.2f}")) for key, status, amount in rows)


def declare(workspace):
    workspace.write(SOURCE_FILE, SOURCE)
    workspace.write("models/silver/orders.sql", SILVER)
    workspace.write("models/gold/statuses.sql", GOLD)


def run_after(workspace, day, hour=6, **flags):
    """Run on the morning after the day of that number."""
    workspace.now = (START + timedelta(days=day + 1, hours=hour)).replace(tzinfo=UTC)
    return workspace.run(**flags)


def read_silver(workspace):
    return sorted(workspace.rows("select order_id, status, amount from silver.orders"))


def list_landed(workspace):
    return sorted(path.name for path in workspace.data.landing.glob("orders/*"))
