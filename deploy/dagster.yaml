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

# Ends runs that hang or whose process is gone. The pipeline's job carries its own limit, from
# run_deadline; this one is for runs launched without that job.
run_monitoring:
  enabled: true
  poll_interval_seconds: 10
  start_timeout_seconds: 180
  cancel_timeout_seconds: 60
  max_runtime_seconds: 1815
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
