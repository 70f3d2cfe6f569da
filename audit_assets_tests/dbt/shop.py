"""The dbt project in `shop/`, with its inputs, behind the gate or built by dbt alone."""

import hashlib
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

from audit_assets.project.loading import load_project
from audit_assets_tests.workspace import Workspace

HERE = Path(__file__).parent
DBT = os.environ.get("AUDIT_ASSETS_TEST_DBT") or str(HERE.parents[1] / ".venv/dbt/bin/dbt")
TOKEN = "made-up-token-4711"
HEADER = "order_id,customer_id,ordered_on,status,cents"
DAY_ONE = ("1,1,2026-03-01,paid,1000", "2,2,2026-03-01,open,500", "3,2,2026-03-01,paid,700")
DAY_TWO = ("4,1,2026-03-02,paid,250", "5,3,2026-03-02,paid,900", "6,2,2026-03-02,paid,100")
START = datetime.now(UTC).replace(tzinfo=None, microsecond=0) - timedelta(hours=10)
IN_DBT = {
    "dbt.regions": "main.regions",
    "dbt.stg_orders": "main.stg_orders",
    "dbt.stg_customers": "main.stg_customers",
    "dbt.orders": "main_marts.orders",
    "dbt.sales": "main_marts.sales",
    "dbt.fees": "main_marts.fees",
    "dbt.builds": "main_marts.builds",
    "dbt.customer_history": "main.customer_history",
}
SOURCES = """
sources:
  - name: orders
    columns:
      - {name: order_id, data_type: integer}
      - {name: customer_id, data_type: integer}
      - {name: ordered_on, data_type: date}
      - {name: status, data_type: text}
      - {name: cents, data_type: integer}
"""


class DbtShop:
    """The dbt project, and the database into which another tool loads customers."""

    def __init__(self, root):
        self.root, self.folder = root, root / "shop"
        for name in ("shop", "shop_rules"):
            shutil.copytree(HERE / name, root / name)
        (root / "currency.csv").write_text("currency\nBRL\n")
        with duckdb.connect(self.folder / "rates.duckdb") as rates:
            rates.execute("create table rate as select 2 as rate")
        self.execute(
            "create schema raw; create table raw.customers "
            "(customer_id integer, name varchar, state varchar, loaded_at timestamp); "
            "create table courier_fees as select 'moto' as courier, 5 as fee"
        )

    def execute(self, sql, *values):
        with duckdb.connect(self.folder / "shop.duckdb") as database:
            return database.execute(sql, values).fetchall()

    def load_customer(self, number, name, state, hour):
        self.execute("delete from raw.customers where customer_id = ?", number)
        loaded_at = START + timedelta(hours=hour)
        self.execute(
            "insert into raw.customers values (?, ?, ?, ?)", number, name, state, loaded_at
        )

    def load_first_customers(self):
        self.load_customer(1, "Ana", "SP", hour=0)
        self.load_customer(2, "Bia", "BA", hour=0)

    def load_second_day(self):
        self.load_customer(1, "Ana Maria", "SP", hour=2)
        self.load_customer(3, "Caio", "BA", hour=2)
        self.execute("update courier_fees set fee = 6")

    def write(self, path, text):
        (self.folder / path).write_text(text)

    def edit(self, path, old, new):
        text = (self.folder / path).read_text()
        assert old in text
        (self.folder / path).write_text(text.replace(old, new))

    def hash_files(self):
        files = (path for name in ("shop", "shop_rules") for path in (self.root / name).rglob("*"))
        return {p: p.is_file() and hashlib.sha256(p.read_bytes()).hexdigest() for p in files}

    def run_dbt(self, *words):
        done = subprocess.run(
            [DBT, *words, "--no-send-anonymous-usage-stats"],
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout

    def build_alone(self, orders):
        """Give what dbt alone makes of these orders."""
        self.execute(
            "create schema if not exists bronze; create or replace table bronze.orders "
            "(order_id bigint, customer_id bigint, ordered_on date, status varchar, cents bigint)"
        )
        for order in orders:
            self.execute("insert into bronze.orders values (?, ?, ?, ?, ?)", *order.split(","))
        self.run_dbt("build")
        with duckdb.connect(self.folder / "shop.duckdb") as database:
            database.execute("set file_search_path = ?", [str(self.folder)])
            return {
                key: sorted(database.execute(f"from {name}").fetchall(), key=repr)
                for key, name in IN_DBT.items()
            }


def guard(shop, root):
    """Make the project that `init --dbt` writes, and give it a source and a model of its own."""
    workspace = Workspace(root)
    made = workspace.invoke("init", root / "audit", "--dbt", shop.folder, "--dbt-executable", DBT)
    assert made.exit_code == 0, made.output
    workspace.project_dir = root / "audit"
    workspace.write("models/sources.yml", SOURCES)
    workspace.write(
        "models/gold/total.sql",
        "{{ config(no_grain='one row', release=true) }} "
        "select sum(gross) as gross from {{ ref('sales') }}",
    )
    return workspace


def dump_kept_copy(workspace):
    """Give every row that the next build would start from."""
    (file,) = workspace.data.root.glob("dbt/*/database/shop.duckdb")
    with duckdb.connect(file, read_only=True) as kept:
        tables = kept.execute("select schema_name || '.' || table_name from duckdb_tables()")
        return {t: sorted(kept.execute(f"from {t}").fetchall()) for (t,) in tables.fetchall()}


def reload(workspace):
    """Have dbt parse its project if that changed, as a command that builds would."""
    workspace._project = load_project(workspace.project_dir, refresh_dbt=True)
