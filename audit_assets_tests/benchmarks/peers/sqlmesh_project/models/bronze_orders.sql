MODEL (
    name bronze.orders,
    kind INCREMENTAL_BY_TIME_RANGE (time_column file_date),
    audits (
        not_null(columns := (order_id, purchased_at)),
        status_is_known,
        accepted_range(column := amount, min_v := 0),
        accepted_range(column := freight, min_v := 0)
    )
);

select
    order_id::text,
    customer_id::text,
    status::text,
    purchased_at::timestamp,
    approved_at::timestamp,
    shipped_at::timestamp,
    delivered_at::timestamp,
    promised_at::timestamp,
    updated_at::timestamp,
    amount::decimal(18, 2),
    freight::decimal(18, 2),
    filename[-14:-5]::date as file_date
from read_csv(
    @interval_files(), header = true, auto_detect = false, filename = true,
    columns = {
        order_id: 'text', customer_id: 'text', status: 'text', purchased_at: 'timestamp',
        approved_at: 'timestamp', shipped_at: 'timestamp', delivered_at: 'timestamp',
        promised_at: 'timestamp', updated_at: 'timestamp',
        amount: 'decimal(18,2)', freight: 'decimal(18,2)'
    }
)
