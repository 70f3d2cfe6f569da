select
    order_id,
    payment_sequential,
    payment_type,
    payment_installments,
    payment_value,
    _batch_day as reported_on
from {{ changes(source('payments')) }} as arrived
