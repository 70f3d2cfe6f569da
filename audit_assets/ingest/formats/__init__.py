"""Reads CSV, JSON, Parquet and xlsx files as records of text cells."""
