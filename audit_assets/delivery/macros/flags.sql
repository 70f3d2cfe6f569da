{# The findings that fact_orders raises, each in a column named flag_<name>. #}
{% macro audit_flags() %}
    {{ return([
        'missing_delivery_date',
        'canceled_after_delivery',
        'timestamps_out_of_order',
        'no_payment',
        'no_items',
        'payment_mismatch',
    ]) }}
{% endmacro %}
