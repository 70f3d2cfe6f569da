# Dagster's settings for a deployment. Copy it into DAGSTER_HOME.
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL

telemetry:
  enabled: false
nux:
  enabled: false

# The warehouse has one writer, so a second run would only wait.
concurrency:
  runs:
    max_concurrent_runs: 1

# Ends a run that passes the limit in its own tags, which ours take from run_deadline. A limit
# here would end everyone's runs. So none is set, and the two that Dagster cannot turn off are ten
# years: the sensor run_deadlines applies shorter ones to our runs.
run_monitoring:
  enabled: true
  poll_interval_seconds: 10
  start_timeout_seconds: 315360000
  cancel_timeout_seconds: 315360000
  free_slots_after_run_end_seconds: 30

# A slow look by one sensor must not delay the other.
sensors:
  use_threads: true
  num_workers: 4

freshness:
  enabled: true

retention:
  schedule:
    purge_after_days: 90
  sensor:
    purge_after_days:
      skipped: 1
      failure: 7
      success: 90
