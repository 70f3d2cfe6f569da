models:
  - name: fact_orders
    description: One row per order, with its value, its outcome and the audit's flags.
    config:
      incremental_strategy: merge
      unique_key: order_id
      partition_by: order_date
    data_tests:
      - reconciles:
          name: reconciles_with_silver
          to: ref('orders')
          by_key: order_id
          measures:
            orders: count(*)
            order_value:
              here: coalesce(sum(order_value), 0)
              there: >-
                (select coalesce(sum(price + coalesce(items.freight, 0)), 0)
                 from {{ ref('order_items') }} as items
                 where order_id in (select order_id from {{ ref('orders') }} as orders))
                + (select coalesce(sum(amount + coalesce(orders.freight, 0)), 0)
                   from {{ ref('orders') }} as orders
                   where not exists (
                     select 1 from {{ ref('order_items') }} as items where items.order_id = orders.order_id
                   ))
            paid_amount:
              here: coalesce(sum(paid_amount), 0)
              there: >-
                (select coalesce(sum(payment_value), 0)
                 from {{ ref('payments') }} as payments
                 where order_id in (select order_id from {{ ref('orders') }} as orders))
    columns:
      - {name: order_id, description: The shop's own id of the order.}
      - name: customer_id
        data_tests:
          - relationships:
              to: ref('customers')
              field: customer_id
              config: {severity: warn, reason: An order of an unknown customer still counts; it only lacks a state.}
      - name: status
        description: The last known status.
        data_tests: [not_null]
      - {name: customer_state, description: The customer's state; null if the customer is unknown.}
      - {name: item_count, description: How many items it has; null while order_items is not connected.}
      - {name: order_date, description: The day of purchase in the project's time zone.}
      - {name: delivery_days, description: Calendar days from purchase to delivery.}
      - name: order_value
        description: Its items' price and freight; without items, amount plus any freight.
        data_tests:
          - accepted_range: {min_value: 0, allow_null: true}
      - {name: paid_amount, description: The sum of its payments; null if it has none.}
      - {name: is_canceled, description: The status is canceled.}
      - {name: is_late, description: Delivered later than promised; null unless delivered with both dates.}
      - {name: is_overdue, description: "Not delivered, canceled or unavailable, and promised before the run's as_of day."}
      - name: loss_amount
        description: "If canceled or unavailable: what was paid, or else the order's value. Otherwise 0."
        data_tests:
          - accepted_range: {min_value: 0}
      - {name: flag_missing_delivery_date, description: "Delivered, with no delivery time."}
      - {name: flag_canceled_after_delivery, description: "Canceled, with a delivery time."}
      - {name: flag_timestamps_out_of_order, description: "Purchase, approval, shipping and delivery are not in that order."}
      - {name: flag_no_payment, description: No payment was found; null while payments is not connected.}
      - {name: flag_no_items, description: No item was found; null while order_items is not connected.}
      - {name: flag_payment_mismatch, description: What was paid and the order's value differ by more than 0.01.}
