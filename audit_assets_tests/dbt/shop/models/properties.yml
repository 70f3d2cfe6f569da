models:
  - name: stg_customers
    columns:
      - name: name
        data_tests:
          - not_null: {config: {enabled: false}}
  - name: with_region
    columns:
      - {name: region, data_tests: [not_null]}
  - name: orders
    description: One row for each order.
    columns:
      - {name: order_id, description: The order's number., data_tests: [unique, not_null]}
      - name: status
        data_tests:
          - accepted_values: {name: status_is_usual, arguments: {values: [paid]}, config: {severity: warn}}
      - name: amount
        data_tests:
          - shop_rules.not_negative: {name: amount_is_not_negative}
  - name: sales
    columns:
      - {name: region, data_tests: [unique, not_null]}

unit_tests:
  - name: names_are_shouted
    model: stg_customers
    given:
      - input: source('erp', 'customers')
        rows: [{customer_id: 1, name: Ana}]
    expect:
      rows: [{customer_id: 1, name: ANA}]
