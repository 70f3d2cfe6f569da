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
          measures:
            findings:
              here: count(*)
              there: "count(*) filter (where flag_{{ audit_flags() | join(') + count(*) filter (where flag_') }})"
    columns:
      - {name: order_id, description: The order that was flagged.}
      - {name: flag, description: "The flag's column in fact_orders, less its flag_ prefix."}
      - {name: order_date, description: The day of purchase., data_tests: [not_null]}
