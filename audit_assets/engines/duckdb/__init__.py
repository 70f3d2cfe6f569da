"""The default warehouse: one DuckDB file in the data folder."""
