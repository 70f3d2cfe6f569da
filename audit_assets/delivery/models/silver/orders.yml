models:
  - name: orders
    description: One row per order, in its last known state, whatever order the files came in.
    config:
      incremental_strategy: merge
      unique_key: order_id
      latest_by: [event_at, journey_step]
      never_shrinks: true
    data_tests:
      - reconciles:
          name: reconciles_with_bronze
          description: every order that arrived is here
          to: source('orders')
          by_key: order_id
          measures:
            rows_that_arrived:
              # With `in`, PostgreSQL would look up every order of the table in Bronze's index.
              here: >-
                (select (select count(*) from {{ changes(source('orders')) }} as arrived) - count(*)
                 from {{ changes(source('orders')) }} as arrived
                 left join {{ this }} as kept on kept.order_id = arrived.order_id
                 where kept.order_id is null)
              there: (select count(*) from {{ changes(source('orders')) }} as arrived)
    columns:
      - {name: order_id, description: The shop's own id of the order.}
      - name: status
        description: The status under its usual name.
        data_tests:
          - not_null
      - {name: purchased_at, data_tests: [not_null]}
      - {name: event_at, description: "updated_at, or else the latest of the journey's timestamps."}
      - {name: journey_step, description: The status's place in the journey. It settles events at the same time.}
