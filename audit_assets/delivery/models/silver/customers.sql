select
    customer_id,
    customer_zip_code_prefix,
    customer_city,
    customer_state,
    _batch_day as reported_on
from {{ changes(source('customers')) }} as arrived
