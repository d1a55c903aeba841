"""`Problem`, curves, penalties, slices and the built-ins."""
