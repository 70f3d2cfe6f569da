{{ config(
    table='silver.orders',
    by_key='order_id',
    severity='warn',
    store_failures=true,
    reason="An order with items takes its value from them.",
    description="No order has lost its amount to a later line that has none.",
    advice="Unless they have items, these orders now add nothing to revenue. Export the amount "
        ~ "with every change of an order, and send these again.",
) }}

select lines._file, lines._line, lines.order_id, lines.amount
from {{ source('orders') }} as lines
where lines.amount > 0
    and lines.order_id in (select order_id from {{ this }} as kept where amount is null)
