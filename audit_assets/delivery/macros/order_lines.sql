{# Shopify writes an order on the line of its first item, and then a line for each further item. #}
{% macro is_further_item() -%}
(status is null and amount is null and freight is null and shopify_item is not null)
{%- endmacro %}

{# When a line of bronze.orders was true. #}
{% macro event_time() -%}
coalesce(updated_at, greatest(purchased_at, approved_at, shipped_at, delivered_at))
{%- endmacro %}

{# What the lines share that together list an order's items. A mirror has no outdated lines. #}
{% macro one_listing() -%}
order_id{% if not source('orders').is_mirror %}, _batch_day, _file, _batch_id{% endif %}
{%- endmacro %}

{# The lines of the days that have several files among these rows. #}
{% macro lines_of_shared_days(rows) -%}
select * from {{ rows }} as lines
where _batch_day in (
    select _batch_day from {{ rows }} as days group by _batch_day having min(_batch_id) <> max(_batch_id)
)
{%- endmacro %}

{# The lines of an order that has several for one moment in one file. Only updated_at tells moments
   apart, as items may be shipped on different days. #}
{% macro tied_order_lines(rows) -%}
with repeated as (
    select distinct _batch_id, order_id
    from {{ rows }} as lines
    where not {{ is_further_item() }}
    {%- if target.type == 'duckdb' %}
        -- Most files have no two lines with one hash, and sorting shows that in little memory.
        and _batch_id in (
            select distinct _batch_id
            from (
                select _batch_id, hash(order_id, updated_at) as mark
                from {{ rows }} as lines
                where not {{ is_further_item() }}
            ) as hashed
            qualify mark = lag(mark) over (partition by _batch_id order by mark)
        )
    {%- endif %}
    group by _batch_id, order_id, updated_at
    having count(*) > 1
),

events as (
    select
        _batch_id,
        _file,
        _line,
        order_id,
        amount,
        freight,
        {{ order_status('status') | indent(8) }} as status,
        updated_at
    from {{ rows }} as lines
    -- With `exists`, DuckDB would hold all lines in memory, and not the few repeated orders.
    inner join repeated using (_batch_id, order_id)
    where not {{ is_further_item() }}
)

select
    _file,
    _line,
    order_id,
    amount,
    freight,
    count(*) over (partition by _batch_id, order_id, updated_at, status) as tied,
    count(*) over (partition by _batch_id, order_id, updated_at, status, amount, freight) as alike,
    min(amount) over (partition by _batch_id, order_id, updated_at)
        <> max(amount) over (partition by _batch_id, order_id, updated_at) as has_other_amounts
from events
{%- endmacro %}
