select order_id, customer_id, ordered_on, status, {{ shop_rules.from_cents('cents') }} as amount
from {{ source('bronze', 'orders') }}
