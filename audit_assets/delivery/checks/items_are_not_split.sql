{{ config(
    table='bronze.order_items',
    new_files_only=true,
    severity='warn',
    store_failures=true,
    reason="A second export of one day may correct the first.",
    description="No item is missing from a later file of its day that arrives with it and lists its order.",
    advice="Only the later file's items were counted. If the files are parts of one export, send "
        ~ "all items of these orders again in one file.",
) }}

with lines as (
    {{ lines_of_shared_days(this) | indent(4) }}
),

compared as (
    select
        *,
        max(_file) over (partition by _batch_day, order_id) as last_of_order,
        max(_file) over (partition by _batch_day, order_id, order_item_id) as last_of_item
    from lines
)

select _file, _line, order_id, order_item_id, price
from compared
where {{ 'false' if source('order_items').is_mirror else 'last_of_item <> last_of_order' }}
