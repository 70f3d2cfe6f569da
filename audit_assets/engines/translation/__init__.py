"""DuckDB's dialect as a server's: each construct keeps its meaning, or is refused."""
