{% set has_items, is_per_item = answer('each_line_is_an_item'), answer('freight_is_per_item') %}

{% if has_items %}

{{ config(
    table='bronze.orders',
    description="The items of an order agree on its status, and its freight is known.",
    advice="If the lines are successive states of the order, they are not items: remove "
        ~ "each_line_is_an_item. If each item has a status of its own, " ~ where_to_set()
        ~ " `status_is_per_item: true`. If each has a share of the freight, set "
        ~ "`freight_is_per_item: true`, and if each repeats the order's, set it to false.",
) }}

with unclear as (
    select {{ one_listing() }}
    from {{ this }} as lines
    where not {{ is_further_item() }}
    group by {{ one_listing() }}
    having false
        {%- if not answer('status_is_per_item') %}
        or count(distinct {{ order_status('status') | indent(8) }}) > 1
        {%- endif %}
        {%- if not answer('status_is_per_item') and not source('orders').is_mirror %}
        or min(updated_at) <> max(updated_at)
        {%- endif %}
        {%- if is_per_item is none %}
        or count(nullif(freight, 0)) > 1
        {%- elif not is_per_item %}
        or min(nullif(freight, 0)) <> max(freight)
        {%- endif %}
)

select _file, _line, order_id, status, updated_at, amount, freight
from {{ this }} as lines
inner join unclear using ({{ one_listing() }})

{% else %}

{{ config(
    table='bronze.orders',
    new_files_only=true,
    description="Lines of one file with the same order, status and updated_at agree in money.",
    advice="Only one of them could count. If they are the order's items, to be added up, "
        ~ where_to_set() ~ " `each_line_is_an_item: true`. If the last line corrects the "
        ~ "others, set it to false.",
) }}

select _file, _line, order_id, amount, freight
from ({{ tied_order_lines(this) }}) as lines
where {{ 'alike < tied' if has_items is none else 'false' }}

{% endif %}
