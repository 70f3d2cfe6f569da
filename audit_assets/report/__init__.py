"""Writes the results, and whether they can be trusted, as one HTML file."""
