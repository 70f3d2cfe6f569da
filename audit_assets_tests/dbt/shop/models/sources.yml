sources:
  - name: erp
    schema: raw
    tables:
      - name: customers
        config:
          loaded_at_field: loaded_at
          freshness:
            warn_after: {count: 12, period: hour}
            error_after: {count: 3, period: day}
        columns:
          - {name: customer_id, data_tests: [unique]}
      - name: couriers
      - name: returns
        config:
          freshness: {warn_after: {count: 1, period: day}}
  - name: bronze
    tables:
      - name: orders
