models:
  - name: order_findings
    description: One row per order and raised flag. Findings are about the business, and never block.
    config:
      incremental_strategy: delete+insert
      unique_key: order_id
      grain: [order_id, flag]
      allow_empty: A shop may have no findings.
    data_tests:
      - reconciles:
          name: reconciles_with_orders
          to: ref('fact_orders')
          by_key: order_id
          measures:
            findings:
              here: count(*)
              there: "count(*) filter (where flag_{{ audit_flags() | join(') + count(*) filter (where flag_') }})"
    columns:
      - {name: order_id, description: The order that was flagged.}
      - {name: flag, description: "The flag's column in fact_orders, less its flag_ prefix."}
      - {name: order_date, description: The day of purchase., data_tests: [not_null]}

unit_tests:
  - name: one_row_for_each_raised_flag
    model: order_findings
    given:
      - input: ref('fact_orders')
        rows:
          - {order_id: 1, flag_no_items: false}
          - {order_id: 2, flag_missing_delivery_date: true, flag_no_payment: true, flag_no_items: true}
          - {order_id: 3, flag_canceled_after_delivery: true, flag_timestamps_out_of_order: true}
          - {order_id: 4, flag_payment_mismatch: true}
    expect:
      rows:
        - {order_id: 2, flag: missing_delivery_date}
        - {order_id: 2, flag: no_payment}
        - {order_id: 2, flag: no_items}
        - {order_id: 3, flag: canceled_after_delivery}
        - {order_id: 3, flag: timestamps_out_of_order}
        - {order_id: 4, flag: payment_mismatch}
