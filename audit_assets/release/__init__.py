"""Writes the release, and reads it on behalf of users."""
