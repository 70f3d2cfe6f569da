"""The gate for a frame that a user's own Dagster asset returns."""
