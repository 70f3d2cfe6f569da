# A synthetic shop that uses each feature of dbt once.
name: shop
profile: shop

vars:
  tax: 0.1

on-run-start:
  - create table if not exists main.build_log (model varchar)
  - create or replace macro shout(text) as upper(text)

models:
  shop:
    staging:
      +materialized: view
    marts:
      +materialized: table
      +schema: marts
