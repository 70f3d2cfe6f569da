name: orders
profile: orders

flags:
  send_anonymous_usage_stats: false
  version_check: false

vars:
  statuses:
    created: [criado, criada, novo, new, pending, pendente]
    approved: [aprovado, aprovada, paid, pago]
    invoiced: [faturado, faturada]
    processing: [processando, em processamento, em separação, em separacao, em preparo]
    shipped: [enviado, enviada, despachado, em trânsito, em transito, in transit]
    delivered: [entregue]
    unavailable: [indisponível, indisponivel]
    canceled: [cancelled, cancelado, cancelada]
