"""Active sampling: reading only a few nodes in each row."""
