{# The macros that the mirror adds to the user's project. #}

{# Its file would be readable before the audit. The release gives Parquet after it. #}
{% materialization external, adapter='duckdb', supported_languages=['sql', 'python'] %}
  {{ return(materialization_table_duckdb()) }}
{% endmaterialization %}

{# The last hook. It stores what only dbt's own connection can read, each under its node's id. #}
{% macro audit_assets_finish(results) %}
  {% if execute %}
    {% for result in results if result.node.resource_type == 'test' and result.status in ('fail', 'warn') %}
      {% set test = result.node.compiled_code.strip().rstrip(';') %}
      {% do audit_assets_store(result.node.unique_id, 'select * from (\n' ~ test ~ '\n) limit 5') %}
    {% endfor %}
    {% if not results | selectattr('status', 'in', ['error', 'fail', 'skipped']) | list %}
      {% do audit_assets_refuse_unwritten_files(results) %}
      {% do audit_assets_store_views(results) %}
      {% do audit_assets_store_load_times() %}
    {% endif %}
  {% endif %}
{% endmacro %}

{# An external model's file is not written, so it is as some earlier run of dbt alone left it. #}
{% macro audit_assets_refuse_unwritten_files(results) %}
  {% set nodes = results | map(attribute='node') | selectattr('resource_type', 'in', ['model', 'snapshot']) | list %}
  {% for node in nodes if node.config.materialized == 'external' %}
    {% set usual = adapter.external_root() ~ '/' ~ node.alias ~ '.' ~ (node.config.get('format') or 'parquet') %}
    {% set file = modules.re.sub('^([.]/)+|/$', '', render(node.config.get('location') or usual)) %}
    {% set named = "['\"/]" ~ modules.re.escape(file) ~ "['\"/]" %}
    {% for reader in nodes if reader.unique_id != node.unique_id and modules.re.search(named, reader.compiled_code or '') %}
      {% do exceptions.raise_compiler_error(
        reader.name ~ ' reads ' ~ file ~ ', the file of the external model ' ~ node.name ~ ', which is '
        ~ 'not written behind the gate and would be out of date. Select from ref(' ~ tojson(node.name) ~ ') instead.'
      ) %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{% macro audit_assets_store_views(results) %}
  {% set views = run_query(
    "select lower(schema_name || '.' || view_name) from duckdb_views() where database_name = current_database()"
  ).columns[0].values() %}
  {% for node in results | map(attribute='node') if node.resource_type == 'model' %}
    {% if (node.schema ~ '.' ~ node.alias) | lower in views %}
      {% do audit_assets_store(node.unique_id, 'select * from ' ~ node.relation_name) %}
    {% endif %}
  {% endfor %}
{% endmacro %}

{% macro audit_assets_store_load_times() %}
  {% for node in graph.sources.values() if node.unique_id in fromjson(env_var('_AUDIT_ASSETS_DBT_SOURCES')) %}
    {% set relation = builtins.source(node.source_name, node.name) %}
    {% if node.loaded_at_query %}
      {% set select = render(modules.re.sub('\{\{\s*this\s*\}\}', relation | string, node.loaded_at_query)) %}
    {% else %}
      {% set where = ' where ' ~ node.freshness.filter if node.freshness.filter else '' %}
      {% set select = 'select max(' ~ node.loaded_at_field ~ ') from ' ~ relation ~ where %}
    {% endif %}
    {% do audit_assets_store(node.unique_id, select) %}
  {% endfor %}
{% endmacro %}

{# The schema is made first, so that a failure can be traced to the one node that has no rows. #}
{% macro audit_assets_store(id, select) %}
  {% set schema = 'audit_assets_out."' ~ id | replace('"', '""') ~ '"' %}
  {% do run_query('create schema ' ~ schema) %}
  {% do run_query('create table ' ~ schema ~ '.stored as ' ~ select) %}
{% endmacro %}
