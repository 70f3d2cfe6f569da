"""A small project with two independent chains, of which one can be blocked."""

PROJECT = """
name: corner_shop
timezone: America/Sao_Paulo
sources:
  +freshness: {warn_after: 26h, error_after: 50h}
models:
  +freshness: {warn_after: 26h, error_after: 50h}
  +deadline: {cron: "0 9 * * *"}
  gold: {+materialized: table, +release: true}
kpis:
  - {label: Takings, table: takings, value: sum(total), format: money, over: sold_at}
  - {label: Sales by till, table: takings, value: count(*), by: till, examples: sale_id}
"""
TABLES = """
sources:
  - name: sales
    columns:
      - {name: sale_id, data_type: text}
      - {name: sold_at, data_type: timestamp}
      - {name: till, data_type: text}
      - name: total
        data_type: "decimal(20,2)"
        data_tests: [{accepted_range: {min_value: 0}}]
  - name: shelves
    columns:
      - {name: shelf, data_type: integer, data_tests: [not_null]}
      - {name: aisle, data_type: text}
models:
  - {name: sales, config: {materialized: view, unique_key: sale_id}}
  - {name: takings, config: {unique_key: sale_id}}
"""
HEADER = "sale_id,sold_at,till,total"
LARGE = "123456789012345678.91"


def declare(workspace):
    workspace.write("audit_project.yml", PROJECT)
    workspace.write("models/tables.yml", TABLES)
    workspace.write(
        "models/silver/sales.sql", "select sale_id, sold_at, till, total from {{ source('sales') }}"
    )
    workspace.write("models/gold/takings.sql", "select * from {{ ref('sales') }}")
    return workspace


def opened(workspace):
    declare(workspace)
    rows = ("a,2026-03-01 23:30:00,north,10.10", f"b,2026-03-03 08:00:00,south,{LARGE}")
    workspace.land("sales/first.csv", HEADER, *rows)
    workspace.land("shelves/first.csv", "shelf,aisle", "1,x")
    workspace.run().good()
    return workspace


def blocked(workspace):
    opened(workspace).land("sales/second.csv", HEADER, "c,2026-03-04 08:00:00,north,-5.00")
    assert workspace.run().failed == {"bronze.sales": "blocked"}
    return workspace
