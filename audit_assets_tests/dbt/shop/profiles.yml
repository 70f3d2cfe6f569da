shop:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: shop.duckdb
      threads: 2
      attach:
        - {path: rates.duckdb, alias: rates}
      plugins:
        - {module: greeting, config: {api_token: made-up-token-4711}}
      module_paths: [plugins]
    lake:
      type: duckdb
      path: "ducklake:shop.ducklake"
