"""The gate, the kinds of candidate that pass through it, and recovery."""
