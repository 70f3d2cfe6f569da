{{ config(
    table='bronze.orders',
    by_key='order_id',
    description="A Shopify order has one time of purchase in every export.",
    advice="Each store numbers its orders from #1001, so these are probably orders of two stores, "
        ~ "of which one would be lost. Give each store a data folder of its own.",
) }}

with lines as (
    select _file, _line, order_id, purchased_at
    from {{ this }} as lines
    where not {{ is_further_item() }} and coalesce(shopify_fulfillment, shopify_item) is not null
)

select * from lines
where order_id in (
    select order_id from lines group by order_id having min(purchased_at) <> max(purchased_at)
)
