"""What a dashboard on PostgreSQL sees while tables are published, rebuilt and reshaped."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from audit_assets.outcomes import Status
from audit_assets_tests.engines.shared_shop import STORES, ask, connect, declare_stores, open_shop
from audit_assets_tests.sales import declare_latest_sales, declare_model, land_sales, sale

pytestmark = pytest.mark.engines("postgres")

RESHAPED = STORES.replace("store, sum(total)", "count(*) as sales, store, sum(total)::double")
WITHOUT_TOTAL = STORES.replace("sum(total) as total", "count(*) as sales")


@pytest.fixture
def shop(workspace):
    return open_shop(workspace)


@pytest.fixture(scope="module")
def analyst_role(postgres_server):
    postgres_server.administer(f"create role analyst login password '{postgres_server.password}'")


@pytest.fixture
def analyst(shop, postgres_server, analyst_role):
    """The URL of someone who may read gold.stores."""
    ask(
        shop.target, "grant usage on schema gold to analyst; grant select on gold.stores to analyst"
    )
    return shop.target.replace(postgres_server.user, "analyst", 1)


def test_a_polling_reader_sees_only_whole_audited_versions(shop):
    declare_latest_sales(shop, tests=[{"expression": {"expression": "total > 0"}}])
    seen, stop = {"silver.latest_sales": set(), "gold.stores": set()}, threading.Event()

    def poll():
        with connect(shop.target) as reader:
            while not stop.wait(0.005):
                for table, totals in seen.items():
                    totals.add(reader.execute(f"select sum(total) from {table}").fetchone()[0])

    with ThreadPoolExecutor() as pool:
        polling = pool.submit(poll)
        try:
            land_sales(shop, 2, *(sale(f"n{i}", 2) for i in range(2000)), sale("a", 2, "30.00"))
            shop.run().good()
            shop.run(full_refresh=True).good()
            declare_stores(shop, RESHAPED)
            shop.run().good()
            land_sales(shop, 3, sale("c", 3, "-5.00"))
            assert shop.run().failed == {"silver.latest_sales": "blocked"}
        finally:
            stop.set()
        polling.result()
    assert seen == {"silver.latest_sales": {20, 20_040}, "gold.stores": {20, 20_040}}


def test_a_reader_in_a_long_transaction_keeps_its_rows_and_delays_no_rebuild(shop):
    with connect(shop.target) as reader:
        reader.execute("begin isolation level repeatable read; select * from silver.latest_sales")
        land_sales(shop, 2, sale("c", 2))
        shop.run(full_refresh=True).good()
        assert reader.execute("select sum(total) from gold.stores").fetchone() == (20,)
    assert ask(shop.target, "select sum(total) from gold.stores") == [(30,)]


def test_views_grants_and_indexes_outlive_a_rebuild_and_a_change_of_columns(shop, analyst):
    ask(
        shop.target,
        """create view gold.big with (security_barrier) as select store, total from gold.stores;
        create materialized view gold.top as select max(total) as total from gold.big;
        create index by_store on gold.stores (store);
        comment on view gold.big is 'For the board';
        grant select (store) on gold.big to analyst; grant select on gold.top to analyst""",
    )
    shop.run(full_refresh=True).good()
    declare_stores(shop, RESHAPED)
    land_sales(shop, 2, sale("c", 2))
    shop.run().good()

    assert ask(analyst, "select * from gold.stores order by 2") == [
        (2, "north", 20),
        (1, "south", 10),
    ]
    assert ask(analyst, "select count(store) from gold.big") == [(2,)]
    assert ask(analyst, "select * from gold.top") == [(20,)]
    with pytest.raises(Exception, match="permission denied"):
        ask(analyst, "select total from gold.big")
    kept = "select obj_description(oid), reloptions, to_regclass('gold.by_store')::text "
    kept += "from pg_class where relname = 'big'"
    assert ask(shop.target, kept) == [("For the board", ["security_barrier=true"], "gold.by_store")]


def test_a_revoked_grant_does_not_come_back_with_a_change_of_columns(shop, analyst):
    ask(shop.target, "alter default privileges grant select on tables to analyst")
    ask(shop.target, "revoke select on gold.stores from analyst")
    declare_stores(shop, RESHAPED)
    shop.run().good()
    with pytest.raises(Exception, match="permission denied"):
        ask(analyst, "select * from gold.stores")


@pytest.mark.parametrize(
    ("obstacle", "named"),
    [
        ("create view public.mine as select total from gold.stores", "the view public.mine"),
        ("alter table gold.stores enable row level security", "row security"),
    ],
)
def test_a_change_of_columns_that_would_break_what_others_made_is_refused(shop, obstacle, named):
    ask(shop.target, obstacle)
    declare_stores(shop, WITHOUT_TOTAL)
    outcome = shop.run()["gold.stores"]
    assert (outcome.status, named in outcome.message) == (Status.BLOCKED, True)
    assert ask(shop.target, "select sum(total) from gold.stores") == [(20,)]


@pytest.mark.parametrize(
    ("table", "key", "value"),
    [("silver.latest_sales", "sale_id", "a"), ("gold.stores", "store", "south")],
)
def test_publishing_deletes_no_rows_of_others_through_a_foreign_key(shop, table, key, value):
    refers = f"add constraint refers foreign key (id) references {table}"
    ask(shop.target, f"alter table {table} add primary key ({key})")
    ask(shop.target, f"create table notes as select '{value}' as id")
    ask(shop.target, f"alter table notes {refers} on delete cascade")
    land_sales(shop, 2, sale("a", 2, "50.00"))
    outcome = shop.run()[table]
    assert (outcome.status, "rows of notes" in outcome.message) == (Status.BLOCKED, True)
    way_out = f"drop constraint refers, {refers} on delete no action deferrable initially deferred"
    ask(shop.target, f"alter table notes {way_out}")
    shop.run().good()
    assert ask(shop.target, "select * from notes") == [(value,)]


def test_row_security_that_hides_rows_from_the_run_doubles_none(shop):
    ask(shop.target, "create policy few on gold.stores using (total > 30) with check (true)")
    ask(shop.target, "alter table gold.stores enable row level security, force row level security")
    land_sales(shop, 2, sale("a", 2, "50.00"))
    assert "row-level security" in shop.run()["gold.stores"].message
    ask(shop.target, "alter table gold.stores no force row level security")
    shop.run().good()
    assert ask(shop.target, "select count(*), sum(total) from gold.stores") == [(2, 60)]


def test_a_view_of_the_project_follows_its_table_and_keeps_its_grants(shop, analyst):
    everything = "select * from {{ ref('stores') }} as stores"
    declare_model(shop, "gold.shown", everything, unique_key="store", materialized="view")
    shop.run().good()
    ask(shop.target, "grant select on gold.shown to analyst")
    declare_stores(shop, WITHOUT_TOTAL)
    shop.run("gold.stores").good()
    with pytest.raises(Exception, match="view_awaits_its_rebuild"):
        ask(analyst, "select * from gold.shown")
    shop.run().good()
    assert ask(analyst, "select * from gold.shown order by 1") == [("north", 1), ("south", 1)]


def test_a_change_of_columns_waits_a_bounded_time_for_a_reader(shop):
    shop.edit("audit_project.yml", "name: shop", "name: shop\nlock_timeout: 1s")
    declare_stores(shop, RESHAPED)
    with connect(shop.target) as reader:
        reader.execute("begin; select * from gold.stores")
        outcome = shop.run()["gold.stores"]
    assert (outcome.status, "did not let go in 1 s" in outcome.message) == (Status.BROKE, True)
    shop.run().good()


def test_published_text_orders_by_bytes_in_a_database_that_orders_by_language(shop):
    land_sales(shop, 2, sale("c", 2, store="Zona"), sale("d", 2, store="água"))
    shop.run().good()
    assert ask(shop.target, "select 'água' < 'Zona'") == [(True,)]
    ordered = [("Zona",), ("north",), ("south",), ("água",)]
    assert ask(shop.target, "select store from gold.stores order by store") == ordered
    theirs = 'select store::varchar(9) collate "default", 1.5::numeric as n from gold.stores'
    ask(shop.target, f"create table public.theirs as {theirs}")
    assert shop.rows("select store from public.theirs where n > 1 order by store") == ordered
