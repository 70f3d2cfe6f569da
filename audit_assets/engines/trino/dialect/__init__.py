"""Writes DuckDB's SQL as Trino's, with the same results."""
