{{ config(
    materialized='incremental',
    incremental_strategy='append',
    post_hook="insert into main.build_log values ('orders')",
) }}

select * from {{ ref('stg_orders') }}
{% if is_incremental() %}
where order_id > (select max(order_id) from {{ this }})
{% endif %}
