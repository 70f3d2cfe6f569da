models:
  - name: order_items
    description: One row per item of an order. The latest batch that mentions an order has all its items.
    config:
      incremental_strategy: delete+insert
      unique_key: order_id
      grain: [order_id, order_item_id]
    columns:
      - name: order_id
        data_tests:
          - relationships:
              to: ref('orders')
              field: order_id
              config: {severity: warn, reason: "Items may come before their order, and count once it does."}
      - {name: price, data_tests: [not_null]}
