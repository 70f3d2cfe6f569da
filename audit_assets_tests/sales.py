"""A small project for tests: one source, `sales`, and the models that a test adds."""

import yaml

HEADER = "sale_id,sold_at,store,total"


def declare_sales(workspace, tests=(), **config):
    columns = [
        {"name": "sale_id", "data_type": "text"},
        {"name": "sold_at", "data_type": "timestamp"},
        {"name": "store", "data_type": "text"},
        {"name": "total", "data_type": "decimal(12,2)"},
    ]
    config = {"history": {"enabled": False, "reason": "The files are tiny."}, **config}
    source = {"name": "sales", "config": config, "columns": columns, "data_tests": list(tests)}
    workspace.write("models/bronze/sales.yml", yaml.safe_dump({"sources": [source]}))


def declare_model(workspace, key, code, *, tests=(), columns=(), suffix="sql", **config):
    layer, name = key.split(".")
    workspace.write(f"models/{layer}/{name}.{suffix}", code)
    model = {"name": name, "config": config, "columns": list(columns), "data_tests": list(tests)}
    workspace.write(f"models/{layer}/{name}.yml", yaml.safe_dump({"models": [model]}))


def declare_latest_sales(workspace, **more):
    declare_model(
        workspace,
        "silver.latest_sales",
        "select sale_id, sold_at, store, total from {{ changes(source('sales')) }} as sales",
        **{
            "materialized": "incremental",
            "incremental_strategy": "merge",
            "unique_key": "sale_id",
            "latest_by": "sold_at",
            **more,
        },
    )


def sale(sale_id, day=1, total="10.00", store="north", hour=10):
    return f"{sale_id},2026-03-{day:02} {hour:02}:00:00,{store},{total}"


def land_sales(workspace, day, *rows):
    return workspace.land(f"sales/sales_2026-03-{day:02}.csv", HEADER, *rows)
