"""Trino with Iceberg tables."""

from audit_assets.engines.trino.engine import TrinoEngine

__all__ = ["TrinoEngine"]
