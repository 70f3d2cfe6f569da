{% set has_items = answer('each_line_is_an_item') %}

{% if has_items %}
    {% call affected_keys() %}
        select order_id from {{ touched(source('orders')) }} as arrived
    {% endcall %}
{% endif %}

with lines as (
    select *, {{ order_status('status') | indent(4) }} as stated_status
    {%- if has_items %}
    from {{ source('orders') }} as listed
    where not {{ is_further_item() }} and {{ is_affected('order_id') }}
    {%- else %}
    from {{ changes(source('orders')) }} as arrived
    where not {{ is_further_item() }}
    {%- endif %}
),

-- Shopify's status tells only of the payment. Its other columns are null in any other export.
states as (
    select
        *,
        case
            when stated_status = 'canceled' or shopify_canceled_at is not null then 'canceled'
            when shopify_fulfillment is null then stated_status
            when lower(shopify_fulfillment) = 'restocked' then 'canceled'
            when lower(shopify_fulfillment) = 'fulfilled' then 'shipped'
            when lower(shopify_fulfillment) in ('partial', 'partially_fulfilled', 'in_progress')
                then 'processing'
            else stated_status
        end as state,
        -- A refund has no time in the export, so it is dated by its file.
        greatest(
            {{ event_time() }},
            shopify_canceled_at,
            case
                when shopify_refunded > 0{{ ' or updated_at is null' if answer('latest_file_wins') }}
                    then cast(_batch_day as timestamptz)
            end
        ) as event_at
    from lines
),

-- A canceled order keeps its whole value, which is its loss.
refunds as (
    select *, case when state <> 'canceled' then shopify_refunded end as refund
    from states
),

events as (
    select
        order_id,
        customer_id,
        state as status,
        purchased_at,
        approved_at,
        shipped_at,
        delivered_at,
        promised_at,
        updated_at,
        cast(
            case when refund > 0 then amount - least(amount, refund) else amount end
            as decimal(18, 2)
        ) as amount,
        cast(
            case when refund > amount then freight - least(freight, refund - amount) else freight end
            as decimal(18, 2)
        ) as freight,
        event_at
        {%- if has_items %},
        _batch_day,
        _file,
        _batch_id
        {%- endif %}
    from refunds
)

{%- if has_items %},

{%- if answer('status_is_per_item') %}

-- An order is as far along as its slowest item. Lost items count only if all of them are lost.
placed as (
    select
        *,
        first_value(status) over (
            partition by {{ one_listing() }}
            order by status in ('canceled', 'unavailable'), {{ journey_step('status') | indent(12) }}
        ) as order_status
    from events
),

items as (
    select * exclude (status, order_status), order_status as status
    from placed
    where status not in ('canceled', 'unavailable') or order_status in ('canceled', 'unavailable')
),
{%- endif %}

listings as (
    select
        order_id,
        max(customer_id) as customer_id,
        max(status) as status,
        min(purchased_at) as purchased_at,
        max(approved_at) as approved_at,
        max(shipped_at) as shipped_at,
        max(delivered_at) as delivered_at,
        max(promised_at) as promised_at,
        max(updated_at) as updated_at,
        cast(sum(amount) as decimal(18, 2)) as amount,
        cast({{ 'sum' if answer('freight_is_per_item') else 'max' }}(freight) as decimal(18, 2)) as freight,
        max(event_at) as event_at,
        row_number() over (
            partition by order_id
            order by
                max(event_at) desc,
                {{ journey_step('max(status)') | indent(16) }} desc,
                max(_batch_day) desc,
                max(_file) desc,
                max(_batch_id) desc
        ) as place
    from {{ 'items' if answer('status_is_per_item') else 'events' }}
    group by {{ one_listing() }}
)

select * exclude (place), {{ journey_step('status') }} as journey_step
from listings
where place = 1

{%- else %}

select *, {{ journey_step('status') }} as journey_step
from events

{%- endif %}
