with events as (
    select
        order_id,
        customer_id,
        {{ order_status('status') | indent(8) }} as status,
        purchased_at,
        approved_at,
        shipped_at,
        delivered_at,
        promised_at,
        updated_at,
        amount,
        freight,
        coalesce(updated_at, greatest(purchased_at, approved_at, shipped_at, delivered_at)) as event_at
    from {{ changes(source('orders')) }} as arrived
)

select *, {{ journey_step('status') }} as journey_step
from events
