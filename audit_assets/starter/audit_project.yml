name: my_project
timezone: UTC # business days, schedules, and times without an offset; for example America/Sao_Paulo
schedule: "0 6 * * *"

sources:
  +freshness: {warn_after: 26h, error_after: 50h}

models:
  +freshness: {warn_after: 26h, error_after: 50h}
  +deadline: {cron: "0 9 * * *"}
  gold:
    +release: true
