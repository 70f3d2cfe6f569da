"""Builds a Bronze table's candidate from its landing files."""
