MODEL (
    name gold.fact_orders,
    kind INCREMENTAL_BY_UNIQUE_KEY (unique_key order_id),
    audits (
        one_row_per_order,
        not_null(columns := (order_id, status, loss_amount)),
        accepted_range(column := order_value, min_v := 0),
        accepted_range(column := loss_amount, min_v := 0),
        fact_reconciles_with_silver
    )
);

@DEF(is_open, status not in ('delivered', 'canceled', 'unavailable'));

select
    * exclude (file_date, event_at, journey_step),
    cast(purchased_at as date) as order_date,
    date_diff('day', cast(purchased_at as date), cast(delivered_at as date)) as delivery_days,
    cast(amount + coalesce(freight, 0) as decimal(18, 2)) as order_value,
    status = 'canceled' as is_canceled,
    case when status = 'delivered' then cast(delivered_at as date) > cast(promised_at as date) end as is_late,
    coalesce(@is_open and cast(promised_at as date) <= @end_date, false) as is_overdue,
    cast(
        case
            when status in ('canceled', 'unavailable') then coalesce(amount + coalesce(freight, 0), 0)
            else 0
        end as decimal(18, 2)
    ) as loss_amount,
    status = 'delivered' and delivered_at is null as flag_missing_delivery_date,
    status = 'canceled' and delivered_at is not null as flag_canceled_after_delivery,
    coalesce(
        approved_at < purchased_at
        or shipped_at < greatest(purchased_at, approved_at)
        or delivered_at < greatest(purchased_at, approved_at, shipped_at),
        false
    ) as flag_timestamps_out_of_order
from silver.orders
where file_date between @start_date and @end_date
    or (@is_open and cast(promised_at as date) between @start_date and @end_date)
