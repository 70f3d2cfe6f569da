name: delivery_audit
timezone: UTC
holidays: BR
schedule: "0 6 * * *"
run_deadline: 30m

# late_by: `day` compares the day of delivery with the day promised; `time` compares exact times,
# as food delivery needs.
custom_configs: [late_by]

vars:
  # In journey order: of two events at the same time, the later status wins. Any letter case.
  statuses:
    created: [criado, criada, novo, new, pending, pendente]
    approved: [aprovado, aprovada, paid, pago]
    invoiced: [faturado, faturada]
    processing: [processando, em processamento, em separação, em separacao, em preparo]
    shipped: [enviado, enviada, despachado, em trânsito, em transito, in transit]
    delivered: [entregue]
    unavailable: [indisponível, indisponivel]
    canceled: [cancelled, cancelado, cancelada]

sources:
  +freshness: {warn_after: 26h, error_after: 50h}
  +deadline: {cron: "0 9 * * *"}
  +owners: ["team:data"]

models:
  +freshness: {warn_after: 26h, error_after: 50h}
  +deadline: {cron: "0 9 * * *"}
  +owners: ["team:data"]
  +persist_docs: {relation: true, columns: true}
  silver:
    +materialized: incremental
  gold:
    +materialized: incremental
    +release: true
    +late_by: day

kpis:
  - {label: Orders, table: daily_kpis, value: sum(orders), over: order_date}
  # Extracts without any amounts give sums of 0, which would be false figures.
  - label: Revenue
    table: daily_kpis
    value: case when sum(revenue + loss_amount) > 0 then sum(revenue) end
    format: money
    over: order_date
  - label: Cancellation rate
    table: daily_kpis
    value: sum(canceled) / sum(orders)
    format: percent
    over: order_date
  - label: On-time rate
    table: fact_orders
    value: count(*) filter (where not is_late) / nullif(count(is_late), 0)
    format: percent
    over: order_date
  - label: Loss
    table: daily_kpis
    value: case when sum(revenue + loss_amount) > 0 then sum(loss_amount) end
    format: money
    over: order_date
  - label: Late deliveries by state
    table: fact_orders
    value: count(*) filter (where is_late) / nullif(count(is_late), 0)
    format: percent
    by: customer_state
  - {label: Findings, table: order_findings, value: count(*), by: flag, examples: order_id}
