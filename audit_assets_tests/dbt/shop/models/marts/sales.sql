{{ config(meta={'audit_assets': {'never_shrinks': true, 'owners': ['finance']}}) }}

{% set statuses = run_query('select distinct status from ' ~ ref('orders') ~ ' order by 1') %}

select
    region,
    cast(sum(amount) * (1 + {{ var('tax') }}) as decimal(12, 2)) as gross
    {% for status in (statuses.columns[0].values() if execute else []) %}
    , count(*) filter (where status = '{{ status }}') as {{ status }}
    {% endfor %}
from {{ ref('orders') }} join {{ ref('with_region') }} using (customer_id)
group by region
