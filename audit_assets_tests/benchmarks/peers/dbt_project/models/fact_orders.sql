{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='order_id') }}

{# Not a var: a changed --vars would make dbt parse the whole project again each day. #}
{% set is_overdue %}
    coalesce(
        status not in ('delivered', 'canceled', 'unavailable') and promised_at < date '{{ env_var("AS_OF") }}',
        false
    )
{% endset %}

select
    * exclude (event_at, journey_step),
    cast(purchased_at as date) as order_date,
    date_diff('day', cast(purchased_at as date), cast(delivered_at as date)) as delivery_days,
    cast(amount + coalesce(freight, 0) as decimal(18, 2)) as order_value,
    status = 'canceled' as is_canceled,
    case when status = 'delivered' then cast(delivered_at as date) > cast(promised_at as date) end as is_late,
    {{ is_overdue }} as is_overdue,
    cast(
        case
            when status in ('canceled', 'unavailable') then coalesce(amount + coalesce(freight, 0), 0)
            else 0
        end as decimal(18, 2)
    ) as loss_amount,
    status = 'delivered' and delivered_at is null as flag_missing_delivery_date,
    status = 'canceled' and delivered_at is not null as flag_canceled_after_delivery,
    coalesce(
        approved_at < purchased_at
        or shipped_at < greatest(purchased_at, approved_at)
        or delivered_at < greatest(purchased_at, approved_at, shipped_at),
        false
    ) as flag_timestamps_out_of_order
from {{ ref('silver_orders') }}
{% if is_incremental() %}
where order_id in (
    select order_id from {{ ref('silver_orders') }}
    where _loaded_at > (select max(_loaded_at) from {{ this }})
    union all
    select order_id from {{ this }} where is_overdue <> {{ is_overdue }}
)
{% endif %}
