"""Tells a report's titles, repeated headers, totals and footers from its rows of data."""
