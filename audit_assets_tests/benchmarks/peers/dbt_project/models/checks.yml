models:
  - name: bronze_orders
    data_tests:
      - holds: {name: amount_in_range, arguments: {expression: amount is null or amount >= 0}}
      - holds: {name: freight_in_range, arguments: {expression: freight is null or freight >= 0}}
    columns:
      - {name: order_id, data_tests: [not_null]}
      - {name: purchased_at, data_tests: [not_null]}

  - name: silver_orders
    columns:
      - {name: order_id, data_tests: [unique, not_null]}
      - {name: status, data_tests: [not_null]}
      - {name: purchased_at, data_tests: [not_null]}

  - name: fact_orders
    data_tests:
      - holds:
          name: order_value_in_range
          arguments: {expression: order_value is null or order_value >= 0}
      - holds: {name: loss_amount_in_range, arguments: {expression: loss_amount >= 0}}
      - reconciles:
          name: fact_reconciles_with_silver
          arguments:
            here: count(*), sum(order_value)
            to: ref('silver_orders')
            there: count(*), sum(amount + coalesce(freight, 0))
    columns:
      - {name: order_id, data_tests: [unique, not_null]}
      - {name: status, data_tests: [not_null]}

  - name: order_findings
    data_tests:
      - unique_together: {name: one_row_per_order_and_flag, arguments: {columns: [order_id, flag]}}
      - reconciles:
          name: findings_reconcile_with_orders
          arguments:
            here: count(*)
            to: ref('fact_orders')
            there: >-
              count_if(flag_missing_delivery_date) + count_if(flag_canceled_after_delivery)
              + count_if(flag_timestamps_out_of_order)
    columns:
      - {name: order_date, data_tests: [not_null]}

  - name: daily_kpis
    data_tests:
      - holds:
          name: counts_add_up
          arguments:
            expression: late <= delivered and delivered + canceled <= orders and flagged <= orders
      - holds:
          name: cancellation_rate_in_range
          arguments: {expression: cancellation_rate between 0 and 1}
      - holds:
          name: on_time_rate_in_range
          arguments: {expression: on_time_rate is null or on_time_rate between 0 and 1}
      - reconciles:
          name: kpis_reconcile_with_orders
          arguments:
            here: sum(orders), sum(loss_amount), sum(revenue)
            to: ref('fact_orders')
            there: >-
              count(*), sum(loss_amount),
              sum(order_value) filter (where status not in ('canceled', 'unavailable'))
    columns:
      - {name: order_date, data_tests: [unique, not_null]}
