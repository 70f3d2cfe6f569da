sources:
  - name: example # reads data/landing/example/
    description: One row per event. Replace this source with your own.
    config:
      optional: true # so that the project runs before it has a file
    columns:
      - {name: event_id, data_type: text, data_tests: [not_null]}
      - {name: happened_at, data_type: timestamp, data_tests: [not_null]}
