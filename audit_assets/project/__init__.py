"""Loads a project's declarations, layers their config, validates them and orders the tables."""
