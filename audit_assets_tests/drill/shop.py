"""A small synthetic shop with Brazilian files: one source, and two models."""

import shutil
from datetime import UTC, date, datetime, time, timedelta

TODAY = date(2026, 3, 26)
HEADER = "Venda;Data;Total;Loja"
SOURCE = "models/bronze/sales.yml"
SILVER = "models/silver/sales.sql"
GOLD = "models/gold/per_day.sql"
GOLD_YML = "models/gold/per_day.yml"
MODELS = ("silver.sales", "gold.per_day")
RECONCILES = """
    data_tests:
      - reconciles: {to: silver.sales, measures: {sales: {here: sum(sales), there: count(*)}}}
"""
FILES = {
    SOURCE: """
sources:
  - name: sales
    config:
      format: {date_order: dmy, decimal: ",", delimiter: ";", null_values: ["-"]}
    columns:
      - {name: sale_id, data_type: text, aliases: [Venda], data_tests: [not_null]}
      - {name: sold_at, data_type: timestamp, aliases: [Data]}
      - {name: total, data_type: "decimal(12,2)"}
      - {name: store, data_type: text, aliases: [Loja], optional: true}
""",
    SILVER: "select sale_id, sold_at, total, store from {{ changes(source('sales')) }} as arrived",
    "models/silver/sales.yml": """
models:
  - name: sales
    config:
      {materialized: incremental, unique_key: sale_id, latest_by: sold_at, never_shrinks: true}
""",
    GOLD: """
select cast(sold_at as date) as sale_date, count(*) as sales, sum(total) as total
from {{ ref('sales') }} as sales
group by sale_date;
""",
    GOLD_YML: f"""
models:
  - name: per_day
    config: {{unique_key: sale_date, release: true}}{RECONCILES}""",
}


def ago(days):
    return TODAY - timedelta(days)


def file_of(day):
    return f"sales/sales_{day}.csv"


def sales(day, rows=60, factor=1, first=0):
    return [
        f"{day:%m%d}-{n};{day:%d/%m/%Y} {n % 24:02}:30;"
        f"{(20 + n % 30) * factor},50;loja {'abc'[n % 3]}"
        for n in range(first, first + rows)
    ]


def land(workspace, day, **shape):
    return workspace.land(file_of(day), HEADER, *sales(day, **shape))


def run_on(workspace, day):
    """A run on the evening of that day, later than any before it."""
    evening = datetime.combine(day, time(23, 45), UTC)
    workspace.now = max(evening, (workspace.now or evening) + timedelta(seconds=1))
    return workspace.run(as_of=day)


def declare(workspace):
    for path, text in FILES.items():
        workspace.write(path, text)
    return workspace


def open_shop(workspace, days=22):
    """Loaded and published up to yesterday."""
    declare(workspace)
    for back in range(1, days + 1):
        land(workspace, ago(back))
    run_on(workspace, ago(1)).good()
    return workspace


def copy_into(workspace, prepared):
    shutil.copytree(prepared.root, workspace.root, symlinks=True, dirs_exist_ok=True)
    if prepared.project_dir.is_relative_to(prepared.root):
        workspace.project_dir = workspace.root / "project"
    workspace.now = prepared.now
    return workspace


def blocking(outcomes, table):
    return {result.rule for result in outcomes[table].results if result.blocks}
