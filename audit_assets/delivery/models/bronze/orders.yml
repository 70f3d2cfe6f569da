sources:
  - name: orders
    description: One row per order as an extract showed it. An order appears again each time it moves.
    config:
      # Old events only warn, so that history can be loaded.
      freshness: {warn_after: 26h, error_after: 50h, loaded_at_field: purchased_at, event_warn_after: 3d}
      event_time: [purchased_at, approved_at, shipped_at, delivered_at, updated_at]
      history: {group_by: status}
      # For a file in which the names and aliases below do not find the three required columns.
      layouts:
        shopify:
          when: [Name, Financial Status]
          headings:
            order_id: Name
            status: Financial Status
            purchased_at: Created at
            approved_at: Paid at
            shipped_at: Fulfilled at
            amount: Subtotal
            freight: Shipping
            shopify_fulfillment: Fulfillment Status
            shopify_canceled_at: [Cancelled at, Canceled at]
            shopify_refunded: Refunded Amount
            shopify_item: [Lineitem name, Lineitem price, Lineitem quantity, Lineitem sku]
        usual:
          headings:
            order_id: [Order No, Order Ref, Order Reference, Order Code, Nº da venda, Número da venda, Código da venda, ID da venda]
            customer_id: [Customer Number, Customer No, Client ID]
            status: [Order State, Status da venda, Situação da venda]
            purchased_at: [Order Date, Purchase Date, Ordered at, Order Created at, Order Placed at, Placed at, Created at, Date Created, Created Date, Data de criação do pedido, Data e hora do pedido, Data de criação, Data criação, Data de venda]
            approved_at: [Paid at, Paid Date, Date Paid, Payment Date, Hora do pagamento do pedido, Data de pagamento, Data do pagamento]
            shipped_at: [Ship Date, Shipped Date, Shipping Date, Date Shipped, Data de postagem]
            delivered_at: [Delivered Date, Date Delivered, Actual Delivery Date]
            promised_at: [Estimated Delivery Date, Expected Delivery Date, Promised Date, Data prevista de entrega, Data estimada de entrega]
            updated_at: [Last Updated, Last Updated Date, Date Modified, Modified at, Data de modificação]
            amount: [Subtotal, Order Subtotal, Order Subtotal Amount, Subtotal do pedido, Subtotal do produto]
            freight: [Shipping Cost, Shipping Fee, Shipping Amount, Shipping Total, Order Shipping Amount, Delivery Fee, Taxa de envio, Taxa de envio pagas pelo comprador]
    columns:
      - name: order_id
        data_type: text
        description: The shop's own id of the order.
        aliases: [pedido, id_pedido, pedido_id, id do pedido, numero_pedido, numero do pedido, codigo_pedido, codigo do pedido, order_number, nº pedido, nº do pedido, n° pedido, n° do pedido]
        data_tests: [not_null]
      - name: customer_id
        data_type: text
        optional: true
        aliases: [id_cliente, cliente_id, id do cliente, codigo_cliente, codigo do cliente]
      - name: status
        data_type: text
        description: As the file spelled it.
        aliases: [order_status, situacao, status_pedido, status do pedido, situacao do pedido]
        data_tests:
          - expression:
              name: status_is_known
              description: status is one of the spellings under vars.statuses in audit_project.yml
              expression: "{{ order_status('status') }} is not null"
              where: not {{ is_further_item() }}
              advice: "{{ advise_on_statuses(values) }}"
      - name: purchased_at
        data_type: timestamp
        aliases: [order_purchase_timestamp, data_compra, data da compra, data de compra, data_pedido, data do pedido, comprado_em, criado_em, data_venda, data da venda]
        data_tests:
          - not_null: {where: "not {{ is_further_item() }}"}
      - name: approved_at
        data_type: timestamp
        optional: true
        aliases: [order_approved_at, data_aprovacao, data da aprovacao, data de aprovacao, aprovado_em]
      - name: shipped_at
        data_type: timestamp
        optional: true
        aliases: [order_delivered_carrier_date, data_envio, data do envio, data de envio, enviado_em]
      - name: delivered_at
        data_type: timestamp
        optional: true
        aliases: [order_delivered_customer_date, data_entrega, data da entrega, data de entrega, entregue_em]
      - name: promised_at
        data_type: timestamp
        optional: true
        description: When the customer was told to expect it.
        aliases: [order_estimated_delivery_date, data_prometida, data_prevista, data_estimada, previsao_entrega, previsao de entrega, prazo_entrega, prazo de entrega]
      - name: updated_at
        data_type: timestamp
        optional: true
        description: When the shop last changed the order. If given, it decides which row is the last.
        aliases: [atualizado_em, data_atualizacao, data da atualizacao, data de atualizacao, ultima_atualizacao]
      - name: amount
        data_type: decimal(18,2)
        optional: true
        description: The price of the goods, used when the order has no items.
        # Not "valor total", which as a rule includes the freight that is added to this.
        aliases: [valor, valor_pedido, valor do pedido, valor_produtos, valor dos produtos, valor (R$), valor do pedido (R$), valor dos produtos (R$)]
        data_tests:
          - accepted_range: {min_value: 0, allow_null: true}
      - name: freight
        data_type: decimal(18,2)
        optional: true
        aliases: [freight_value, frete, valor_frete, valor do frete, taxa_entrega, taxa de entrega, frete (R$), valor do frete (R$)]
        data_tests:
          - accepted_range: {min_value: 0, allow_null: true}
      - name: shopify_fulfillment
        data_type: text
        optional: true
        data_tests:
          - expression:
              name: fulfillment_is_known
              description: Shopify's fulfillment status is one that models/silver/orders.sql knows
              allow_null: true
              expression: >-
                lower(shopify_fulfillment) in (
                  'fulfilled', 'partial', 'partially_fulfilled', 'in_progress', 'restocked',
                  'unfulfilled', 'pending', 'scheduled', 'on_hold'
                )
      - {name: shopify_canceled_at, data_type: timestamp, optional: true}
      - name: shopify_refunded
        data_type: decimal(18,2)
        optional: true
        data_tests:
          - accepted_range: {min_value: 0, allow_null: true}
          - expression:
              name: partial_refund_has_amount
              description: a partially refunded order says how much was refunded
              expression: shopify_refunded is not null or lower(trim(status)) <> 'partially_refunded'
              allow_null: true
              advice: Export the column Refunded Amount too, or the refund would count as revenue.
      - name: shopify_item
        data_type: text
        optional: true
        description: The item of this line. The order's money is on its first line alone.
