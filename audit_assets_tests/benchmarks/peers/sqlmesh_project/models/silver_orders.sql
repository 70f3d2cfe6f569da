MODEL (
    name silver.orders,
    kind INCREMENTAL_BY_UNIQUE_KEY (unique_key order_id),
    columns (
        order_id text, customer_id text, status text, purchased_at timestamp,
        approved_at timestamp, shipped_at timestamp, delivered_at timestamp,
        promised_at timestamp, updated_at timestamp, amount decimal(18, 2), freight decimal(18, 2),
        file_date date, event_at timestamp, journey_step int
    ),
    audits (
        one_row_per_order,
        not_null(columns := (order_id, status, purchased_at)),
        silver_reconciles_with_bronze
    )
);

with events as (
    select
        * replace (@order_status(status) as status),
        coalesce(updated_at, greatest(purchased_at, approved_at, shipped_at, delivered_at)) as event_at
    from bronze.orders
    where file_date between @start_date and @end_date
),

stepped as (
    select *, @journey_step(status) as journey_step from events
),

latest as (
    select *
    from stepped
    qualify row_number() over (partition by order_id order by event_at desc, journey_step desc) = 1
)

select latest.*
from latest
left join silver.orders as stored on stored.order_id = latest.order_id
where stored.order_id is null
    or (latest.event_at, latest.journey_step) >= (stored.event_at, stored.journey_step)
