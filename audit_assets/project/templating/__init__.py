"""Runs users' Jinja templates and Python files."""
