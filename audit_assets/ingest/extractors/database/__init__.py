"""Pulls from a database, and reconciles Bronze with it."""
