select 1 from {{ ref('orders') }} having count(*) > (select sum(paid) * 2 from {{ ref('sales') }})
