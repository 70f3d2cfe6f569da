models:
  - name: payments
    description: One row per payment, as the latest batch that has it gives it.
    config:
      incremental_strategy: merge
      unique_key: [order_id, payment_sequential]
      latest_by: reported_on
    columns:
      - name: order_id
        data_tests:
          - relationships:
              to: ref('orders')
              field: order_id
              config: {severity: warn, reason: "A payment may come before its order, and counts once it does."}
      - {name: payment_value, data_tests: [not_null]}
      - {name: reported_on, description: The day of the batch that this row came from.}
