"""Two projects with synthetic sales, written against the first release.

They stand for what users have on disk, so a change of the code must never need an edit here.
"""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

TODAY = datetime.now(ZoneInfo("America/Sao_Paulo")).date()

_PROJECT = """
name: shop
timezone: America/Sao_Paulo
schedule: false
vars: {least: 0}
sources:
  +freshness: {warn_after: 26h, error_after: 50h}
models:
  +freshness: {warn_after: 26h, error_after: 50h}
"""
_COLUMNS = """
      - {name: sale_id, data_type: text, data_tests: [not_null]}
      - {name: first_sale_id, data_type: text}
      - {name: sold_at, data_type: timestamp}
      - {name: store, data_type: text}
      - {name: total, data_type: "decimal(12,2)"}"""
_NEW_SALES = """
select sale_id, first_sale_id, sold_at, store, total from {{ changes(source('sales')) }} as arrived
"""

SHOP = {
    "audit_project.yml": _PROJECT
    + "kpis: [{label: Revenue, table: per_day, value: sum(revenue), over: sale_date}]",
    "macros/days.sql": "{% macro day_of(column) %}cast({{ column }} as date){% endmacro %}",
    "checks/revenue_is_positive.sql": "select * from {{ ref('per_day') }} as d where revenue <= 0",
    "models/bronze/sales.yml": f"""
sources:
  - name: sales
    config:
      max_rejected: 2
      freshness: {{warn_after: 26h, error_after: 50h, loaded_at_field: sold_at,
                  event_error_after: 10d}}
    columns:{_COLUMNS}
    data_tests:
      - expression: {{name: is_modest, expression: total < 90, severity: warn, reason: It is rare.}}
""",
    "models/silver/sales.sql": _NEW_SALES,
    "models/silver/sales.yml": """
models:
  - name: sales
    description: One row per sale.
    config:
      materialized: incremental
      incremental_strategy: merge
      unique_key: sale_id
      latest_by: sold_at
      never_shrinks: true
      persist_docs: true
      history: {day_column: sold_at}
    columns:
      - name: first_sale_id
        data_tests: [{relationships: {to: ref('sales'), field: sale_id, error_if: ">50%"}}]
      - name: store
        data_tests:
          - accepted_values:
              {name: is_known, values: [São Paulo, Belém, Recife], severity: warn,
               reason: Stores open., store_failures: true}
""",
    "models/gold/per_day.sql": """
{{ config(materialized='incremental', incremental_strategy='delete+insert',
          partition_by='sale_date', grain='sale_date', release=true) }}
{% call affected_keys() %}
select {{ day_of('sold_at') }} from {{ touched(ref('sales')) }} as moved
{% endcall %}
select {{ day_of('sold_at') }} as sale_date, count(*) as sales, sum(total) as revenue
from {{ ref('sales') }} as sales
where {{ is_affected(day_of('sold_at')) }} and total >= {{ var('least') }}
group by 1
""",
    "models/gold/busy_days.py": """
def model(dbt, session):
    dbt.config(grain="sale_date", release=True)
    days = dbt.ref("per_day")
    return days[days["sales"] > 10][["sale_date", "sales"]]
""",
}

_FEEDS = ("sales", "log", "ahead", "cut_waiting", "cut_accepted")
_NO_HISTORY = "{history: {enabled: false, reason: Only its models are held.}}"
_HELD_MODELS = {
    "shrinks": """
{{ config(grain='sale_id', never_shrinks=true) }}
select sale_id from {{ source('sales') }} as sales
where _batch_day = (select max(_batch_day) from {{ source('sales') }} as every)
""",
    "orphans": "{{ config(materialized='incremental', unique_key='sale_id') }}" + _NEW_SALES,
    "keeps_past": """
{{ config(materialized='incremental', unique_key='sale_id', full_refresh=false) }}
select sale_id, total from {{ source('log') }} as entries
""",
}

# Each kind of hold comes twice: the release accepts one, and leaves the other waiting.
HOLDS = {
    "audit_project.yml": _PROJECT,
    **{
        f"models/bronze/{name}.yml": f"""
sources:
  - name: {name}
    config: {_NO_HISTORY if name in ("sales", "log") else "{}"}
    columns:{_COLUMNS}
"""
        for name in _FEEDS
    },
    **{
        f"models/silver/{name}_{fate}.sql": code
        for name, code in _HELD_MODELS.items()
        for fate in ("waiting", "accepted")
    },
    **{
        f"models/silver/orphans_{fate}.yml": f"""
models:
  - name: orphans_{fate}
    columns:
      - name: first_sale_id
        data_tests:
          - relationships:
              {{to: ref('orphans_{fate}'), field: sale_id, severity: warn, reason: Some are late.}}
"""
        for fate in ("waiting", "accepted")
    },
}


def declare(workspace, project):
    for path, text in project.items():
        workspace.write(path, text)


def ago(days):
    return TODAY - timedelta(days)


def sales(day, rows=60, orphans=False):
    """A day's lines. Each sale points at the day's first, or else at one that does not exist."""
    first = f"{day:%Y%m%d}-{'absent' if orphans else 0}"
    stores = ("São Paulo", "Belém", "Recife")
    return [
        f"{day:%Y%m%d}-{n},{first},{day} {4 + n % 18:02}:30:00,{stores[n % 3]},{20 + n % 30}.50"
        for n in range(rows)
    ]


def land(workspace, source, day, lines, encoding="utf-8"):
    header = "sale_id,first_sale_id,sold_at,store,total"
    file = workspace.land(f"{source}/{source}_{day}.csv")
    file.write_text("".join(f"{line}\n" for line in (header, *lines)), encoding=encoding)
    return file


def land_an_order(workspace):
    """One file for each source of the Delivery Audit."""
    files = {
        "orders": (
            "order_id,customer_id,status,purchased_at,updated_at",
            f"o1,c1,created,{TODAY} 00:00:00,{TODAY} 00:00:00",
        ),
        "order_items": ("order_id,order_item_id,price,freight", "o1,1,20.00,5.00"),
        "payments": ("order_id,payment_sequential,payment_value", "o1,1,25.00"),
        "customers": ("customer_id,customer_state", "c1,PE"),
    }
    for source, lines in files.items():
        workspace.land(f"{source}/{source}_{TODAY}.csv", *lines)
