sources:
  - name: payments
    description: One row per payment toward an order.
    config: {optional: true}
    columns:
      - name: order_id
        data_type: text
        aliases: [pedido, id_pedido, pedido_id, id do pedido, numero_pedido, numero do pedido, codigo_pedido, codigo do pedido, order_number, nº pedido, nº do pedido, n° pedido, n° do pedido]
        data_tests: [not_null]
      - name: payment_sequential
        data_type: integer
        description: Tells the payments of one order apart.
        aliases: [sequencial, sequencia, sequencial_pagamento, sequencial do pagamento, numero_pagamento]
        data_tests: [not_null]
      - name: payment_type
        data_type: text
        optional: true
        aliases: [tipo_pagamento, tipo de pagamento, forma_pagamento, forma de pagamento, meio de pagamento]
      - name: payment_installments
        data_type: integer
        optional: true
        aliases: [parcelas, numero de parcelas]
      - name: payment_value
        data_type: decimal(18,2)
        aliases: [amount, paid_amount, valor, valor_pago, valor_pagamento, valor do pagamento, valor (R$), valor pago (R$)]
        data_tests:
          - accepted_range: {min_value: 0}
