{{ config(materialized='ephemeral') }}

select customer_id, name, region
from {{ ref('stg_customers') }} join {{ ref('regions') }} using (state)
