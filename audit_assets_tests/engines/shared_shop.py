"""A small project on a server, and other people's connections to it."""

import time

from audit_assets_tests.sales import (
    declare_latest_sales,
    declare_model,
    declare_sales,
    land_sales,
    sale,
)

STORES = "select store, sum(total) as total from {{ ref('latest_sales') }} as sales group by store"


def open_shop(workspace):
    declare_sales(workspace)
    declare_latest_sales(workspace)
    declare_stores(workspace, STORES)
    land_sales(workspace, 1, sale("a"), sale("b", store="south"))
    workspace.run().good()
    return workspace


def declare_stores(workspace, select):
    declare_model(workspace, "gold.stores", select, unique_key="store", release=True)


def connect(url):
    import psycopg

    return psycopg.connect(url, autocommit=True, prepare_threshold=None)


def ask(url, statement):
    with connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def wait_until_blocked(url, process):
    """Until the run waits for a lock that the test holds."""
    give_up = time.monotonic() + 120
    waiting = (
        "select pid from pg_stat_activity where datname = current_database() "
        "and application_name = 'audit-assets' and wait_event_type = 'Lock'"
    )
    while not ask(url, waiting):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < give_up
        time.sleep(0.1)
