"""Declarations: load them, layer the config, validate, and order the tables."""
