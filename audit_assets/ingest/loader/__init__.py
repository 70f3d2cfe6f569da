"""Loads landing files into one typed table. `loading.load` is the way in."""
