"""Columns turned into +1, -1 or missing, and packed into bits."""
