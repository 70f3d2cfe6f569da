"""Translates DuckDB's dialect to a server's. Each construct keeps its meaning, or is refused."""
