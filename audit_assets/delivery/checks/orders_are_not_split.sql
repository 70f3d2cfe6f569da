{{ config(
    table='bronze.orders',
    new_files_only=true,
    severity='warn',
    store_failures=true,
    reason="A second export of one day may correct the first.",
    description="No order has different money in two files of one day that arrive together.",
    advice="Only one file's lines were counted. If the files are parts of one export, send all "
        ~ "lines of these orders again in one file.",
) }}

with lines as (
    {{ lines_of_shared_days(this) | indent(4) }}
),

listings as (
    select _batch_day, _batch_id, _file, order_id, updated_at, sum(amount) as amount
    from lines
    group by _batch_day, _batch_id, _file, order_id, updated_at
),

compared as (
    select
        *,
        min(amount) over (partition by _batch_day, order_id, updated_at) as least_amount,
        max(amount) over (partition by _batch_day, order_id, updated_at) as greatest_amount
    from listings
)

select _file, order_id, amount from compared where least_amount <> greatest_amount
