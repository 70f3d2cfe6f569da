{% set late_by = config.require('late_by') %}
{% if late_by not in ('day', 'time') %}
    {{ exceptions.raise_compiler_error("late_by is day or time, not " ~ late_by) }}
{% endif %}

{% set is_overdue %}
    coalesce(
        status not in ('delivered', 'canceled', 'unavailable')
        and promised_at < cast(date '{{ as_of }}' as timestamptz),
        false
    )
{% endset %}

{% call affected_keys() %}
    select order_id from {{ touched(ref('orders')) }} as moved
    union all
    select order_id from {{ touched(ref('order_items')) }} as itemized
    union all
    select order_id from {{ touched(ref('payments')) }} as paid
    union all
    select order_id
    from {{ ref('orders') }} as orders
    where customer_id in (select customer_id from {{ touched(ref('customers')) }} as relocated)
    union all
    -- An order becomes overdue with no file saying so.
    select order_id from {{ this }} as stored where is_overdue <> {{ is_overdue }}
{% endcall %}

with orders as (
    select * from {{ ref('orders') }} as orders where {{ is_affected('order_id') }}
),

items as (
    select
        order_id,
        count(*) as item_count,
        sum(price + coalesce(freight, 0)) as items_value
    from {{ ref('order_items') }} as items
    where {{ is_affected('order_id') }}
    group by order_id
),

payments as (
    select order_id, sum(payment_value) as paid_amount
    from {{ ref('payments') }} as payments
    where {{ is_affected('order_id') }}
    group by order_id
),

connected as (
    select
        exists (select 1 from {{ ref('order_items') }} as items) as has_items,
        exists (select 1 from {{ ref('payments') }} as payments) as has_payments
),

joined as (
    select
        orders.*,
        customers.customer_state,
        cast(orders.purchased_at as date) as order_date,
        cast(orders.delivered_at as date) as delivery_date,
        case when connected.has_items then coalesce(items.item_count, 0) end as item_count,
        cast(
            coalesce(items.items_value, orders.amount + coalesce(orders.freight, 0)) as decimal(18, 2)
        ) as order_value,
        cast(payments.paid_amount as decimal(18, 2)) as paid_amount,
        connected.has_payments
    from orders
    cross join connected
    left join items on items.order_id = orders.order_id
    left join payments on payments.order_id = orders.order_id
    left join {{ ref('customers') }} as customers on customers.customer_id = orders.customer_id
)

select
    order_id,
    customer_id,
    status,
    purchased_at,
    approved_at,
    shipped_at,
    delivered_at,
    promised_at,
    updated_at,
    amount,
    freight,
    customer_state,
    item_count,
    order_date,
    date_diff('day', order_date, delivery_date) as delivery_days,
    order_value,
    paid_amount,
    status = 'canceled' as is_canceled,
    case
        when status = 'delivered'
        {%- if late_by == 'time' %}
            then delivered_at > promised_at
        {%- else %}
            then delivery_date > cast(promised_at as date)
        {%- endif %}
    end as is_late,
    {{ is_overdue }} as is_overdue,
    cast(
        case
            when status in ('canceled', 'unavailable') then coalesce(paid_amount, order_value, 0)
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
    ) as flag_timestamps_out_of_order,
    case when has_payments then paid_amount is null end as flag_no_payment,
    item_count = 0 as flag_no_items,
    coalesce(abs(paid_amount - order_value) > 0.01, false) as flag_payment_mismatch
from joined
