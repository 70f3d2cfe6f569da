"""Reading what was released."""
