"""Quotes names and values as SQL, and analyses what a statement reads and does."""
