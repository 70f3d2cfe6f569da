{{ config(
    table='silver.orders',
    by_key='order_id',
    severity='warn',
    store_failures=true,
    reason="A file may bring an old state of an order late.",
    description="No order's latest file cancels it, or changes its amount, and is passed over.",
    advice="An earlier file has a later time or status for these orders, so it counts. If each file "
        ~ "shows its orders as they were on its day, " ~ where_to_set()
        ~ " `latest_file_wins: true`. If a file may be behind, set it to false.",
) }}

with lines as (
    select
        _file,
        order_id,
        amount - least(amount, coalesce(shopify_refunded, 0)) as net_amount,
        amount,
        {{ order_status('status') | indent(8) }} as status,
        rank() over (partition by order_id order by _batch_day desc) as place,
        min(_batch_day) over (partition by order_id) < _batch_day as is_update
    from {{ source('orders') }} as lines
    where {{ 'updated_at is null' if answer('latest_file_wins') is none else 'false' }}
        and not {{ is_further_item() }}
)

select max(lines._file) as _file, order_id, max(lines.status) as status, sum(lines.amount) as amount
from lines
inner join {{ this }} as kept using (order_id)
where place = 1 and is_update
group by order_id
having bool_and(lines.status = 'canceled' and kept.status <> 'canceled')
    or sum(net_amount) <> max(kept.amount)
        and bool_and(net_amount <> kept.amount and lines.amount <> kept.amount)
        {%- if answer('status_is_per_item') %}
        and sum(case when lines.status not in ('canceled', 'unavailable') then net_amount else 0 end)
            <> max(kept.amount)
        {%- endif %}
