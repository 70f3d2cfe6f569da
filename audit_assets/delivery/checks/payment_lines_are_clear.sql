{{ config(
    table='bronze.payments',
    new_files_only=true,
    description="Lines of one file with the same order and payment_sequential agree in money.",
    advice="Only one of them could count. Give each payment of an order its own "
        ~ "payment_sequential. If the last line corrects the others, " ~ where_to_set()
        ~ " `last_payment_line_wins: true`.",
) }}

with unclear as (
    select _batch_id, order_id, payment_sequential
    from {{ this }} as lines
    where {{ 'false' if answer('last_payment_line_wins') else 'true' }}
    group by _batch_id, order_id, payment_sequential
    having min(payment_value) <> max(payment_value)
)

select _file, _line, order_id, payment_sequential, payment_value
from {{ this }} as lines
inner join unclear using (_batch_id, order_id, payment_sequential)
