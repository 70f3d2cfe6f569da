sources:
  - name: order_items
    description: One row per item of an order. A file that mentions an order lists all of its items.
    config: {optional: true}
    data_tests:
      - unique:
          name: item_once_per_file
          description: a file lists each item of an order once
          columns: [_batch_id, order_id, order_item_id]
    columns:
      - name: order_id
        data_type: text
        aliases: [pedido, id_pedido, pedido_id, id do pedido, numero_pedido, numero do pedido, codigo_pedido, codigo do pedido, order_number, nº pedido, nº do pedido, n° pedido, n° do pedido]
        data_tests: [not_null]
      - name: order_item_id
        data_type: text
        description: Tells the items of one order apart.
        aliases: [item, item_id, id_item, id do item, numero_item, numero do item, item_pedido]
        data_tests: [not_null]
      - name: product_id
        data_type: text
        optional: true
        aliases: [id_produto, produto_id, id do produto, codigo_produto, sku]
      - name: seller_id
        data_type: text
        optional: true
        aliases: [id_vendedor, vendedor_id, id do vendedor]
      - name: price
        data_type: decimal(18,2)
        aliases: [preco, valor, valor_item, valor do item, preco (R$), valor (R$)]
        data_tests:
          - accepted_range: {min_value: 0}
      - name: freight
        data_type: decimal(18,2)
        optional: true
        aliases: [freight_value, frete, valor_frete, valor do frete, frete (R$), valor do frete (R$)]
        data_tests:
          - accepted_range: {min_value: 0, allow_null: true}
