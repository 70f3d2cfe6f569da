{% macro from_cents(column) %}cast({{ column }} / 100 as decimal(12, 2)){% endmacro %}

{% test not_negative(model, column_name) %}
select * from {{ model }} where {{ column_name }} < 0
{% endtest %}
