models:
  - name: customers
    description: One row per customer, as the latest batch that has them gives them.
    config:
      incremental_strategy: merge
      unique_key: customer_id
      latest_by: reported_on
    columns:
      - {name: customer_id, description: The shop's own id of the customer.}
      - {name: reported_on, description: The day of the batch that this row came from.}
