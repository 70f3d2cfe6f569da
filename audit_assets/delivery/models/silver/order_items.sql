{% call affected_keys() %}
    select order_id from {{ touched(source('order_items')) }} as arrived
{% endcall %}

with mentions as (
    select
        order_id,
        order_item_id,
        product_id,
        seller_id,
        price,
        freight,
        {%- if source('order_items').is_mirror %}
        -- Every row is current, whichever pull brought it.
        1 as batches_ago
        {%- else %}
        rank() over (
            partition by order_id order by _batch_day desc, _file desc, _batch_id desc
        ) as batches_ago
        {%- endif %}
    from {{ source('order_items') }} as items
    where {{ is_affected('order_id') }}
)

select order_id, order_item_id, product_id, seller_id, price, freight
from mentions
where batches_ago = 1
