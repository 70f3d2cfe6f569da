disable_anonymized_analytics: true

gateways:
  local:
    connection:
      type: duckdb
      database: warehouse.duckdb

model_defaults:
  dialect: duckdb
  cron: "@daily"
  start: "{{ env_var('FIRST_DAY') }}"
