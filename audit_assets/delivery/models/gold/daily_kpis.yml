models:
  - name: daily_kpis
    description: One row per day of purchase, with what became of that day's orders.
    config:
      incremental_strategy: delete+insert
      unique_key: order_date
      partition_by: order_date
    data_tests:
      - reconciles:
          name: reconciles_with_orders
          to: ref('fact_orders')
          measures:
            orders: {here: sum(orders), there: count(*)}
            loss_amount: sum(loss_amount)
            revenue:
              here: sum(revenue)
              there: sum(order_value) filter (where status not in ('canceled', 'unavailable'))
      - expression:
          name: counts_add_up
          expression: late <= delivered and delivered + canceled <= orders and flagged <= orders
    columns:
      - {name: order_date, description: The day of purchase in the project's time zone.}
      - {name: orders, description: Orders purchased that day.}
      - {name: delivered, description: Those that have been delivered.}
      - {name: canceled, description: Those that were canceled.}
      - {name: late, description: Those delivered later than promised.}
      - {name: flagged, description: Those with at least one finding.}
      - {name: revenue, description: "Their value, less canceled and unavailable orders."}
      - {name: loss_amount, description: What their canceled and unavailable orders were worth.}
      - name: cancellation_rate
        description: Canceled over orders.
        data_tests:
          - accepted_range: {min_value: 0, max_value: 1}
      - name: on_time_rate
        description: "On time, over those delivered with both dates; null if there are none."
        data_tests:
          - accepted_range: {min_value: 0, max_value: 1, allow_null: true}
