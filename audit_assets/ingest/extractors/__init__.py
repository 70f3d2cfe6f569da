"""Extractors pull from an origin, and write what is new as files for the loader."""
