"""Reads a project's YAML and finds its files."""
