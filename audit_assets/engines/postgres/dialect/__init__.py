"""Writes DuckDB's SQL as PostgreSQL's, with the same results."""
