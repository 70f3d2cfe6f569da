{{ config(materialized='table') }}

{% for flag in ['missing_delivery_date', 'canceled_after_delivery', 'timestamps_out_of_order'] %}
select order_id, '{{ flag }}' as flag, order_date, status, order_value
from {{ ref('fact_orders') }}
where flag_{{ flag }}
{% if not loop.last %}union all{% endif %}
{% endfor %}
