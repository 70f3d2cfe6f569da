MODEL (
    name gold.order_findings,
    kind FULL,
    audits (
        unique_combination_of_columns(columns := (order_id, flag)),
        not_null(columns := (order_date)),
        findings_reconcile_with_orders
    )
);

select order_id, 'missing_delivery_date' as flag, order_date, status, order_value
from gold.fact_orders
where flag_missing_delivery_date
union all
select order_id, 'canceled_after_delivery' as flag, order_date, status, order_value
from gold.fact_orders
where flag_canceled_after_delivery
union all
select order_id, 'timestamps_out_of_order' as flag, order_date, status, order_value
from gold.fact_orders
where flag_timestamps_out_of_order
