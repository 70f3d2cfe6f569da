"""Lists the files in the landing folder that are ready to load, and hashes them."""
