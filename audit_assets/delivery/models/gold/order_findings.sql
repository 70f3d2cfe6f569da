{% call affected_keys() %}
    select order_id from {{ touched(ref('fact_orders')) }} as moved
{% endcall %}

with flagged as (
    select *
    from {{ ref('fact_orders') }} as orders
    where (flag_{{ audit_flags() | join(' or flag_') }}) and {{ is_affected('order_id') }}
)
{% for flag in audit_flags() %}
select order_id, {{ flag | literal }} as flag, order_date, status, order_value, paid_amount
from flagged
where flag_{{ flag }}
{% if not loop.last %}union all{% endif %}
{%- endfor %}
