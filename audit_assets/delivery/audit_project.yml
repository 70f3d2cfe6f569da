name: delivery_audit
timezone: UTC
holidays: BR
# The report's language: en or pt-BR.
language: en
# Amounts are not converted, and files do not say their currency. Name yours to have it shown.
# currency: BRL
schedule: "0 6 * * *"
run_deadline: 30m

# late_by: `day` compares the day of delivery with the day promised; `time` compares exact times,
# as food delivery needs.
custom_configs: [late_by]

vars:
  # true adds up the lines that a file of orders has for one order; false keeps the last of them.
  # While it is null, lines of one status that differ in money block their file.
  each_line_is_an_item: null
  # With items: true adds up their freight; false counts it once, as each line repeats the order's.
  freight_is_per_item: null
  # With items: true lets them differ in status, and leaves the canceled ones out of their order.
  status_is_per_item: false
  # true takes an order without updated_at from its latest file; false goes by its times and status.
  # null acts as false, but warns if that leaves out a cancellation or another amount.
  latest_file_wins: null
  # true lets a file list a payment twice with different values, and keeps the last.
  last_payment_line_wins: false
  # Your own spellings, such as {Concluído: delivered}. A refusal suggests this line.
  status_of: {}
  # In journey order: of two events at the same time, the later status wins. Any letter case.
  statuses:
    created: [criado, criada, novo, new, pending, pendente, unpaid, due]
    approved: [aprovado, aprovada, paid, pago, authorized, partially_paid, partially_refunded]
    invoiced: [faturado, faturada]
    processing: [processando, em processamento, em separação, em separacao, em preparo]
    shipped: [enviado, enviada, despachado, em trânsito, em transito, in transit]
    delivered: [entregue]
    unavailable: [indisponível, indisponivel]
    canceled: [cancelled, cancelado, cancelada, refunded, voided, expired]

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
    denominator: sum(orders)
    # An open order can still be canceled or lost. After 30 days it is taken to stay as it is.
    pending: &open_orders >-
      sum(orders - delivered - canceled)
      filter (where delivered + canceled < 0.95 * orders and order_date > current_date - interval 30 day)
    format: percent
    over: order_date
  - label: On-time rate
    table: fact_orders
    value: count(*) filter (where not is_late) / nullif(count(is_late), 0)
    denominator: count(is_late)
    # Quick deliveries are counted first, so a recent day looks better than it will end.
    pending: count(promised_at) filter (where status not in ('delivered', 'canceled', 'unavailable'))
    # A few parcels are lost, and would keep their day open for ever.
    max_pending: 5%
    format: percent
    over: order_date
  - label: Loss
    table: daily_kpis
    value: case when sum(revenue + loss_amount) > 0 then sum(loss_amount) end
    pending: *open_orders
    format: money
    over: order_date
  - label: Late deliveries by state
    table: fact_orders
    value: count(*) filter (where is_late) / nullif(count(is_late), 0)
    denominator: count(is_late)
    format: percent
    by: customer_state
  - {label: Findings, table: order_findings, value: count(*), by: flag, examples: order_id}
