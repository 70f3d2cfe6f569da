"""The orders pipeline in this product, dbt, SQLMesh and plain DuckDB, timed side by side."""
