{% test holds(model, expression) %}
select * from {{ model }} where ({{ expression }}) is not true
{% endtest %}

{% test unique_together(model, columns) %}
select {{ columns | join(', ') }} from {{ model }} group by all having count(*) > 1
{% endtest %}

{% test reconciles(model, here, to, there) %}
select {{ here }} from {{ model }} except select {{ there }} from {{ to }}
{% endtest %}
