{# A var that is true, false, or none while the user has not said. #}
{% macro answer(name) %}
    {% set value = var(name, none) %}
    {% if value is not none and value is not boolean %}
        {{ exceptions.raise_compiler_error("vars." ~ name ~ " is true or false, not " ~ value ~ ".") }}
    {% endif %}
    {{ return(value) }}
{% endmacro %}

{% macro where_to_set() -%}
set this under vars in audit_project.yml:
{%- endmacro %}
