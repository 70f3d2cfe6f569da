{{ config(
    table='bronze.orders',
    new_files_only=true,
    severity='warn',
    store_failures=true,
    reason="An export may repeat an order's line, or list its states one after the other.",
    description="No lines of one order in one file look like its items.",
    advice="Only one of them was counted. If they are items, to be added up, "
        ~ where_to_set() ~ " `each_line_is_an_item: true`. If one is right, set it to false.",
) }}

select _file, _line, order_id, amount, freight
from ({{ tied_order_lines(this) }}) as lines
{%- if answer('each_line_is_an_item') is none %}
where alike = tied and (has_other_amounts or tied > 1 and (amount > 0 or freight > 0))
{%- else %}
where false
{%- endif %}
