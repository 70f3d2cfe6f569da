"""Rules become SQL, and its answers become results."""
