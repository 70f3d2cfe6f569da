# What users' programs may rely on. A line is added on purpose, and never changed or removed once
# it has been released. surface.py reads the same lists off the product.

audit-assets:
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug
- --version

audit-assets demo:
- --clear
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets run:
- --select/-s VALUE...
- --full-refresh
- --from VALUE
- --to VALUE
- --as-of VALUE
- --fail-fast
- --store-failures
- --warn-error
- --start-anew
- --json
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets plan:
- --as-of VALUE
- --data-dir VALUE
- --debug
- --fail-fast
- --format text|markdown|json
- --from VALUE
- --full-refresh
- --json
- --project VALUE
- --select/-s VALUE...
- --start-anew
- --store-failures
- --target VALUE
- --to VALUE
- --warn-error

audit-assets dev:
- --port VALUE
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets status:
- --json
- --now VALUE
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets query:
- ARGUMENT (required)
- --format table|csv|json
- --allow-untrusted
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug
- --release VALUE

audit-assets report:
- --output/-o VALUE
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets batches:
- ARGUMENT
- --json
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets add-source:
- ARGUMENT
- --database VALUE
- --table VALUE
- --name VALUE
- --format VALUE
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets accept:
- ARGUMENT (required)
- --reason VALUE (required)
- --day VALUE
- --new-normal
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets retract:
- ARGUMENT... (required)
- --reason VALUE (required)
- --reload
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets diff:
- --data-dir VALUE
- --debug
- --format text|markdown
- --json
- --project VALUE
- --target VALUE
- ARGUMENT

audit-assets releases:
- --data-dir VALUE
- --debug
- --json
- --project VALUE
- --target VALUE

audit-assets rollback:
- --data-dir VALUE
- --debug
- --lift
- --project VALUE
- --reason VALUE
- --target VALUE
- ARGUMENT

audit-assets watchdog:
- --once
- --now VALUE
- --expect-daemon
- --forget-daemon
- --forget-assets
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets backtest:
- ARGUMENT (required)
- --json
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets drill:
- --select/-s VALUE...
- --fault resent|truncated|empty|missing|stale|scaled|nulled|renamed|doubled|thinned|ends_early|shifted|value_absent|value_renamed|partly_scaled|partly_nulled|shortened|stuck|swapped|fan_out|dropped_rows|no_run...
- --max-rows VALUE
- --json
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets init:
- ARGUMENT (required)
- --empty
- --dbt VALUE
- --dbt-executable VALUE
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets mcp:
- --max-rows VALUE
- --max-bytes VALUE
- --timeout VALUE
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets validate:
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets test:
- --select/-s VALUE...
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

audit-assets explain:
- ARGUMENT (required)
- --as-of VALUE
- --full-refresh
- --project VALUE
- --data-dir VALUE
- --target VALUE
- --debug

environment variables: [AUDIT_ASSETS_ALERT_URLS, AUDIT_ASSETS_DATA_DIR, AUDIT_ASSETS_GATE,
  AUDIT_ASSETS_HEARTBEAT_URL, AUDIT_ASSETS_JOURNAL_URL, AUDIT_ASSETS_MEMORY_LIMIT, AUDIT_ASSETS_PROJECT, AUDIT_ASSETS_TARGET,
  AUDIT_ASSETS_UI_URL]

exported names:
- audited_asset(function=None, *, unique_key=None, no_grain=None, allow_empty=None, freshness=None, columns=None, data_tests=None, history=None, event_time=None, timezone=None, data_dir=None, **asset_arguments)
- watch_assets(defs, *, deadline=None, timezone='UTC', run_deadline='30m', selection=None, data_dir=None)
- build_definitions(project_dir=None, data_dir=None, target=None, *, prefix=None)
- class AuditAssetsError(Exception)
- class AuditProjectComponent(Component, ABC, Model, BaseModel)
- class BlockedError(AuditAssetsError, Exception)
- class BrokeError(AuditAssetsError, Exception)
- class DeclarationError(UsageError, AuditAssetsError, Exception)
- class UntrustedError(BlockedError, AuditAssetsError, Exception)
- class UntrustedWarning(UserWarning, Warning, Exception)
- class UsageError(AuditAssetsError, Exception)
- read(table, *, allow_untrusted=False, project_dir=None, data_dir=None, target=None)
- status(*, project_dir=None, data_dir=None, target=None)

keys of the project file: [config-version, currency, custom_configs, dbt, holidays, kpis, language, lock_timeout,
  memory_limit, models, monitor_interval, name, remind_after, renamed_from, retention, retries, run_deadline, run_on_arrival,
  schedule, seeds, sources, target, targets, threads, timezone, vars, version]

keys of retention: [history, releases]

keys of a calendar: [cron, holidays, timezone]

keys of a duration: [count, period]

values of a duration's period: [day, hour, minute, second, week]

keys of a target: [lock_timeout, memory_limit, threads, type, url]

values of a target's type: [duckdb, postgres, trino]

keys of a KPI: [by, denominator, examples, format, label, max_pending, over, pending, table, value]

values of a KPI's format: [money, number, percent]

keys of a properties file: [models, seeds, sources, unit_tests, version]

keys of a unit test: [config, description, expect, given, model, name, overrides]

keys of a unit test's input: [fixture, format, input, rows]

keys of a unit test's overrides: [as_of, config, env_vars, macros, vars]

keys of a seed's config: [allow_empty, column_types, delimiter, description, format, grain, meta,
  no_grain, owners, persist_docs, quote_columns, release, restatement, tags, unique_key]

keys of a group of sources: [config, description, freshness, loaded_at_field, meta, name, tables,
  tags]

keys of a source: [columns, config, data_tests, description, freshness, loaded_at_field, meta,
  name, tags, tests]

keys of a source's column: [aliases, data_tests, data_type, description, format, meta, name,
  null_values, optional, tags, tests]

values of data_type:
- bigint
- bool
- boolean
- date
- double
- double precision
- float
- int
- integer
- string
- text
- timestamp
- timestamp with time zone
- timestamptz
- varchar

keys of a source's config: [allow_empty, deadline, description, event_time, expected, extract, format,
  freshness, from, grain, history, layouts, loaded_at_field, max_rejected, meta, no_grain, optional,
  owners, persist_docs, tags, upstream_assets]

keys of a from with database: [cursor, database, full_check_every, key, lookback, query, reconcile,
  table, timeout]

keys of a from with files: [files, known_hosts, private_key, settle, timeout]

keys of a from with python: [python, timeout]

keys of a from with table: [key, table]

keys of dbt: [executable, profiles_dir, project_dir, target, vars]

keys of a layout: [headings, when]

values of extract: [changes, snapshot]

keys of format: [date_order, decimal, delimiter, encoding, ends_before, epoch, header, max_cells, max_columns,
  max_workbook_bytes, members,
  max_json_depth, max_line_bytes, max_unpacked_bytes, null_values, quote, records, sheet, timezone,
  truncate_fractions]

values of date_order: [dmy, mdy, ymd]

keys of freshness: [error_after, event_error_after, event_warn_after, loaded_at_field, reason,
  warn_after]

keys of history: [day_column, enabled, group_by, reason, roles, skip, waiver]

keys of history's skip: [companions, deletions, future, hours, missing_day, mix, null_rate, old_rows, parents,
  repeats, scale, shape, swap, variety, volume]

values of a column's role: [amount, calendar, category, code, id, text]

keys of a waiver: [owner, reason, until]

keys of persist_docs: [columns, relation]

keys of a model: [columns, config, data_tests, description, freshness, loaded_at_field, meta,
  name, tags, tests]

keys of a model's column: [data_tests, data_type, description, meta, name, tags, tests]

keys of a model's config: [upstream_assets,
  allow_empty, deadline, description, event_time, freshness, full_refresh,
  grain, history, incremental_strategy, latest_by, loaded_at_field, materialized, meta, never_shrinks,
  no_grain, on_schema_change, owners, partition_by, persist_docs, release, restatement, tags,
  unique_key]

keys of restatement: [error_if, warn_if]

values of materialized: [incremental, table, view]

values of incremental_strategy: [append, delete+insert, merge]

values of on_schema_change: [append_new_columns, fail, ignore, sync_all_columns]

data tests: [accepted_range, accepted_values, expression, not_null, reconciles, relationships,
  unique]

keys of the test not_null: [advice, arguments, column_name, config, description, error_if, name, reason,
  severity, store_failures, waiver, warn_if, where]

keys of the test unique: [advice, arguments, column_name, columns, combination_of_columns, config, description,
  error_if, name, reason, severity, store_failures, waiver, warn_if, where]

keys of the test accepted_values: [advice, allow_null, arguments, column_name, config, description, error_if,
  name, quote, reason, severity, store_failures, values, waiver, warn_if, where]

keys of the test accepted_range: [advice, allow_null, arguments, column_name, config, description, error_if,
  inclusive, max_value, min_value, name, reason, severity, store_failures, waiver, warn_if, where]

keys of the test relationships: [advice, allow_null, arguments, column_name, config, description, error_if,
  field, name, reason, severity, store_failures, to, waiver, warn_if, where]

keys of the test expression: [advice, allow_null, arguments, column_name, config, description, error_if,
  expression, name, reason, severity, store_failures, waiver, warn_if, where]

keys of the test reconciles: [advice, arguments, by_key, column_name, config, description, error_if,
  measures, name, reason, severity, store_failures, to, waiver, warn_if, where]

values of severity: [error, warn]

keys of a measure: [here, there]

keys of a SQL check's config: [advice, description, error_if, reason, severity, store_failures, table,
  by_key, new_files_only, waiver, warn_if]

names in templates: [adapter, affected_keys, as_of, changes, config, env_var, exceptions, execute,
  flags, is_affected, is_incremental, log, model, ref, return, source, target, this, timedelta,
  timezone, touched, var]

attributes of dbt: [adapter, as_of, changes, config, env_var, exceptions, flags, is_incremental,
  log, model, ref, source, target, this, timezone, touched, var]

attributes of config: [get, persist_column_docs, persist_relation_docs, require, set]

attributes of flags: [DEBUG, FAIL_FAST, FROM, FULL_REFRESH, STORE_FAILURES, TO, WARN_ERROR, WHICH]

attributes of target: [name, schema, threads, type]

attributes of model: [columns, config, description, layer, meta, name, path, schema, tags, unique_id]

attributes of exceptions: [raise_compiler_error, warn]

attributes of adapter: [dispatch, type]

attributes of context: [adapter, as_of, columns, config, env_var, exceptions, flags, literal,
  log, model, quote, sql, target, this, timezone, var]

keys of run --json:
- exit_code
- format_version
- kpis
- notices
- run_id
- seconds
- status
- tables
- tables.*.checks
- tables.*.checks.*.advice
- tables.*.checks.*.check
- tables.*.checks.*.expected
- tables.*.checks.*.failures
- tables.*.checks.*.high
- tables.*.checks.*.low
- tables.*.checks.*.message
- tables.*.checks.*.observed
- tables.*.checks.*.rule
- tables.*.checks.*.sample
- tables.*.checks.*.stored_in
- tables.*.checks.*.subject
- tables.*.checks.*.verdict
- tables.*.message
- tables.*.notices
- tables.*.rows
- tables.*.rows_added
- tables.*.rows_removed
- tables.*.seconds
- tables.*.status
- kpis_before
- rollback

keys of plan --json:
- rollback
- exit_code
- format_version
- kpis
- kpis.*.after
- kpis.*.before
- kpis.*.error
- notices
- seconds
- status
- tables
- tables.*.checks
- tables.*.checks.*.advice
- tables.*.checks.*.check
- tables.*.checks.*.expected
- tables.*.checks.*.failures
- tables.*.checks.*.high
- tables.*.checks.*.low
- tables.*.checks.*.message
- tables.*.checks.*.observed
- tables.*.checks.*.rule
- tables.*.checks.*.sample
- tables.*.checks.*.stored_in
- tables.*.checks.*.subject
- tables.*.checks.*.verdict
- tables.*.columns
- tables.*.columns_added
- tables.*.columns_dropped
- tables.*.columns_retyped
- tables.*.examples
- tables.*.if_accepted
- tables.*.key
- tables.*.message
- tables.*.notices
- tables.*.rows
- tables.*.rows_added
- tables.*.rows_after
- tables.*.rows_before
- tables.*.rows_changed
- tables.*.rows_removed
- tables.*.status
- tables.*.why
- tables.*.why.code
- tables.*.why.files
- tables.*.why.upstream
- withdrawn

keys of status --json:
- alerts
- alerts.*.detail
- alerts.*.kind
- alerts.*.since
- alerts.*.title
- format_version
- heartbeats
- heartbeats.watchdog
- now
- project
- receivers
- running
- running.*.deadline
- running.*.run_id
- running.*.since
- tables
- tables.*.built_at
- tables.*.causes
- tables.*.data_at
- tables.*.due_at
- tables.*.reasons
- tables.*.rows
- tables.*.since
- tables.*.state
- tables.*.valid_until
- tables.*.warnings
- trusted
- undelivered
- undelivered.*.error
- undelivered.*.since
- undelivered.*.title
- rollback

keys of drill --json:
- counts
- counts.broke
- counts.caught
- counts.harmless
- counts.missed
- counts.not_applicable
- days
- faults
- faults.*.caught_in
- faults.*.column
- faults.*.detail
- faults.*.fault
- faults.*.remedy
- faults.*.remedy.advice
- faults.*.remedy.yaml
- faults.*.result
- faults.*.rules
- faults.*.table
- format_version
- project

keys of diff --json:
- format_version
- kpis
- kpis.*.after
- kpis.*.before
- kpis.*.error
- new
- old
- tables
- tables.*.causes
- tables.*.columns
- tables.*.columns_added
- tables.*.columns_dropped
- tables.*.columns_retyped
- tables.*.examples
- tables.*.examples.*.*.after
- tables.*.examples.*.*.before
- tables.*.examples.*.*.key
- tables.*.key
- tables.*.reasons
- tables.*.rows_added
- tables.*.rows_after
- tables.*.rows_before
- tables.*.rows_changed
- tables.*.rows_removed

keys of releases --json:
- '*.batches'
- '*.batches.*.file'
- '*.batches.*.id'
- '*.batches.*.rows'
- '*.batches.*.table'
- '*.current'
- '*.git_commit'
- '*.git_dirty'
- '*.new_code'
- '*.previous'
- '*.problem'
- '*.published_at'
- '*.release'
- '*.retracted'
- '*.rollback'
- '*.rollback.at'
- '*.rollback.by'
- '*.rollback.lifted_at'
- '*.rollback.lifted_by'
- '*.rollback.lifted_reason'
- '*.rollback.reason'
- '*.rollback.release'
- '*.rollback.replaced'
- '*.valid_until'

keys of rollback.json:
- at
- by
- lifted_at
- lifted_by
- lifted_reason
- reason
- release
- replaced

keys of manifest.json:
- format_version
- manifest_sha256
- project
- published_at
- release
- tables
- tables.*.checks
- tables.*.checks.*.check
- tables.*.checks.*.failures
- tables.*.checks.*.rule
- tables.*.checks.*.verdict
- tables.*.columns
- tables.*.data_at
- tables.*.epoch
- tables.*.files
- tables.*.name
- tables.*.rows
- tables.*.sha256
- tables.*.snapshot
- tables.*.split
- tables.*.valid_until
- tables.*.version
- valid_until
- batches
- batches.*.file
- batches.*.id
- batches.*.rows
- batches.*.table
- git_commit
- git_dirty
- lineage
- lineage.*.as_of
- lineage.*.code_version
- lineage.*.inputs
- lineage.*.is_behind
- lineage.*.last_batch
- lineage.*.loaded_at
- lineage.*.retracted
- previous
- tables.*.code_version
- tables.*.grain

values of a table's status: [blocked, broke, held, not_connected, published, unchanged]

values of a table's state: [blocked, never_built, not_connected, stale, trusted]

values of a check's verdict: [errored, exempt, failed, learning, passed, waived, warned]

values of an alert's kind: [blocked, broke, down, hung, ignored, missed, recovered, stale, warned]

columns of rows set aside: [_batch_id, _file, _line, column_name, value, problem, record]

exit codes:
- 0 published
- 1 blocked
- 1 untrusted
- 2 bad usage
- 3 broke

attributes of status(): [tables, to_json, trusted]

attributes of status().tables[name]: [built_at, causes, data_at, due_at, reasons, rows, since,
  state, valid_until, warnings]

attributes of UntrustedError: [table, trust]

attributes of UntrustedError.trust: [built_at, causes, data_at, due_at, reasons, rows, since,
  state, valid_until, warnings]

keys of backtest --json:
- counts
- counts.held
- counts.learning
- counts.passed
- counts.warned
- days
- days.*.accepted
- days.*.day
- days.*.files
- days.*.findings
- days.*.findings.*.expected
- days.*.findings.*.high
- days.*.findings.*.low
- days.*.findings.*.message
- days.*.findings.*.observed
- days.*.findings.*.result
- days.*.findings.*.rule
- days.*.result
- days.*.rows
- format_version
- source

keys of batches --json:
- '*.accepted'
- '*.accepted.*.at'
- '*.accepted.*.by'
- '*.accepted.*.reason'
- '*.accepted.*.rule'
- '*.conventions'
- '*.conventions.delimiter'
- '*.conventions.encoding'
- '*.conventions.total.decimal'
- '*.day'
- '*.extra_columns'
- '*.file'
- '*.id'
- '*.loaded_at'
- '*.repeat_of'
- '*.retracted'
- '*.retracted.at'
- '*.retracted.by'
- '*.retracted.reason'
- '*.rows'
- '*.rows_set_aside'
- '*.sha256'
- '*.skipped'
- '*.table'

Dagster assets:
- bronze/customers in bronze
- bronze/order_items in bronze
- bronze/orders in bronze
- bronze/payments in bronze
- gold/daily_kpis in gold
- gold/fact_orders in gold
- gold/order_findings in gold
- release/current in release
- silver/customers in silver
- silver/order_items in silver
- silver/orders in silver
- silver/payments in silver

Dagster checks:
- bronze/customers:contract
- bronze/customers:fresh
- bronze/customers:history
- bronze/customers:non_empty
- bronze/customers:unique
- bronze/order_items:contract
- bronze/order_items:fresh
- bronze/order_items:history
- bronze/order_items:items_are_not_split
- bronze/order_items:non_empty
- bronze/order_items:unique
- bronze/orders:contract
- bronze/orders:fresh
- bronze/orders:history
- bronze/orders:non_empty
- bronze/orders:order_lines_are_clear
- bronze/orders:order_lines_are_not_repeated
- bronze/orders:orders_are_not_split
- bronze/orders:shopify_names_are_not_reused
- bronze/orders:unique
- bronze/payments:contract
- bronze/payments:fresh
- bronze/payments:history
- bronze/payments:non_empty
- bronze/payments:payment_lines_are_clear
- bronze/payments:unique
- gold/daily_kpis:contract
- gold/daily_kpis:fresh
- gold/daily_kpis:non_empty
- gold/daily_kpis:restatement
- gold/daily_kpis:unique
- gold/daily_kpis:unit_tests
- gold/fact_orders:contract
- gold/fact_orders:fresh
- gold/fact_orders:history
- gold/fact_orders:non_empty
- gold/fact_orders:restatement
- gold/fact_orders:unique
- gold/fact_orders:unit_tests
- gold/order_findings:contract
- gold/order_findings:fresh
- gold/order_findings:non_empty
- gold/order_findings:restatement
- gold/order_findings:unique
- gold/order_findings:unit_tests
- release/current:fresh
- silver/customers:contract
- silver/customers:fresh
- silver/customers:non_empty
- silver/customers:unique
- silver/order_items:contract
- silver/order_items:fresh
- silver/order_items:history
- silver/order_items:non_empty
- silver/order_items:unique
- silver/orders:contract
- silver/orders:fresh
- silver/orders:history
- silver/orders:latest_files_are_used
- silver/orders:non_empty
- silver/orders:orders_keep_their_amount
- silver/orders:unique
- silver/payments:contract
- silver/payments:fresh
- silver/payments:history
- silver/payments:non_empty
- silver/payments:unique

Dagster jobs: [accept, audit_pipeline, rebuild_range, retract, rollback]

run config of the recovery jobs: [accept.day, accept.new_normal, accept.reason, accept.table, rebuild_range.from_day,
  rebuild_range.reason, rebuild_range.to_day, retract.batches, retract.reason, retract.reload, rollback.lift,
  rollback.reason, rollback.release]

Dagster schedules: [audit_pipeline_schedule]

Dagster sensors: [landed_files, missing_materializations, run_deadlines, run_retention]

Dagster resources and their run config:
- warehouse.as_of
- warehouse.connection_config
- warehouse.database
- warehouse.debug
- warehouse.fail_fast
- warehouse.from_day
- warehouse.full_refresh
- warehouse.start_anew
- warehouse.store_failures
- warehouse.to_day
- warehouse.warn_error

KPIs of the Delivery Audit:
- Cancellation rate
- Findings
- Loss
- On-time rate
- Orders
- Revenue

columns of bronze.customers:
- customer_id varchar
- customer_zip_code_prefix varchar
- customer_city varchar
- customer_state varchar
- _batch_id integer
- _batch_day date
- _file varchar
- _line bigint
- _loaded_at timestamp with time zone
- _extra varchar

columns of bronze.order_items:
- order_id varchar
- order_item_id varchar
- product_id varchar
- seller_id varchar
- price decimal(18,2)
- freight decimal(18,2)
- _batch_id integer
- _batch_day date
- _file varchar
- _line bigint
- _loaded_at timestamp with time zone
- _extra varchar

columns of bronze.orders:
- order_id varchar
- customer_id varchar
- status varchar
- purchased_at timestamp with time zone
- approved_at timestamp with time zone
- shipped_at timestamp with time zone
- delivered_at timestamp with time zone
- promised_at timestamp with time zone
- updated_at timestamp with time zone
- amount decimal(18,2)
- freight decimal(18,2)
- shopify_fulfillment varchar
- shopify_canceled_at timestamp with time zone
- shopify_refunded decimal(18,2)
- shopify_item varchar
- _batch_id integer
- _batch_day date
- _file varchar
- _line bigint
- _loaded_at timestamp with time zone
- _extra varchar

columns of bronze.payments:
- order_id varchar
- payment_sequential bigint
- payment_type varchar
- payment_installments bigint
- payment_value decimal(18,2)
- _batch_id integer
- _batch_day date
- _file varchar
- _line bigint
- _loaded_at timestamp with time zone
- _extra varchar

columns of silver.customers:
- customer_id varchar
- customer_zip_code_prefix varchar
- customer_city varchar
- customer_state varchar
- reported_on date

columns of silver.orders:
- order_id varchar
- customer_id varchar
- status varchar
- purchased_at timestamp with time zone
- approved_at timestamp with time zone
- shipped_at timestamp with time zone
- delivered_at timestamp with time zone
- promised_at timestamp with time zone
- updated_at timestamp with time zone
- amount decimal(18,2)
- freight decimal(18,2)
- event_at timestamp with time zone
- journey_step integer

columns of silver.order_items:
- order_id varchar
- order_item_id varchar
- product_id varchar
- seller_id varchar
- price decimal(18,2)
- freight decimal(18,2)

columns of silver.payments:
- order_id varchar
- payment_sequential bigint
- payment_type varchar
- payment_installments bigint
- payment_value decimal(18,2)
- reported_on date

columns of gold.fact_orders:
- order_id varchar
- customer_id varchar
- status varchar
- purchased_at timestamp with time zone
- approved_at timestamp with time zone
- shipped_at timestamp with time zone
- delivered_at timestamp with time zone
- promised_at timestamp with time zone
- updated_at timestamp with time zone
- amount decimal(18,2)
- freight decimal(18,2)
- customer_state varchar
- item_count bigint
- order_date date
- delivery_days bigint
- order_value decimal(18,2)
- paid_amount decimal(18,2)
- is_canceled boolean
- is_late boolean
- is_overdue boolean
- loss_amount decimal(18,2)
- flag_missing_delivery_date boolean
- flag_canceled_after_delivery boolean
- flag_timestamps_out_of_order boolean
- flag_no_payment boolean
- flag_no_items boolean
- flag_payment_mismatch boolean

columns of gold.daily_kpis:
- order_date date
- orders bigint
- delivered bigint
- canceled bigint
- late bigint
- flagged bigint
- revenue decimal(18,2)
- loss_amount decimal(18,2)
- cancellation_rate double
- on_time_rate double

columns of gold.order_findings:
- order_id varchar
- flag varchar
- order_date date
- status varchar
- order_value decimal(18,2)
- paid_amount decimal(18,2)

columns of audit.ledger:
- kind varchar
- table_name varchar
- entry varchar
- body varchar
