"""Checks that declarations make sense together."""
