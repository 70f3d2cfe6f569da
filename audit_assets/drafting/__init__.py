"""Drafts a source's declaration from all the values of a file or a database table."""
