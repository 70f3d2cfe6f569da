"""Pipelines that audit every table before publishing it."""
