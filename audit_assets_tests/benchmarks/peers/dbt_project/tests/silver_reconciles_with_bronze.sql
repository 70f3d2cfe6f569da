select arrived.order_id from {{ ref('bronze_orders') }} as arrived
anti join {{ ref('silver_orders') }} as kept on kept.order_id = arrived.order_id
where arrived._loaded_at = (select max(_loaded_at) from {{ ref('bronze_orders') }})
