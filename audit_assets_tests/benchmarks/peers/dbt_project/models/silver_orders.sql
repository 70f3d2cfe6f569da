{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='order_id') }}

with events as (
    select
        * exclude (_file) replace ({{ order_status('status') }} as status),
        coalesce(updated_at, greatest(purchased_at, approved_at, shipped_at, delivered_at)) as event_at
    from {{ ref('bronze_orders') }}
    {% if is_incremental() %}
    where _loaded_at > (select max(_loaded_at) from {{ this }})
    {% endif %}
),

latest as (
    select *, {{ journey_step('status') }} as journey_step
    from events
    qualify row_number() over (partition by order_id order by event_at desc, journey_step desc) = 1
)

select latest.*
from latest
{% if is_incremental() %}
left join {{ this }} as stored using (order_id)
where stored.order_id is null
    or (latest.event_at, latest.journey_step) >= (stored.event_at, stored.journey_step)
{% endif %}
