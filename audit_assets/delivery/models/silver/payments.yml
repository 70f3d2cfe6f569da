models:
  - name: payments
    description: One row per payment, as the latest batch that has it gives it.
    config:
      incremental_strategy: merge
      unique_key: [order_id, payment_sequential]
      latest_by: reported_on
    data_tests:
      - reconciles:
          name: reconciles_with_bronze
          description: every payment that arrived is here
          to: source('payments')
          measures:
            rows_that_arrived:
              here: >-
                (select count(*) from {{ changes(source('payments')) }} as arrived
                 where exists (
                   select 1 from {{ this }} as kept
                   where kept.order_id = arrived.order_id and kept.payment_sequential = arrived.payment_sequential
                 ))
              there: (select count(*) from {{ changes(source('payments')) }} as arrived)
    columns:
      - name: order_id
        data_tests:
          - relationships:
              to: ref('orders')
              field: order_id
              config: {severity: warn, reason: "A payment may come before its order, and counts once it does."}
      - {name: payment_value, data_tests: [not_null]}
      - {name: reported_on, description: The day of the batch that this row came from.}
