{# touched() has an order as it was and as it is, so a day that it left is rebuilt too. #}
{% call affected_keys() %}
    select order_date from {{ touched(ref('fact_orders')) }} as moved
{% endcall %}

with days as (
    select
        order_date,
        count(*) as orders,
        count(*) filter (where status = 'delivered') as delivered,
        count(*) filter (where is_canceled) as canceled,
        count(*) filter (where is_late) as late,
        count(is_late) as timed,
        count(*) filter (where flag_{{ audit_flags() | join(' or flag_') }}) as flagged,
        sum(order_value) filter (where status not in ('canceled', 'unavailable')) as revenue,
        sum(loss_amount) as loss_amount
    from {{ ref('fact_orders') }} as orders
    where {{ is_affected('order_date') }}
    group by order_date
)

select
    order_date,
    orders,
    delivered,
    canceled,
    late,
    flagged,
    cast(coalesce(revenue, 0) as decimal(18, 2)) as revenue,
    cast(loss_amount as decimal(18, 2)) as loss_amount,
    cast(canceled as double) / orders as cancellation_rate,
    cast(timed - late as double) / nullif(timed, 0) as on_time_rate
from days
