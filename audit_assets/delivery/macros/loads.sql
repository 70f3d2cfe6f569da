{# The rows that a source's latest run loaded. Checking these spares a daily run all of Bronze. #}
{% macro last_load(bronze) -%}
    (select * from {{ bronze }} as loaded
     where _loaded_at = (select max(_loaded_at) from {{ bronze }} as loads))
{%- endmacro %}
