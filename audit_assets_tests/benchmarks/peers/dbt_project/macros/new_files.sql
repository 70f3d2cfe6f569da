{% macro new_files(pattern) %}
    {% if not execute %}{{ return([]) }}{% endif %}
    {% set query %}
        select file from glob('{{ pattern }}')
        {% if is_incremental() %}except select distinct _file from {{ this }}{% endif %}
        order by file
    {% endset %}
    {{ return(run_query(query).columns[0].values() | list) }}
{% endmacro %}
