"""Synthetic extracts for the Delivery Audit, and their removal."""
