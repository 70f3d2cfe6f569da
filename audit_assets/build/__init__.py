"""Candidate, audit, publish, and the release."""
