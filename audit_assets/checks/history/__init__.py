"""Checks that learn from a table's past: SQL profiles each batch, and Python judges profiles."""
