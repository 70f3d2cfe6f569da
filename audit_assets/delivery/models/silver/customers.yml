models:
  - name: customers
    description: One row per customer, as the latest batch that has them gives them.
    config:
      incremental_strategy: merge
      unique_key: customer_id
      latest_by: reported_on
    data_tests:
      - reconciles:
          name: reconciles_with_bronze
          description: every customer that arrived is here
          to: source('customers')
          measures:
            rows_that_arrived:
              here: >-
                (select count(*) from {{ changes(source('customers')) }} as arrived
                 where customer_id in (select customer_id from {{ this }} as kept))
              there: (select count(*) from {{ changes(source('customers')) }} as arrived)
    columns:
      - {name: customer_id, description: The shop's own id of the customer.}
      - {name: reported_on, description: The day of the batch that this row came from.}
