"""PostgreSQL as a shared warehouse."""
