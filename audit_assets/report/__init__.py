"""The results and their trust as one HTML file."""
