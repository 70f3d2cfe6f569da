"""Loads landing files as typed batches, and refuses a file that it cannot read exactly."""
