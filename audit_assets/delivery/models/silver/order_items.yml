models:
  - name: order_items
    description: One row per item of an order. The latest batch that mentions an order has all its items.
    config:
      incremental_strategy: delete+insert
      unique_key: order_id
      grain: [order_id, order_item_id]
    data_tests:
      - reconciles:
          name: reconciles_with_bronze
          description: every order that arrived is here
          to: source('order_items')
          measures:
            rows_that_arrived:
              here: >-
                (select count(*) from {{ changes(source('order_items')) }} as arrived
                 where order_id in (select order_id from {{ this }} as kept))
              there: (select count(*) from {{ changes(source('order_items')) }} as arrived)
    columns:
      - name: order_id
        data_tests:
          - relationships:
              to: ref('orders')
              field: order_id
              config: {severity: warn, reason: "Items may come before their order, and count once it does."}
      - {name: price, data_tests: [not_null]}
