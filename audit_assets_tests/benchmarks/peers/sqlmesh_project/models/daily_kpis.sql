MODEL (
    name gold.daily_kpis,
    kind FULL,
    audits (
        unique_values(columns := (order_date)),
        not_null(columns := (order_date, cancellation_rate)),
        accepted_range(column := cancellation_rate, min_v := 0, max_v := 1),
        accepted_range(column := on_time_rate, min_v := 0, max_v := 1),
        forall(criteria := (late <= delivered, delivered + canceled <= orders, flagged <= orders)),
        kpis_reconcile_with_orders
    )
);

select
    order_date,
    count(*) as orders,
    count(*) filter (where status = 'delivered') as delivered,
    count(*) filter (where is_canceled) as canceled,
    count(*) filter (where is_late) as late,
    count(*) filter (
        where flag_missing_delivery_date or flag_canceled_after_delivery or flag_timestamps_out_of_order
    ) as flagged,
    cast(
        coalesce(sum(order_value) filter (where status not in ('canceled', 'unavailable')), 0)
        as decimal(18, 2)
    ) as revenue,
    cast(sum(loss_amount) as decimal(18, 2)) as loss_amount,
    cast(count(*) filter (where is_canceled) as double) / count(*) as cancellation_rate,
    cast(count(*) filter (where not is_late) as double) / nullif(count(is_late), 0) as on_time_rate
from gold.fact_orders
group by order_date
