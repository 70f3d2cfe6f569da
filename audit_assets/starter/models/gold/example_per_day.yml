models:
  - name: example_per_day
    description: One row per day on which something happened.
    config: {unique_key: event_date}
