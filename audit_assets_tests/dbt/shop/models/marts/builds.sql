{{ config(materialized='incremental', unique_key='model', meta={'audit_assets': {'release': false}}) }}

-- depends_on: {{ ref('orders') }}
select distinct model from main.build_log
