AUDIT (name status_is_known);
select * from @this_model where @order_status(status) is null;

AUDIT (name silver_reconciles_with_bronze);
select arrived.order_id from bronze.orders as arrived
anti join @this_model as kept on kept.order_id = arrived.order_id
where arrived.file_date between @start_date and @end_date;

AUDIT (name fact_reconciles_with_silver);
select count(*), sum(order_value) from @this_model
except
select count(*), sum(amount + coalesce(freight, 0)) from silver.orders;

AUDIT (name findings_reconcile_with_orders);
select count(*) from @this_model
except
select
    count_if(flag_missing_delivery_date) + count_if(flag_canceled_after_delivery)
    + count_if(flag_timestamps_out_of_order)
from gold.fact_orders;

AUDIT (name kpis_reconcile_with_orders);
select sum(orders), sum(loss_amount), sum(revenue) from @this_model
except
select
    count(*), sum(loss_amount), sum(order_value) filter (where status not in ('canceled', 'unavailable'))
from gold.fact_orders;

/* The built-in unique_values numbers every row in a window, which costs more than grouping. */
AUDIT (name one_row_per_order);
select order_id from @this_model group by order_id having count(*) > 1;
