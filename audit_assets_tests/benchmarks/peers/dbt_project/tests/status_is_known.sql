select * from {{ ref('bronze_orders') }} where {{ order_status('status') }} is null
