{# A status under its usual name; null if it is none of the declared spellings. #}
{% macro order_status(column) -%}
case
    when {{ column }} in ({{ var('statuses') | map('literal') | join(', ') }}) then {{ column }}
    {%- for status, synonyms in var('statuses').items() %}
    when lower(trim({{ column }})) in ({{ ([status] + synonyms) | map('lower') | map('literal') | join(', ') }})
        then {{ status | literal }}
    {%- endfor %}
end
{%- endmacro %}

{# How far along the journey a status is. #}
{% macro journey_step(column) -%}
case {{ column }}
    {%- for status in var('statuses') %}
    when {{ status | literal }} then {{ loop.index }}
    {%- endfor %}
end
{%- endmacro %}
