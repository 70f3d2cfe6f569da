{{ config(materialized='external', location='fees.parquet') }}

select courier, fee * rate as fee
from main.courier_fees cross join rates.main.rate cross join read_csv('../currency.csv')
