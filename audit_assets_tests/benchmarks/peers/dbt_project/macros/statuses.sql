{% macro order_status(column) -%}
case
    when {{ column }} in ('{{ var("statuses") | join("', '") }}') then {{ column }}
    {%- for status, synonyms in var('statuses').items() %}
    when lower(trim({{ column }})) in ('{{ ([status] + synonyms) | join("', '") }}') then '{{ status }}'
    {%- endfor %}
end
{%- endmacro %}

{% macro journey_step(column) -%}
case {{ column }}
    {%- for status in var('statuses') %}
    when '{{ status }}' then {{ loop.index }}
    {%- endfor %}
end
{%- endmacro %}
