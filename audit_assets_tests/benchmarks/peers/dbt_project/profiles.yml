orders:
  target: local
  outputs:
    local:
      type: duckdb
      path: warehouse.duckdb
      schema: gold
      threads: 2
