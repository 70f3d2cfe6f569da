"""Reads the dbt project that a project names, by asking its own dbt."""
