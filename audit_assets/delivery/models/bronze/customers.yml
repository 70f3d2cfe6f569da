sources:
  - name: customers
    description: One row per customer as an extract showed them.
    config: {optional: true}
    columns:
      - name: customer_id
        data_type: text
        aliases: [id_cliente, cliente_id, id do cliente, codigo_cliente, codigo do cliente]
        data_tests: [not_null]
      - name: customer_zip_code_prefix
        data_type: text
        optional: true
        description: Text, so that leading zeros stay.
        aliases: [cep, prefixo_cep, zip_code, postcode]
      - name: customer_city
        data_type: text
        optional: true
        aliases: [city, cidade, municipio]
      - name: customer_state
        data_type: text
        optional: true
        aliases: [state, uf, estado]
