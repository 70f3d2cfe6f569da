"""Trino with Iceberg tables."""
