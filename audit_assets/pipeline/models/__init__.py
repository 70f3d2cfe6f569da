"""Builds a model's candidate, in full or as a patch."""
