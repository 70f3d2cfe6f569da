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
          by_key: order_date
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

unit_tests:
  - name: a_day_counts_its_own_orders
    model: daily_kpis
    description: The on-time rate is among orders with both dates, and lost orders are no revenue.
    given:
      - input: ref('fact_orders')
        format: csv
        rows: |
          order_date, status,      is_canceled, is_late, flag_no_items, order_value, loss_amount
          2025-06-02, delivered,   false,       false,   false,         10,          0
          2025-06-02, delivered,   false,       false,   false,         10,          0
          2025-06-02, delivered,   false,       false,   false,         10,          0
          2025-06-02, delivered,   false,       true,    true,          10,          0
          2025-06-02, canceled,    true,        null,    false,         20,          15
          2025-06-03, unavailable, false,       null,    false,         30,          30
    expect:
      format: csv
      rows: |
        order_date, orders, delivered, canceled, late, flagged, revenue, loss_amount, cancellation_rate, on_time_rate
        2025-06-02, 5,      4,         1,        1,    1,       40,      15,          0.2,               0.75
        2025-06-03, 1,      0,         0,        0,    0,       0,       30,          0,                 null
