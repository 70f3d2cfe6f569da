select customer_id, shout(name) as name, state, loaded_at from {{ source('erp', 'customers') }}
