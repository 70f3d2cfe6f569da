"""Converts one cell's text to its column's type, in Python and in SQL."""
