{{ config(materialized='incremental', incremental_strategy='append') }}

{% set files = new_files('landing/orders/*.csv') %}

{% if is_incremental() and not files %}
select * from {{ this }} limit 0
{% else %}
select *, current_timestamp as _loaded_at
from read_csv(
    {{ files }}, header = true, auto_detect = false, filename = '_file',
    columns = {
        order_id: 'text', customer_id: 'text', status: 'text', purchased_at: 'timestamp',
        approved_at: 'timestamp', shipped_at: 'timestamp', delivered_at: 'timestamp',
        promised_at: 'timestamp', updated_at: 'timestamp',
        amount: 'decimal(18,2)', freight: 'decimal(18,2)'
    }
)
{% endif %}
